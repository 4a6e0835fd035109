"""The tasks that schedulers and workers have declared."""

from dispatcher.store.core import Store


async def declared_queues(store: Store) -> dict[str, str]:
    """Each task's queue, by the task's name."""
    return dict((await store.call("read_task_queues")).answer["queues"])


async def redacted_names(store: Store, task: str) -> list[str]:
    return list((await store.call("read_redacted", {"task": task})).answer["names"])
