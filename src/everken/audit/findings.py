"""What the audit returns.

Each finding has an `id`, by which it can be dismissed; an `action`, which a front end words or
carries out; and a `fix`, which is that action as a shell command.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from everken.results import Example


@dataclass(frozen=True)
class Action:
    """A verb of `Classifier`, and what to apply it to.

    `relabel` and `forget` have an `example` id and a `label`. `rename` has `old`, `new` and
    `merge`. `learn` has the `label` of a class that needs more examples.
    """

    verb: Literal["relabel", "forget", "rename", "learn"]
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Suspect(Example):
    """An example that another class explains better. Its `id` is the example's own."""

    suggested: str
    margin: float
    """Log-odds of `suggested` over `label`, with this example held out."""
    fix: str
    action: Action
    reason: Literal["label", "scale", "hard"]
    """The label is likely wrong, the vector is badly scaled, or the example is merely hard."""


@dataclass(frozen=True)
class Duplicate:
    first: Example
    second: Example
    distance: float
    """As a share of the usual distance within a class."""
    fix: str
    action: Action
    id: str


@dataclass(frozen=True)
class ConfusedPair:
    first: str
    second: str
    rate: float
    """The share of their held-out examples that were taken for the other, wrong labels aside."""
    fix: str
    action: Action
    id: str
    examples: list[Example]
    """The clearest few of those, each way."""


@dataclass(frozen=True)
class NeedyClass:
    label: str
    count: int
    recall: float | None
    fix: str
    action: Action
    id: str


@dataclass(frozen=True)
class ClassRecall:
    label: str
    count: int
    scored: int
    """How many of its examples could be held out."""
    recall: float | None


@dataclass(frozen=True)
class Audit:
    """Each list of findings is worst first."""

    suspects: list[Suspect]
    duplicates: list[Duplicate]
    confused: list[ConfusedPair]
    needs_more: list[NeedyClass]
    hard: list[Suspect] = field(default_factory=list)
    classes: list[ClassRecall] = field(default_factory=list)
    """Every class's held-out accuracy, in label order."""
    totals: dict[str, int] = field(default_factory=dict)
    """The length of each list of findings before `top` cut it."""
    dismissed: int = 0
    """How many findings were left out because they had been dismissed."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
