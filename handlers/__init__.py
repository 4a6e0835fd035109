"""The app that this repository deploys. `make demo` runs it."""
