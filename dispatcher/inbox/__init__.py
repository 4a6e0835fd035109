"""The inbox: a stream through which any Redis client can enqueue. See docs/inbox.md."""
