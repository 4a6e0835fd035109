"""Lets a harness take over the clients that name no URL, so that a test reaches no real Redis."""

import contextlib
import weakref
from collections.abc import Iterator

from dispatcher.runtime import Runtime
from dispatcher.store.contracts import Contracts
from dispatcher.store.core import Store

_unnamed: "weakref.WeakSet[Runtime]" = weakref.WeakSet()
_captures: list[tuple[Store, contextlib.ExitStack]] = []


def allow_capture(runtime: Runtime) -> None:
    _unnamed.add(runtime)
    for store, undo in _captures:
        undo.enter_context(using_store(runtime, store))


@contextlib.contextmanager
def capturing(store: Store) -> Iterator[None]:
    """For the whole process, and for clients that are made before it or inside it."""
    with contextlib.ExitStack() as undo:
        for runtime in list(_unnamed):
            if not runtime.hooks.is_harnessed:
                undo.enter_context(using_store(runtime, store))
        _captures.append((store, undo))
        undo.callback(_captures.remove, (store, undo))
        yield


@contextlib.contextmanager
def using_store(runtime: Runtime, store: Store) -> Iterator[None]:
    own = runtime.store, runtime.contracts
    runtime.store, runtime.contracts = store, Contracts()
    try:
        yield
    finally:
        runtime.store, runtime.contracts = own
