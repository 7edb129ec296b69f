"""How one call wants its inputs embedded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from everken.errors import BadExample, option, warn
from everken.sources.labels import clean_label

Progress = Callable[[int], None]


@dataclass
class Job:
    skip_bad: bool | None = None
    """None where the caller has no such option to offer."""
    progress: Progress | None = None
    skipped: list[str] | None = None
    """Where to list what is passed over, in place of a warning for each."""
    needs_labels: bool = False
    caches: Literal["nothing", "files", "all"] = "files"
    """An image in memory may be a copy of a file, whose `forget` could not find it in the cache."""
    teaches: bool = False
    """It will be taught, so a text that the encoder cannot read is a bad example."""
    quiet: bool = False
    """Another pass over the same inputs gives the notes on them."""
    cuts: bool = True
    """Whether long inputs are also embedded window by window."""
    urgent: bool = False
    """Someone is waiting, so it goes ahead of other jobs."""
    known: Callable[[list[bytes]], dict[bytes, np.ndarray]] | None = None
    """The embeddings that the model has already, by digest."""
    meanwhile: Callable[[], object] | None = None
    """Work for the calling thread, if it would otherwise wait for the encoder."""
    on_bad: Callable[[BadExample], None] | None = None
    """Takes each unusable example's error, in place of `skip_bad`. By then every usable example
    before it has been yielded, and none after it, so the caller can tell its place."""
    encoded: int = 0
    """How many examples the encoder has run for."""

    def label(self, label: str | None, source: str) -> str:
        if not self.needs_labels:
            return label or ""
        if label is None:
            raise BadExample(
                f"{source}: has no label; give it one, by its folder, its row or {option('label')}"
            )
        return clean_label(label, source)

    def refuse_or_skip(self, error: BadExample) -> None:
        if self.on_bad:
            return self.on_bad(error)
        if self.skip_bad is None:
            raise error
        if not self.skip_bad:
            raise type(error)(f"{error}; {option('skip_bad')} passes over such examples")
        if self.skipped is None:
            warn(f"skipped {error}")
        else:
            self.skipped.append(str(error))
