"""Using the cores that this process has."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

# The limit on BLAS threads is global, so overlapping calls would restore the wrong one.
_turn = threading.Lock()


def thread_count() -> int:
    """The cores this process may use; OMP_NUM_THREADS, which torchrun sets, lowers it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit)) if limit.isdigit() else cores or 1)


def on_all_cores(work: Callable[[Any], Any], blocks: Sequence[Any]) -> Iterator[Any]:
    """`map` with a block to a core, so that NumPy's single-threaded steps run side by side too."""
    workers = min(len(blocks), thread_count())
    if workers < 2:
        yield from map(work, blocks)
        return
    with _turn, _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers) as pool:
        yield from pool.map(work, blocks)


@contextmanager
def leaving_cores(busy: int) -> Iterator[None]:
    """Keep BLAS off the cores that other threads need, where its own would only spin and wait.

    `on_all_cores` must not be called inside.
    """
    if not _turn.acquire(blocking=False):  # then BLAS is limited already
        yield
        return
    try:
        blas = _libraries().select(user_api="blas")
        allowed = [library["num_threads"] for library in blas.info()]
        with blas.limit(limits=min([max(1, thread_count() - busy), *allowed])):
            yield
    finally:
        _turn.release()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
