"""A forked child has only the thread that forked, so it must inherit no other thread's locks."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_locks: "weakref.WeakSet[ForkSafeLock]" = weakref.WeakSet()
_changed = threading.Condition()
_delaying: list[int] = []
_forking: list[int] = []


class ForkSafeLock:
    """A lock that a forked child finds free."""

    def __init__(self, kind: Callable[[], Any] = threading.Lock) -> None:
        self._kind, self._lock = kind, kind()
        _locks.add(self)

    def acquire(self, blocking: bool = True) -> bool:
        return self._lock.acquire(blocking)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *error: object) -> None:
        self.release()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """For locks that only their holder can release, as SQLite's are. Other threads' forks wait."""
    thread = threading.get_ident()
    with _changed:
        _changed.wait_for(lambda: not _forking or thread in _delaying)
        _delaying.append(thread)
    try:
        yield
    finally:
        with _changed:
            _delaying.remove(thread)
            _changed.notify_all()


def _before_fork() -> None:
    _changed.acquire()
    _forking.append(threading.get_ident())
    _changed.wait_for(lambda: set(_delaying) <= set(_forking))


def _in_parent() -> None:
    _forking.remove(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _forking.clear()
    for lock in _locks:
        lock._lock = lock._kind()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
