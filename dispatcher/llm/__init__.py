"""Agents that a language model runs. Importing this package does not need the `llm` extra."""
