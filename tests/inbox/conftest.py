import pytest


@pytest.fixture
def inbox(namespace):
    return f"dispatcher:{{{namespace}}}:inbox"


@pytest.fixture
def add(redis, inbox):
    """`add("task", "resize", ...)` adds an entry, and returns the id that its run will have."""

    def add(*fields, id="*"):
        millis, sequence = redis.execute_command("XADD", inbox, id, *fields).decode().split("-")
        return f"inbox-{millis}-{int(sequence):06}"

    return add
