"""The time that a tuning may take, and its progress."""

import math
import time
from collections.abc import Callable

from everken.errors import EverkenError, option

TuningProgress = Callable[[str, float], None]
"""Takes the stage, `preparing`, `training` or `encoding`, and the share of all that is done."""

_STAGES = {"preparing": (0.0, 0.2), "training": (0.2, 0.85), "encoding": (0.85, 1.0)}
# Left for starting the process, the last transaction, and whichever step is under way.
_SPARE_SECONDS, _SPARE_SHARE = 5.0, 0.02


class Clock:
    def __init__(self, minutes: float, progress: TuningProgress | None = None) -> None:
        if not 0 < minutes < math.inf:
            raise EverkenError(f"{option('minutes')} must be a positive number, not {minutes}")
        self.minutes, self._progress, self._start = minutes, progress, time.monotonic()

    def spent(self) -> float:
        return time.monotonic() - self._start

    def left(self) -> float:
        return 60 * self.minutes * (1 - _SPARE_SHARE) - _SPARE_SECONDS - self.spent()

    def require(self, seconds: float, work: str) -> None:
        """Refuse now what could only fail later."""
        if seconds > self.left():
            needed = math.ceil((self.spent() + seconds + _SPARE_SECONDS) * 1.2 / 60)
            raise EverkenError(
                f"{self.minutes:g} minutes are too few {work}; set {option('minutes')} to "
                f"{needed} or more"
            )

    def report(self, stage: str, share: float) -> None:
        """Every long loop calls this, so this is where one that overruns is stopped."""
        if self.left() < 0:
            raise EverkenError(
                f"the {self.minutes:g} minutes ran out while {stage}, so the model is unchanged; "
                f"raise {option('minutes')}, and it goes on from any training that it saved"
            )
        if self._progress:
            first, last = _STAGES[stage]
            self._progress(stage, first + (last - first) * min(share, 1))
