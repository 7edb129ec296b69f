"""Predictions that arrive while the encoder is busy go through it together."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import NamedTuple

from everken.classifier import Classifier
from everken.classifier.predicting import Question
from everken.classifier.results import Prediction
from everken.sources.items import Photo

_BATCH = 64
# A second batch starts as the first runs out, so that no core waits for the stragglers.
_WORKERS = 2


class _Job(NamedTuple):
    photos: list[Photo]
    question: Question
    answer: Future[list[Prediction]]


class Batcher:
    """Nothing waits for company: a lone request starts at once."""

    def __init__(self, classifier: Classifier, observe: Callable[[int], None]) -> None:
        self._classifier, self._observe = classifier, observe
        self._waiting: list[_Job] = []
        self._turn = threading.Lock()
        self._pool = ThreadPoolExecutor(_WORKERS, "everken-predict")

    def submit(self, photos: list[Photo], question: Question) -> Future[list[Prediction]]:
        """The photos are already decoded, so that one client's bad file cannot fail another."""
        job = _Job(photos, question, Future())
        job.answer.set_running_or_notify_cancel()
        with self._turn:
            self._waiting.append(job)
        self._pool.submit(self._work)
        return job.answer

    def _take(self) -> list[_Job]:
        """The oldest job, and as many with the same question as fit."""
        with self._turn:
            taken: list[_Job] = []
            for job in list(self._waiting):
                fits = sum(len(other.photos) for other in (*taken, job)) <= _BATCH
                if not taken or (fits and job.question == taken[0].question):
                    taken.append(job)
                    self._waiting.remove(job)
            return taken

    def _work(self) -> None:
        if not (jobs := self._take()):
            return
        photos = [photo for job in jobs for photo in job.photos]
        self._observe(len(photos))
        try:
            answers = iter(self._classifier.predict(photos, **asdict(jobs[0].question)))
        except Exception as error:  # raised again in each request
            for job in jobs:
                job.answer.set_exception(error)
        else:
            for job in jobs:
                job.answer.set_result([next(answers) for _ in job.photos])
