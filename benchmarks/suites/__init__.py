"""One suite a file, found by listing this folder."""
