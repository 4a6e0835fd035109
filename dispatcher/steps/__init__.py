"""Durable runs: steps that are stored, and waits that hold no worker."""
