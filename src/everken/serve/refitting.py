"""Fitting a changed model before the next prediction has to."""

import threading

from everken.model.model import Model

QUIET_SECONDS = 1.0


class Refitter:
    """It waits for a pause, since the next change would make the work useless."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._timer: threading.Timer | None = None

    def schedule(self) -> None:
        self.cancel()
        with self._lock:
            self._timer = threading.Timer(QUIET_SECONDS, self._model.keep_fit)
            self._timer.daemon = True
            self._timer.start()

    def cancel(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
