"""What `evaluate`, `require` and `drift` return."""

from dataclasses import asdict, dataclass, field
from typing import Any

from everken.notebook import Shown
from everken.results import Example


@dataclass(frozen=True)
class ClassResult:
    count: int
    accuracy: float
    rejected: float | None


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Mistake:
    source: str
    label: str
    predicted: str
    probability: float
    text: str | None = None


@dataclass(frozen=True)
class Strangers:
    """Examples of classes that were never taught, or labelled as none of these."""

    count: int
    labels: list[str]
    rejected: float | None
    auroc: float | None


@dataclass(frozen=True)
class Bin:
    """Predictions of similar confidence, for a reliability diagram."""

    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class Cut:
    """What answering from one threshold on would give."""

    threshold: float
    answered: float
    precision: float


@dataclass(frozen=True)
class LearningStep:
    """The accuracy of a model that has at most `shots` examples a class."""

    shots: int
    examples: int
    accuracy: float


@dataclass(frozen=True)
class Evaluation(Shown):
    """Figures cover examples of taught classes, and are None if there were none.

    Examples labelled as none of these count in the accuracies too, and are right if unknown.
    `answered`, `precision` and `cuts` cover every example, and an answer to a stranger is wrong.
    """

    count: int
    accuracy: float | None
    balanced_accuracy: float | None
    calibration_error: float | None
    rejected: float | None
    per_class: dict[str, ClassResult]
    confusions: list[Confusion]
    mistakes: list[Mistake]
    reliability: list[Bin]
    strangers: Strangers
    interval: tuple[float, float] | None = None
    """The accuracy's 95% interval."""
    already_taught: int = 0
    """How many of the `count` examples the model was taught."""
    accuracy_without_taught: float | None = None
    interval_without_taught: tuple[float, float] | None = None
    untested: list[str] = field(default_factory=list)
    """The model's classes that had no example here."""
    answered: float = 0.0
    """The share that is neither unknown nor unsure."""
    precision: float | None = None
    """The share of those that is right."""
    precision_interval: tuple[float, float] | None = None
    required_precision: float | None = None
    cuts: list[Cut] = field(default_factory=list)
    """Precision against the share answered, by falling threshold."""
    learning_curve: list[LearningStep] = field(default_factory=list)
    """Only if it was asked for."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Requirement(Shown):
    """A required precision, and what the model as it stands expects under it."""

    precision: float
    evidence: str
    """What set the threshold: examples that were "held out", or a "sample" of traffic."""
    count: int
    """How many of them there are."""
    strangers: int
    """How many of those belong to no class."""
    threshold: float | None
    """The least certainty that is answered. None while the model answers nothing."""
    answered: float
    """The share of the sample or, without one, of the examples that belong to a class."""
    expected_precision: float | None
    interval: tuple[float, float] | None
    """The expected precision's 95% interval."""
    more_needed: int | None
    """About how many more examples it needs to answer at all. None if more would not help."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class MovedClass:
    """A class whose `count` new items differ from its examples."""

    label: str
    count: int
    shift: float
    """How far their mean has moved. 1 is as far as an example usually lies from that mean."""


@dataclass(frozen=True)
class NewGroup:
    """Items that are like each other, and like no class."""

    count: int
    nearest: str
    """The class that most of them are taken for."""
    examples: list[Example]
    """A few typical ones."""


@dataclass(frozen=True)
class Drift(Shown):
    """A pile of `count` distinct, untaught items, beside what is usual: for the model's sample of
    traffic or, without one, for held-out examples of its classes."""

    count: int
    drifted: bool
    """The pile is less familiar, a class has moved, or a group is new."""
    less_familiar: bool
    familiarity: float | None
    """The median."""
    usual_familiarity: float
    unknown: float
    usual_unknown: float
    answered: float
    moved: list[MovedClass]
    """Furthest first."""
    new_groups: list[NewGroup]
    """Largest first."""
    revision: str | None = field(default=None, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
