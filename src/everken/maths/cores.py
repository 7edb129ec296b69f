"""Using the cores that this process has."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from everken.forking import ForkSafeLock

# The limit on BLAS threads is global, so overlapping calls would restore the wrong one.
_turn = ForkSafeLock()


def thread_count() -> int:
    """The cores this process may use; OMP_NUM_THREADS, which torchrun sets, lowers it."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(_cores(), *_quotas(), int(limit) if limit.isdigit() else _cores()))


def hold_libraries_to_quota() -> None:
    """BLAS and torch count a container's cores as the host's. They read this when imported."""
    if thread_count() < _cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(thread_count()))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _quotas(root: Path = Path("/")) -> list[int]:
    """In cores, from this process's control group and those above it, as Docker and systemd set."""
    quotas = []
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = PurePosixPath(group.lstrip("/"))
        for place in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / place
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match [word for file in files for word in _words(folder / file)]:
                case [quota, period] if quota.isdigit():  # no quota is "max" or -1
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas


def _words(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []


def on_all_cores(work: Callable[[Any], Any], blocks: Sequence[Any]) -> list[Any]:
    """`map` with a block to a core, so that NumPy's single-threaded steps run side by side too."""
    workers = min(len(blocks), thread_count())
    if workers < 2:
        return list(map(work, blocks))
    with _turn, _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, blocks))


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
