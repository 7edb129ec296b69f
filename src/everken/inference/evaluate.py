"""Scoring a model on labelled examples. Those of untaught classes are scored apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist

import numpy as np

from everken.errors import EverkenError, option, warn
from everken.inference.fitted import FittedModel
from everken.inference.results import Bin, ClassResult, Confusion, Evaluation, Mistake, Strangers
from everken.maths.arrays import blocks
from everken.maths.metrics import auroc, calibration_error, reliability
from everken.sources.advice import nested_twins
from everken.sources.labels import a_few
from everken.store.rows import Rows

_WORST = 24
_Z_95 = NormalDist().inv_cdf(0.975)


def evaluation(
    fitted: FittedModel,
    chunks: Iterable[Rows],
    reject_rate: float,
    is_taught: Callable[[Sequence[bytes]], list[bool]],
) -> Evaluation:
    labels: list[str] = []
    sources: list[str] = []
    texts: list[str | None] = []
    seen_before: list[bool] = []
    columns = []
    for rows in chunks:
        for some in blocks(len(rows.labels), len(fitted.labels)):
            probabilities, familiar = fitted.judge(rows.embeddings[some])
            familiar = np.full(len(probabilities), np.nan) if familiar is None else familiar
            columns.append((probabilities.argmax(axis=1), probabilities.max(axis=1), familiar))
        labels += rows.labels
        sources += rows.sources
        texts += rows.texts or [None] * len(rows.labels)
        seen_before += is_taught(rows.digests)
    if not labels:
        raise EverkenError("there are no usable examples to evaluate")
    guess, confidence, familiarity = (np.concatenate(c) for c in zip(*columns, strict=True))
    truth, names = fitted.numbers(labels), fitted.labels
    known, correct = truth >= 0, guess == truth
    calibrated = fitted.calibration.familiarity is not None
    turned_away = familiarity < reject_rate

    def mean(values: np.ndarray, judged: bool = True) -> float | None:
        return float(values.mean()) if judged and len(values) else None

    counts, hits, rejections = (
        np.bincount(truth[known & chosen], minlength=len(names))
        for chosen in (known, correct, turned_away)
    )
    per_class = {
        names[c]: ClassResult(
            int(counts[c]),
            float(hits[c] / counts[c]),
            float(rejections[c] / counts[c]) if calibrated else None,
        )
        for c in np.flatnonzero(counts).tolist()
    }
    wrong = np.flatnonzero(known & ~correct)
    confusions = Counter(sorted((labels[n], names[guess[n]]) for n in wrong))
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:_WORST]]
    # Familiarity is NaN where the model cannot judge it.
    familiar, unfamiliar = (familiarity[~np.isnan(familiarity) & one] for one in (known, ~known))
    outcomes = confidence[known], correct[known]
    fresh = known & ~np.array(seen_before)
    strangers = sorted({labels[n] for n in np.flatnonzero(~known)})
    untested = [name for name in names if name not in per_class]
    _warn_of_mismatch(strangers, untested)
    return Evaluation(
        count=int(known.sum()),
        accuracy=mean(correct[known]),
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
        interval=wilson_interval(correct[known]),
        already_taught=int(known.sum() - fresh.sum()),
        accuracy_without_taught=mean(correct[fresh]),
        interval_without_taught=wilson_interval(correct[fresh]),
        untested=untested,
    )


def wilson_interval(correct: np.ndarray) -> tuple[float, float] | None:
    """A 95% interval for an accuracy. Unlike ± 2 standard errors, it stays wide at 100% of few."""
    if not (count := len(correct)):
        return None
    right, z = int(correct.sum()), _Z_95
    centre = (right + z**2 / 2) / (count + z**2)
    half = z * (right * (count - right) / count + z**2 / 4) ** 0.5 / (count + z**2)
    return (centre - half if right else 0.0), (centre + half if right < count else 1.0)


def _warn_of_mismatch(strangers: list[str], untested: list[str]) -> None:
    """Strangers alone may be meant. Beside classes with no example, they may be misspelt."""
    if strangers and untested:
        nested = nested_twins(strangers, untested)
        hint = f"; {option('label_depth')} labels by one level of folders" if nested else ""
        warn(
            f"some labels do not match: the examples have {a_few(strangers)}, "
            f"and the model has {a_few(untested)}{hint}"
        )
