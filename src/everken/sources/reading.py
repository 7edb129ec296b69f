"""How a source is to be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from everken.errors import EverkenError

Purpose = Literal["learn", "evaluate", "predict", "embed", "inspect"]


@dataclass(frozen=True)
class Reading:
    purpose: Purpose | None = None
    """Chooses the split, and whether labels are needed. None reads what `learn` would, but
    keeps unlabelled rows."""
    reads: str | None = None
    """What the model reads: "photos", "text" or "vectors". None for a new model."""
    split: str | None = None
    path_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    label_depth: int | None = None
    """Label by this level of a photo's folders: 1 is the first, and -1 the last."""
    sources: Sequence[str] | None = None
    """A name for each example, in place of the one it would get."""
    confined: bool = False
    """A list may name only files below the source. For sources that others upload."""
    labels_given: bool = False
    """The caller has labels of its own, so the source needs none."""

    def __post_init__(self) -> None:
        if self.label_depth == 0:
            raise EverkenError(
                "a label's depth is 1 for the first folder or -1 for the last, not 0"
            )
        if self.path_column is not None and self.text_column is not None:
            raise EverkenError("name a column of paths or a column of text, not both")

    @property
    def wants_labels(self) -> bool:
        return self.purpose != "predict" and not self.labels_given

    @property
    def needs_labels(self) -> bool:
        return self.purpose in ("learn", "evaluate") and not self.labels_given
