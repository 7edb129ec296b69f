"""Notes on examples that were read without error, but perhaps not as their owner meant."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from everken.errors import option
from everken.sources.labels import a_few


def nested_twins(new: Iterable[str], existing: Iterable[str]) -> str | None:
    """A note if new labels repeat existing ones at another depth, as `fruit/Kiwi` does `Kiwi`.

    `new` are the classes that a lesson creates, and `existing` those that the model had.
    """
    existing = set(existing)
    nested = sorted(label for label in existing if "/" in label)
    by_part = {part: label for label in nested for part in _parts(label)}
    twins = []
    for label in sorted(set(new) - existing):
        shallower = [part for part in _parts(label) if part in existing]
        if twin := (shallower[0] if shallower else by_part.get(label)):
            twins.append(f"{label!r} beside {twin!r}")
    if not twins:
        return None
    return (
        f"new labels look like nested twins of existing ones: {a_few(twins, quoted=False)}; "
        f"if they are the same classes, label by one level of folders with {option('label_depth')}"
    )


def _parts(label: str) -> list[str]:
    """Every shorter run of a nested label's folders."""
    folders = label.split("/")
    return [
        "/".join(folders[first : first + length])
        for length in range(len(folders) - 1, 0, -1)
        for first in range(len(folders) - length + 1)
    ]


class Watch:
    """Watches one call's examples on their way to an encoder. Threads share it."""

    def see(self, name: str, content: Any, prepared: Any, /) -> None:
        pass

    def notes(self) -> list[str]:
        return []


class PhotoWatch(Watch):
    def __init__(self) -> None:
        self._flat = 0
        self._first_flat: list[str] = []
        self._lock = threading.Lock()

    def see(self, name: str, content: Any, pixels: np.ndarray) -> None:
        """`pixels` is the photo's [H, W, C] square."""
        if not (isinstance(pixels, np.ndarray) and pixels.ndim == 3):  # a plug-in's own form
            return
        if (pixels[-1] == pixels[0, 0]).all() and (pixels == pixels[0, 0]).all():
            with self._lock:
                self._flat += 1
                self._first_flat = sorted([*self._first_flat, name])[:3]

    def notes(self) -> list[str]:
        if not self._flat:
            return []
        which = a_few(self._first_flat, total=self._flat, quoted=False)
        return [f"decoded to one flat colour, so nothing can be told from it: {which}"]
