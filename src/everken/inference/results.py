"""What `evaluate`, `require` and `drift` return."""

from dataclasses import asdict, dataclass, field
from typing import Any

from everken.notebook import Shown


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
    """Photos of classes that were never taught."""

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
class Evaluation(Shown):
    """Figures cover photos of taught classes, and are None if there were none."""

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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
