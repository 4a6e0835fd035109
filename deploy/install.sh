#!/bin/sh
# Builds the wheel and installs it, with what handlers/ needs, in a new environment.
# The Dockerfile and the stack's test both use it. From the root: install.sh PYTHON FOLDER
set -eu

wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

uv build --quiet --wheel --python "$1" --out-dir "$wheels"
uv venv --quiet --python "$1" "$2"
uv pip install --quiet --python "$2/bin/python" --constraint deploy/constraints.txt \
  --group app "$(echo "$wheels"/*.whl)[arq,web]"
