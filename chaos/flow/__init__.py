"""Pauses, debounces, expiry, fairness and order, under the faults of a single server."""
