"""An encoder's worker threads. Examples that wait for them go through it together."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from everken.encoders import Encoder

_Queue = deque[tuple[Callable[[], Any], Future[np.ndarray]]]


class Batcher:
    """Nothing waits for company: a lone example starts at once."""

    def __init__(self, encoder: Encoder, observe: Callable[[int], None]) -> None:
        self._encoder, self._observe = encoder, observe
        self._urgent: _Queue = deque()
        self._others: _Queue = deque()
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(encoder.workers, "everken-encode")

    def submit(
        self, preparations: Sequence[Callable[[], Any]], urgent: bool = False
    ) -> list[Future[np.ndarray]]:
        """Each gives the network's input. One that fails, fails alone."""
        embeddings: list[Future[np.ndarray]] = [Future() for _ in preparations]
        with self._lock:
            queue = self._urgent if urgent else self._others
            queue.extend(zip(preparations, embeddings, strict=True))
        for _ in range(0, len(preparations), self._encoder.batch):
            self._pool.submit(self._encode_some)
        return embeddings

    def _encode_some(self) -> None:
        with self._lock:
            queue = self._urgent or self._others
            batch = [queue.popleft() for _ in range(min(len(queue), self._encoder.batch))]
        prepared = {}
        for prepare, future in batch:
            try:
                if future.set_running_or_notify_cancel():
                    prepared[future] = prepare()
            except BaseException as error:  # raised again by whoever waits for it
                future.set_exception(error)
        if not prepared:
            return
        try:
            self._observe(len(prepared))
            embeddings = self._encoder.encode(list(prepared.values()))
            for future, embedding in list(zip(prepared, embeddings, strict=True)):
                future.set_result(embedding)
        except BaseException as error:
            for future in prepared:
                future.set_exception(error)
