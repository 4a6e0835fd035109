"""Where a namespace's keys are. docs/storage-format.md lists them, and a test holds us to it."""


def prefix(namespace: str) -> str:
    """What every key starts with. The braces put a whole namespace in one Cluster slot."""
    return f"dispatcher:{{{namespace}}}:"
