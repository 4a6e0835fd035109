"""Plain words for what a schedule or an agent did, did not do, and will do."""
