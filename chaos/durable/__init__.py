"""Durable runs under the faults of a single server, checked by what their handlers wrote down."""
