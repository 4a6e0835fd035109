"""Decorators, builders and task files, which all compile to the same definitions."""
