"""Scoring a model on labelled examples. Those of untaught classes are scored apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from everken.classifier.fitted import FittedModel
from everken.classifier.predicting import in_blocks
from everken.classifier.results import Bin, ClassResult, Confusion, Evaluation, Mistake, Strangers
from everken.errors import EverkenError
from everken.maths.metrics import auroc, calibration_error, reliability
from everken.store.rows import Rows

_WORST = 24


def evaluation(
    fitted: FittedModel,
    chunks: Iterable[Rows],
    reject_rate: float,
    is_taught: Callable[[Sequence[bytes]], list[bool]],
) -> Evaluation:
    labels: list[str] = []
    sources: list[str] = []
    columns = []
    for rows in in_blocks(chunks, len(fitted.labels)):
        probabilities, familiar = fitted.judge(rows.embeddings)
        familiar = np.full(len(rows.labels), np.nan) if familiar is None else familiar
        columns.append((probabilities.argmax(axis=1), probabilities.max(axis=1), familiar))
        labels += rows.labels
        sources += rows.sources
    if not labels:
        raise EverkenError("there are no usable examples to evaluate")
    guess, confidence, familiarity = (np.concatenate(c) for c in zip(*columns, strict=True))
    truth, names = fitted.numbers(labels), fitted.labels
    taught, correct = truth >= 0, guess == truth
    calibrated = fitted.calibration.familiarity is not None
    turned_away = familiarity < reject_rate

    def mean(values: np.ndarray, known: bool = True) -> float | None:
        return float(values.mean()) if known and len(values) else None

    counts, hits, rejections = (
        np.bincount(truth[taught & chosen], minlength=len(names))
        for chosen in (taught, correct, turned_away)
    )
    per_class = {
        names[c]: ClassResult(
            int(counts[c]),
            float(hits[c] / counts[c]),
            float(rejections[c] / counts[c]) if calibrated else None,
        )
        for c in np.flatnonzero(counts)
    }
    wrong = np.flatnonzero(taught & ~correct)
    confusions = Counter(sorted((labels[n], names[guess[n]]) for n in wrong))
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:_WORST]]
    comparable = calibrated and taught.any() and not taught.all()
    judged = confidence[taught], correct[taught]
    return Evaluation(
        count=int(taught.sum()),
        accuracy=mean(correct[taught]),
        balanced_accuracy=mean(np.array([result.accuracy for result in per_class.values()])),
        calibration_error=calibration_error(*judged) if taught.any() else None,
        rejected=mean(turned_away[taught], calibrated),
        per_class=per_class,
        confusions=[Confusion(*pair, count) for pair, count in confusions.most_common(_WORST)],
        mistakes=[
            Mistake(sources[n], labels[n], names[guess[n]], float(confidence[n])) for n in surest
        ],
        reliability=[Bin(*figures) for figures in reliability(*judged)],
        strangers=Strangers(
            int((~taught).sum()),
            sorted({labels[n] for n in np.flatnonzero(~taught)}),
            mean(turned_away[~taught], calibrated),
            auroc(familiarity[taught], familiarity[~taught]) if comparable else None,
        ),
    )
