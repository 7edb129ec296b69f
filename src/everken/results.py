"""What the classifier's verbs return."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from everken.notebook import Shown
from everken.store.ids import example_id as example_id

_OPTIONAL = frozenset({"prediction_set", "nearest", "text", "error", "window", "unsure"})
"""A prediction's fields that its `to_dict` leaves out while they are None."""


@dataclass(frozen=True)
class Example:
    id: str
    label: str
    source: str
    text: str | None = field(default=None, kw_only=True)
    """In a text model, the text itself."""


@dataclass(frozen=True)
class Neighbour(Example):
    distance: float


@dataclass(frozen=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction(Shown):
    """`unknown` and `familiarity` are None while there are too few examples to calibrate."""

    source: str
    answer: str | None = field(init=False)
    """The label, or None where the model is unsure or calls the example unknown. Act on this."""
    label: str
    """The best class, even for an unknown example."""
    probability: float
    top: list[Candidate]
    unknown: bool | None = None
    familiarity: float | None = None
    prediction_set: list[str] | None = None
    nearest: list[Neighbour] | None = None
    text: str | None = None
    error: str | None = None
    """Why the example could not be read. It is then unknown, with an empty `label` and `top`."""
    window: tuple[int, ...] | None = None
    """The part of a long input that decided: (start, end) in characters of `text`, or
    (left, top, right, bottom) in pixels."""
    unsure: bool | None = None
    """Not unknown, but too doubtful for the required precision. None if none is required."""
    revision: str | None = field(default=None, compare=False, repr=False)
    """The revision of the model that answered. Every change renews it."""

    @classmethod
    def unread(cls, source: str, error: str) -> "Prediction":
        """What holds the place of an example that could not be read."""
        return cls(source, "", 0.0, [], unknown=True, error=error)

    def __post_init__(self) -> None:
        object.__setattr__(self, "answer", None if self.unknown or self.unsure else self.label)

    def to_dict(self) -> dict[str, Any]:
        # Written out, since `asdict` would take longer than predicting.
        fields = {k: v for k, v in vars(self).items() if v is not None or k not in _OPTIONAL}
        fields.pop("revision")  # or equal models would not give equal answers
        fields["top"] = [dict(vars(candidate)) for candidate in self.top]
        if self.nearest:
            fields["nearest"] = [
                {k: v for k, v in vars(one).items() if v is not None} for one in self.nearest
            ]
        fields = {"source": self.source, "answer": self.answer} | fields
        return fields | {"label": None, "probability": None} if self.error else fields


@dataclass(frozen=True)
class Change:
    """An entry of a model's history."""

    id: int
    time: str
    """In UTC, as ISO 8601."""
    kind: str
    """lesson, merge, relabel, rename, description, dismissal, tuning, requirement, undo, forget,
    head or reencode."""
    summary: str
    message: str | None
    undoes: int | None
    """The change that this one took back."""
    undone: bool
    final: bool
    """It can never be undone. A tuning that was replaced or forgotten is `undone` and `final`."""
    author: str | None = None
    """The name of whoever made it through a server, if they gave one."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class Lesson(Shown):
    """What `learn` or `merge` did."""

    added: dict[str, int] = field(default_factory=dict)
    """New examples per class."""
    new_classes: list[str] = field(default_factory=list)
    already_known: int = 0
    relabelled: int = 0
    encoded: int = 0
    conflicts: list[str] = field(default_factory=list)
    """A line for each content that is now held under more than one label."""
    skipped: list[str] = field(default_factory=list)
    change: int | None = None
    """Its id in the history. None if it only repeated the change before."""


class Forgotten(dict[str, int]):
    """How many examples went, per class."""

    from_history = 0
    """How many more were erased that no class held, such as those of undone lessons."""
    from_sample = 0
    """How many of those were in the sample of traffic that `require` was given."""
    from_inbox = 0
    """How many items of the server's inbox went with them."""
    fingerprint = ""
    """It differs whenever anything else would be erased."""
    tuning: str | None = None
    """If they had shaped the model's tuning, whether that was `erased` with them or `kept`."""
    kept: Sequence[Example] = ()
    """Those that remain, since their files have changed or gone since they were taught."""
    spared: Sequence[Example] = ()
    """Those that classes other than `label` hold, and keep."""
    unmatched: Sequence[str] = ()
    """The sources of the inputs that the model never held."""


@dataclass(frozen=True)
class Relabelled:
    id: str
    source: str
    old: str
    new: str


@dataclass(frozen=True)
class ChangedPrediction:
    source: str
    old: str
    new: str
    old_unknown: bool | None
    new_unknown: bool | None


@dataclass(frozen=True)
class Difference(Shown):
    """From one model to another."""

    classes_added: list[str]
    classes_removed: list[str]
    redescribed: list[str]
    added: list[Example]
    removed: list[Example]
    relabelled: list[Relabelled]
    predictions: list[ChangedPrediction] | None = None
    settings: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """Whichever of `tuning` and `precision` differ, each with its old and new value."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Checkup:
    examples: int
    classes: int
    repaired: str | None = None
    """What was wrong, if anything was."""
    lost: list[str] = field(default_factory=list)
    """What a repair could not save."""
    damaged_file: str | None = None
    """Where the file from before the repair is kept, if anything was lost."""


@dataclass(frozen=True)
class Reencoding:
    """Accuracies are on held-out taught examples, and None if no class can spare one."""

    examples: int
    missing: list[Example]
    accuracy_before: float | None
    accuracy_after: float | None
