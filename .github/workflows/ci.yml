name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-latest
    # Root on Debian 12, as .ci/run expects: it installs Debian's Redis 7.0, the oldest we support.
    container:
      image: python:3.11-bookworm
      # The tests kill processes, and something has to reap their orphans.
      options: --init
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # release 1 is built from the history
          persist-credentials: false
      - name: Let root use the checkout, which another user owns
        run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: bash .ci/run
