"""The one rule for whether a model answers: in `predict`, `sort`, the server and an export."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from everken.errors import EverkenError, counted, option, warn
from everken.inference.calibrate import Answers
from everken.inference.fitted import FittedModel
from everken.inference.results import Requirement
from everken.inference.threshold import (
    answers_needed,
    growth_needed,
    lowest_threshold,
    wilson_interval,
)
from everken.inference.windows import deciding
from everken.maths.arrays import Array, blocks, namespace
from everken.store.rows import Rows

DEFAULT_REJECT_RATE = 0.05
# Enough to order the answers whose probabilities are all near 1, as with a single class.
_FAMILIARITY_POWER = 0.1
# Traffic brings other kinds of stranger than the taught ones, and more of those get an answer.
_HELD_OUT_STRANGER_WEIGHT = 2
_LEAST_FAMILIARITY = float(np.finfo(float).tiny)


class Judged(NamedTuple):
    """For each of some examples, its best class's number and probability, and its familiarity,
    which is NaN where that cannot be judged."""

    best: np.ndarray
    probability: np.ndarray
    familiarity: np.ndarray


def judged(fitted: FittedModel, rows: Rows) -> Judged:
    decided, columns = deciding(fitted, rows), [(np.empty(0, int), np.empty(0), np.empty(0))]
    for some in blocks(len(rows.labels), len(fitted.labels)):
        probabilities, familiar = fitted.judge(decided.embeddings[some])
        familiar = supported(familiar, decided.support[some])
        columns.append((probabilities.argmax(axis=1), probabilities.max(axis=1), familiar))
    return Judged(*map(np.concatenate, zip(*columns, strict=True)))


def supported(familiarity: Array | None, support: Array) -> Array:
    """Familiarity, given each input's support from its windows. It is 0 only without any."""
    xp, lowered = namespace(support), support * (np.nan if familiarity is None else familiarity)
    lowered = xp.where(lowered < _LEAST_FAMILIARITY, _LEAST_FAMILIARITY, lowered)
    return xp.where(support > 0, lowered, 0.0)


def certainty(probability: Array, familiarity: Array) -> Array:
    """What a threshold applies to: the probability, lowered a little for an unfamiliar example."""
    xp = namespace(probability)
    lowered = probability * familiarity**_FAMILIARITY_POWER
    return xp.where(xp.isnan(familiarity), probability, lowered)


class Rule(NamedTuple):
    """It takes NumPy arrays, or tensors during an export."""

    reject_rate: float = DEFAULT_REJECT_RATE
    threshold: float | None = None
    """The least certainty that is answered. None without a requirement, and infinite while the
    examples cannot support it."""

    def unknown(self, familiarity: Array) -> Array:
        return familiarity < max(self.reject_rate, _LEAST_FAMILIARITY)

    def answers(self, probability: Array, familiarity: Array) -> Array:
        sure = certainty(probability, familiarity) >= (self.threshold or 0.0)
        return sure & ~self.unknown(familiarity)


@dataclass
class _Evidence:
    answers: Answers
    rules: dict[float, Rule] = field(default_factory=dict)


_evidence: WeakKeyDictionary[FittedModel, _Evidence] = WeakKeyDictionary()


def check_precision(precision: float | None) -> None:
    if precision is not None and not 0 < precision < 1:
        raise EverkenError(f"the precision is a share below 1, such as 0.98, not {precision}")


def evidence_of(fitted: FittedModel) -> Answers:
    """The answers that set the threshold: to the sample of traffic, or to held-out examples."""
    return _evidence_of(fitted).answers


def _evidence_of(fitted: FittedModel) -> _Evidence:
    if fitted not in _evidence:
        _evidence[fitted] = _Evidence(_answers(fitted))
    return _evidence[fitted]


def has_sample(fitted: FittedModel) -> bool:
    sample = fitted.requirement and fitted.requirement[1]
    return isinstance(sample, Answers) or bool(sample and sample.labels)


def _answers(fitted: FittedModel) -> Answers:
    sample = fitted.requirement and fitted.requirement[1]
    if not (sample and has_sample(fitted)):
        return fitted.calibration.answers()
    if isinstance(sample, Answers):
        return sample
    found, truth = judged(fitted, sample), fitted.numbers(sample.labels)
    return Answers(found.probability, found.familiarity, found.best == truth, truth < 0)


def rule_of(fitted: FittedModel, reject_rate: float = DEFAULT_REJECT_RATE) -> Rule:
    if fitted.requirement is None:
        return Rule(reject_rate)
    rules = _evidence_of(fitted).rules
    if (rule := rules.get(reject_rate)) is None:
        rule = _rule(fitted, reject_rate, fitted.requirement[0])
        if reject_rate == DEFAULT_REJECT_RATE:  # clients may name any number of others
            rules[reject_rate] = rule
    return rule


def _rule(fitted: FittedModel, reject_rate: float, precision: float) -> Rule:
    threshold = lowest_threshold(*_familiar(fitted, reject_rate), precision)
    return Rule(reject_rate, math.inf if threshold is None else threshold)


def _familiar(fitted: FittedModel, reject_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The certainty of each answer that is not unknown, and whether it is right."""
    answers, weight = evidence_of(fitted), 1 if has_sample(fitted) else _HELD_OUT_STRANGER_WEIGHT
    weights = np.where(answers.stranger, weight, 1) * ~Rule(reject_rate).unknown(
        answers.familiarity
    )
    kept = np.repeat(np.arange(len(weights)), weights)
    return certainty(answers.probability, answers.familiarity)[kept], answers.right[kept]


def requirement_of(fitted: FittedModel, precision: float | None = None) -> Requirement | None:
    """What the model expects under this precision, or else under its required one, if any."""
    if precision is None and fitted.requirement is not None:
        precision = fitted.requirement[0]
    if precision is None:
        return None
    answers, rule = evidence_of(fitted), _rule(fitted, DEFAULT_REJECT_RATE, precision)
    given, count = rule.answers(answers.probability, answers.familiarity), len(answers.right)
    right = answers.right[given]
    # How many strangers were taught says nothing of how many will arrive.
    expected = given if has_sample(fitted) else given[~answers.stranger]
    return Requirement(
        precision=precision,
        evidence="sample" if has_sample(fitted) else "held out",
        count=count,
        strangers=int(answers.stranger.sum()),
        threshold=rule.threshold if given.any() else None,
        answered=float(expected.mean()) if len(expected) else 0.0,
        expected_precision=float(right.mean()) if given.any() else None,
        interval=wilson_interval(right),
        more_needed=0 if given.any() else _more_needed(fitted, precision),
    )


def _more_needed(fitted: FittedModel, precision: float) -> int | None:
    if not (count := len(evidence_of(fitted).right)):
        return math.ceil(answers_needed(precision) / (1 - DEFAULT_REJECT_RATE))
    growth = growth_needed(*_familiar(fitted, DEFAULT_REJECT_RATE), precision)
    return None if math.isinf(growth) else max(math.ceil((growth - 1) * count), 1)


def shortfall(requirement: Requirement) -> str:
    """Why a model answers nothing, and what would help."""
    precision, on = f"{100 * requirement.precision:g}%", option("on")
    start = f"the model answers nothing until it can show {precision} precision"
    if requirement.more_needed is None:
        return f"{start}; even its surest answers are wrong more often, so `audit` it"
    more = counted(requirement.more_needed, "more labelled example")
    where = "in its sample" if requirement.evidence == "sample" else f"taught, or given with {on}"
    return f"{start}; that takes about {more}, {where}"


def warn_if_silent(fitted: FittedModel) -> None:
    if rule_of(fitted).threshold == math.inf and (requirement := requirement_of(fitted)):
        warn(shortfall(requirement))
