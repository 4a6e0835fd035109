"""Flow control: pauses, debouncing, expiry, fairness and order. See docs/flow-control.md."""
