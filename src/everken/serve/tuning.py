"""Tuning the encoder in the background, one job at a time."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from everken.errors import Conflict, EverkenError, printable, require_extra
from everken.serve.notes import collecting
from everken.tune.clock import TuningProgress
from everken.tune.results import Tuning


@dataclass(frozen=True)
class TuningJob:
    """The latest job. `progress` runs from 0 to 1, and `problem` says why it failed."""

    status: Literal["none", "running", "done", "failed", "cancelled"] = "none"
    stage: str | None = None
    progress: float = 0.0
    result: Tuning | None = None
    problem: str | None = None
    notes: list[str] = field(default_factory=list)


class _Cancelled(Exception):
    pass


class Tuner:
    def __init__(self, model: Path) -> None:
        self._path, self._job = model, TuningJob()
        self._lock, self._cancelling = threading.Lock(), threading.Event()

    @property
    def job(self) -> TuningJob:
        job = self._job
        is_stopping = job.status == "running" and self._cancelling.is_set()
        return replace(job, stage="stopping") if is_stopping else job

    def begin(self, tune: Callable[[TuningProgress], Tuning]) -> TuningJob:
        require_extra("tuning", "torch")
        with self._lock:
            if self._job.status == "running":
                raise Conflict("the model is being tuned already")
            self._cancelling.clear()
            self._job = job = TuningJob("running", "preparing")
        threading.Thread(target=copy_context().run, args=[self._run, tune], daemon=True).start()
        return job

    def cancel(self) -> None:
        """It stops at its next report of progress, and a later job resumes from there."""
        self._cancelling.set()

    def _report(self, stage: str, share: float) -> None:
        if self._cancelling.is_set():
            raise _Cancelled
        self._job = TuningJob("running", stage, share)

    def _run(self, tune: Callable[[TuningProgress], Tuning]) -> None:
        outcome = TuningJob("failed", problem="the server's log says why")
        with collecting() as notes:
            try:
                outcome = TuningJob("done", progress=1.0, result=tune(self._report))
            except _Cancelled:
                outcome = replace(self._job, status="cancelled")
            except EverkenError as error:
                problem = str(error).replace(str(self._path), self._path.name)
                outcome = TuningJob("failed", problem=printable(problem))
            finally:
                self._job = replace(outcome, notes=notes)
