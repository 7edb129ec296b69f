"""Keeping other libraries' notices out of everken's output, without changing them for good."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from everken.forking import ForkSafeLock

# Threads may overlap, so the first one in notes a logger's level and the last one out restores it.
_lock = ForkSafeLock()
_users: Counter[str] = Counter()
_levels: dict[str, int] = {}


@contextmanager
def only_errors_from(library: str) -> Iterator[None]:
    logger = logging.getLogger(library)
    with _lock:
        if not _users[library]:
            _levels[library] = logger.level
            logger.setLevel(max(logger.level, logging.ERROR))
        _users[library] += 1
    try:
        yield
    finally:
        with _lock:
            _users[library] -= 1
            if not _users[library]:
                logger.setLevel(_levels[library])
