"""What a head is, and finding one by name.

A head is a module in this package, named by its file (`gemcl_map.py` is `gemcl-map`), or a module
that another package lists in the entry point group `everken.heads`. It defines

    def fit(statistics: Statistics, hints: Hints) -> Scorer

and `NEEDS_SCATTER = True` if it reads `statistics.scatter`. It sees only what the model holds now,
which is why order, forgetting and merging cannot affect it. `fit` gets NumPy float64. No class is
empty, unless the head sets `READS_NAMES = True` and so takes `statistics.names` as well. With
`MOST_EXAMPLES = N` it also gets up to N `statistics.examples`. The scorer gets NumPy [N, D], or a
tensor during export: `maths.arrays.like` serves both. A scorer whose scores are log-odds before any
calibration may say so with an attribute `log_odds = True`. Strangers are dealt with around a head,
by `regression`, so it need do nothing about them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from everken.maths.arrays import Array, namespace
from everken.maths.gamma import Prior
from everken.maths.moments import Statistics
from everken.registry import HEADS

REGRESSED_EXAMPLES, REGRESSED_STRANGERS, REGRESSED_CLASSES = 50_000, 10_000, 1000
"""The most that `heads.regression` takes."""


@dataclass(frozen=True)
class Hints:
    """What the encoder brings: a fitted prior, and its `head_settings`."""

    prior: Prior | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    memory: dict[str, Any] = field(default_factory=dict)
    """Where a head may keep work that would shorten the same model's next fit."""
    regression: Mapping[str, Array] | None = None
    """What `heads.regression` found for these very statistics before, if that was kept."""


class Scored(NamedTuple):
    """`scores` [N, C] rank classes; `typicality` [N] falls as a query leaves all of them.

    A typicality of NaN says that it cannot be judged.
    """

    scores: Array
    typicality: Array


Scorer = Callable[[Array], Scored]


class Head(NamedTuple):
    name: str
    fit: Callable[[Statistics, Hints], Scorer]
    needs_scatter: bool
    reads_names: bool = False
    updates: bool = False
    """Whether it takes `Patched` rows and a `FactoredScatter`, which spare large copies."""
    regresses: bool = False
    """Whether it calls `heads.regression` itself, and so takes examples and strangers."""
    most_examples: int = 0

    def most_examples_among(self, classes: int) -> int:
        """How many examples it may have a use for, in a model of this many classes or more."""
        regresses = self.regresses and classes <= REGRESSED_CLASSES
        return REGRESSED_EXAMPLES if regresses else self.most_examples


def by_best_score(scores: Array) -> Scored:
    """For heads whose scores are log-densities or distances, and so already absolute."""
    return Scored(scores, namespace(scores).max(scores, axis=-1))


def head_names() -> list[str]:
    return HEADS.names()


def find_head(name: str) -> Head:
    return head_of(HEADS.load(name), name)


def head_of(module: Any, name: str) -> Head:
    flags = ("NEEDS_SCATTER", "READS_NAMES", "UPDATES", "REGRESSES")
    head = Head(name, module.fit, *(getattr(module, flag, False) for flag in flags))
    return head._replace(most_examples=getattr(module, "MOST_EXAMPLES", 0))
