"""Scoring a model on labelled examples. Those of untaught classes are scored apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from everken.errors import EverkenError, option, warn
from everken.inference.decide import Judged, Rule, certainty, judged, rule_of
from everken.inference.fitted import FittedModel
from everken.inference.learning_curve import LearningCurve
from everken.inference.results import (
    Bin,
    ClassResult,
    Confusion,
    Cut,
    Evaluation,
    Mistake,
    Strangers,
)
from everken.inference.threshold import cuts, wilson_interval
from everken.maths.metrics import auroc, calibration_error, reliability
from everken.sources.advice import nested_twins
from everken.sources.labels import UNKNOWN, a_few
from everken.store.rows import Rows

_WORST, _CUTS = 24, 100


def evaluation(
    fitted: FittedModel,
    chunks: Iterable[Rows],
    reject_rate: float,
    is_taught: Callable[[Sequence[bytes]], list[bool]],
    curve: LearningCurve | None = None,
) -> Evaluation:
    labels: list[str] = []
    sources: list[str] = []
    texts: list[str | None] = []
    seen_before: list[bool] = []
    columns = []
    for rows in chunks:
        columns.append(judged(fitted, rows))
        labels += rows.labels
        sources += rows.sources
        texts += rows.texts or [None] * len(rows.labels)
        seen_before += is_taught(rows.digests)
        if curve:
            curve.score(rows)
    if not labels:
        raise EverkenError("there are no usable examples to evaluate")
    found = Judged(*map(np.concatenate, zip(*columns, strict=True)))
    guess, confidence, familiarity = found
    rule, names = rule_of(fitted, reject_rate), [*fitted.labels, UNKNOWN]
    truth, turned_away = fitted.numbers(labels), rule.unknown(familiarity)
    known, right_answer = truth >= 0, guess == truth
    # None of these is one more class, for which "unknown" is the right answer.
    of_none = np.array([label == UNKNOWN for label in labels])
    truth[of_none] = len(names) - 1
    scored, correct = known | of_none, np.where(of_none, turned_away, right_answer)
    calibrated = fitted.calibration.familiarity is not None

    def mean(values: np.ndarray, judged: bool = True) -> float | None:
        return float(values.mean()) if judged and len(values) else None

    counts, hits, rejections = (
        np.bincount(truth[scored & chosen], minlength=len(names))
        for chosen in (scored, correct, turned_away)
    )
    per_class = {
        names[c]: ClassResult(
            int(counts[c]),
            float(hits[c] / counts[c]),
            float(rejections[c] / counts[c]) if calibrated else None,
        )
        for c in np.flatnonzero(counts).tolist()
    }
    wrong = np.flatnonzero(scored & ~correct)
    confusions = Counter(sorted((labels[n], names[guess[n]]) for n in wrong))
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:_WORST]]
    # Familiarity is NaN where the model cannot judge it.
    familiar, unfamiliar = (familiarity[~np.isnan(familiarity) & one] for one in (known, ~known))
    outcomes, answered = (confidence[known], correct[known]), rule.answers(confidence, familiarity)
    fresh = scored & ~np.array(seen_before)
    strangers = sorted({labels[n] for n in np.flatnonzero(~known)})
    untested = [name for name in fitted.labels if name not in per_class]
    _warn_of_mismatch([label for label in strangers if label != UNKNOWN], untested)
    required = fitted.requirement[0] if fitted.requirement else None
    precision_interval = wilson_interval(right_answer[answered])
    if required and precision_interval and precision_interval[1] < required:
        warn(
            f"the precision here is below the required {100 * required:g}%; if these examples are "
            f"like real traffic, give them to `require` with {option('on')}"
        )
    return Evaluation(
        count=int(scored.sum()),
        accuracy=mean(correct[scored]),
        balanced_accuracy=mean(np.array([result.accuracy for result in per_class.values()])),
        calibration_error=calibration_error(*outcomes) if known.any() else None,
        rejected=mean(turned_away[known], calibrated),
        per_class=per_class,
        confusions=[Confusion(*pair, count) for pair, count in confusions.most_common(_WORST)],
        mistakes=[
            Mistake(sources[n], labels[n], names[guess[n]], float(confidence[n]), texts[n])
            for n in surest
        ],
        reliability=[Bin(*figures) for figures in reliability(*outcomes)],
        strangers=Strangers(
            int((~known).sum()),
            strangers,
            mean(turned_away[~known], calibrated),
            auroc(familiar, unfamiliar) if len(familiar) and len(unfamiliar) else None,
        ),
        interval=wilson_interval(correct[scored]),
        already_taught=int(scored.sum() - fresh.sum()),
        accuracy_without_taught=mean(correct[fresh]),
        interval_without_taught=wilson_interval(correct[fresh]),
        untested=untested,
        answered=float(answered.mean()),
        precision=mean(right_answer[answered]),
        precision_interval=precision_interval,
        required_precision=required,
        cuts=_cuts(found, right_answer, rule),
        learning_curve=curve.steps(float(correct[known].mean())) if curve and known.any() else [],
    )


def _cuts(found: Judged, right: np.ndarray, rule: Rule) -> list[Cut]:
    """At even steps of the share answered. What is unknown is never answered."""
    if not (kept := ~rule.unknown(found.familiarity)).any():
        return []
    scores = certainty(found.probability, found.familiarity)
    thresholds, counts, hits = cuts(scores[kept], right[kept])
    steps = np.searchsorted(counts, np.linspace(0, counts[-1], _CUTS + 1)[1:])
    return [
        Cut(float(thresholds[n]), float(counts[n] / len(right)), float(hits[n] / counts[n]))
        for n in np.unique(steps)
    ]


def _warn_of_mismatch(strangers: list[str], untested: list[str]) -> None:
    """Strangers alone may be meant. Beside classes with no example, they may be misspelt."""
    if strangers and untested:
        nested = nested_twins(strangers, untested)
        hint = f"; {option('label_depth')} labels by one level of folders" if nested else ""
        warn(
            f"some labels do not match: the examples have {a_few(strangers)}, "
            f"and the model has {a_few(untested)}{hint}"
        )
