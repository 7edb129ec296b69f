"""How a source is to be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from everken.errors import EverkenError
from everken.sources.modalities import Modality, file_modality

Purpose = Literal["learn", "evaluate", "predict", "embed", "inspect"]


class ReadingOptions(TypedDict, total=False):
    """How to read a source whose layout leaves a doubt."""

    split: str | None
    path_column: str | None
    text_column: str | Sequence[str] | None
    label_column: str | None
    label_depth: int | None
    sources: Any


READING_OPTIONS = ReadingOptions.__annotations__.keys()


@dataclass(frozen=True)
class Reading:
    purpose: Purpose | None = None
    """Chooses the split, and whether labels are needed. None reads what `learn` would, but
    keeps unlabelled rows."""
    reads: str | None = None
    """The name of the model's modality, such as "photos" or "text". None for a new model."""
    split: str | None = None
    path_column: str | None = None
    text_column: str | Sequence[str] | None = None
    label_column: str | None = None
    label_depth: int | None = None
    """Label by this level of a photo's folders: 1 is the first, and -1 the last."""
    sources: Sequence[str] | None = None
    """A name for each example, in place of the one it would get."""
    confined: bool = False
    """A list may name only files below the source. For sources that others upload."""
    labels_given: bool = False
    """The caller has labels of its own, so the source needs none."""
    remembered: Callable[[], Mapping[str, list[str]]] = dict
    """The columns that the model was taught from, under "text", "path" and "label"."""
    taken: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """Filled with those that this reading takes."""
    every_row: bool = False
    """Each row of a table gives a part that knows its place, even a blank or faulty one."""

    def __post_init__(self) -> None:
        if self.label_depth == 0:
            raise EverkenError(
                "a label's depth is 1 for the first folder or -1 for the last, not 0"
            )
        if self.path_column is not None and self.text_columns:
            raise EverkenError("name a column of paths or a column of text, not both")

    @property
    def text_columns(self) -> Sequence[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column or ()

    @property
    def files(self) -> Modality:
        """Which files are examples."""
        return file_modality(self.reads)

    @property
    def wants_labels(self) -> bool:
        return self.purpose != "predict" and not self.labels_given

    @property
    def needs_labels(self) -> bool:
        return self.purpose in ("learn", "evaluate") and not self.labels_given
