"""Photos that arrive while the encoder is busy go through it together."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from everken.encoders import Encoder


class Batcher:
    """Nothing waits for company: a lone photo starts at once."""

    def __init__(self, encoder: Encoder, observe: Callable[[int], None]) -> None:
        self._encoder, self._observe = encoder, observe
        self._waiting: deque[tuple[Any, Future[np.ndarray]]] = deque()
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(encoder.workers, "everken-encode")

    def submit(self, prepared: Sequence[Any]) -> list[Future[np.ndarray]]:
        """The photos are already decoded, so that one client's bad file cannot fail another."""
        embeddings: list[Future[np.ndarray]] = [Future() for _ in prepared]
        with self._lock:
            self._waiting.extend(zip(prepared, embeddings, strict=True))
        for _ in range(0, len(prepared), self._encoder.batch):
            self._pool.submit(self._encode_some)
        return embeddings

    def _encode_some(self) -> None:
        with self._lock:
            count = min(len(self._waiting), self._encoder.batch)
            batch = [self._waiting.popleft() for _ in range(count)]
        if not batch:
            return
        self._observe(count)
        try:
            embeddings = self._encoder.encode([prepared for prepared, _ in batch])
        except Exception as error:  # raised again in each request
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), embedding in zip(batch, embeddings, strict=True):
                future.set_result(embedding)
