"""Agents that a language model runs. Importing this package does not need the `llm` extra."""

from dispatcher.llm.handler import model_handler

__all__ = ["model_handler"]
