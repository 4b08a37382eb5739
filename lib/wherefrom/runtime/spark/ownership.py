"""The lifetime of cached tables: until a block ends, or the model or result that uses them is garbage-collected."""

import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")
ReleaseCallbacks = list[Callable[[], None]]


class TableOwner:
    """Releases the tables cached in its `collect_tables()` blocks, at `release()` or when it is garbage-collected.

    Attributes:
        release_callbacks: One function for each table that is still cached.
    """

    def __init__(self) -> None:
        self.release_callbacks: ReleaseCallbacks = []
        finalizer = weakref.finalize(self, _get_release_queue().put, self.release_callbacks)
        finalizer.atexit = False

    @contextmanager
    def collect_tables(self) -> Iterator[None]:
        """Own the tables that are cached inside the block."""
        token = _current_owner.set(self)
        try:
            yield
        finally:
            _current_owner.reset(token)

    def attach_to(self, result: Result) -> Result:
        """Return `result`, such as a lazy frame for the user, which now keeps this owner and its tables alive."""
        finalizer = weakref.finalize(result, id, self)  # the callback does nothing: its argument is the reference
        finalizer.atexit = False
        return result

    def release(self) -> None:
        """Release the owned tables now."""
        _run_callbacks(self.release_callbacks)


_current_owner: ContextVar[TableOwner | None] = ContextVar("current_owner", default=None)


def register_release(callback: Callable[[], None]) -> None:
    """Make the innermost owner, if there is one, call `callback` when it releases its tables."""
    if owner := _current_owner.get():
        owner.release_callbacks.append(callback)


@contextmanager
def use_temporary_tables() -> Iterator[None]:
    """Release the tables that are cached inside the block when it ends."""
    owner = TableOwner()
    try:
        with owner.collect_tables():
            yield
    finally:
        owner.release()


def _run_callbacks(callbacks: ReleaseCallbacks) -> None:
    while callbacks:
        callback = callbacks.pop()
        callback()


@cache
def _get_release_queue() -> queue.SimpleQueue[ReleaseCallbacks]:
    """Return a queue that a background thread drains: a finalizer may run in the middle of another call to Spark."""
    release_queue: queue.SimpleQueue[ReleaseCallbacks] = queue.SimpleQueue()

    def drain_queue() -> None:
        while True:
            _run_callbacks(release_queue.get())

    threading.Thread(target=drain_queue, daemon=True).start()
    return release_queue
