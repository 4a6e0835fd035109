"""Benchmarks: `python -m benchmarks --help`. README.md in this folder shows how to add one."""
