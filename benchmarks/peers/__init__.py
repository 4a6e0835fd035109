"""One adapter a peer. Each is imported only inside that peer's own environment."""
