"""Tuning the encoder in the background, one job at a time."""

import threading
from dataclasses import dataclass, field, replace
from typing import Literal

from everken.classifier import Classifier, parts_of
from everken.errors import Conflict, EverkenError, printable, require_extra
from everken.serve.notes import collecting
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
    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self.job = classifier, TuningJob()
        self._lock, self._cancelling = threading.Lock(), threading.Event()

    def begin(self, minutes: float, message: str | None) -> TuningJob:
        require_extra("tuning", "torch")
        with self._lock:
            if self.job.status == "running":
                raise Conflict("the model is being tuned already")
            self._cancelling.clear()
            self.job = job = TuningJob("running", "preparing")
        threading.Thread(target=self._run, args=[minutes, message], daemon=True).start()
        return job

    def cancel(self) -> None:
        """It stops at its next report of progress, and a later job resumes from there."""
        self._cancelling.set()

    def _report(self, stage: str, share: float) -> None:
        if self._cancelling.is_set():
            raise _Cancelled
        self.job = TuningJob("running", stage, share)

    def _run(self, minutes: float, message: str | None) -> None:
        outcome = TuningJob("failed", problem="the server's log says why")
        with collecting() as notes:
            try:
                result = self._classifier.tune(
                    minutes=minutes, message=message, progress=self._report
                )
                parts_of(self._classifier)[0].keep_fit()
                outcome = TuningJob("done", progress=1.0, result=result)
            except _Cancelled:
                outcome = replace(self.job, status="cancelled")
            except EverkenError as error:
                path = self._classifier.path
                problem = str(error).replace(str(path), path.name) if path else str(error)
                outcome = TuningJob("failed", problem=printable(problem))
            finally:
                self.job = replace(outcome, notes=notes)
