"""From embeddings to predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from everken.classifier.fitted import FittedModel
from everken.classifier.model import Model
from everken.classifier.results import Candidate, Neighbour, Prediction, example_id
from everken.errors import EverkenError
from everken.store.rows import Rows

DEFAULT_REJECT_RATE = 0.05
_SCORES_PER_BLOCK = 2**21
_SEARCHED_CLASSES, _SEARCHED_PER_CLASS = 5, 5000


@dataclass(frozen=True)
class Question:
    top: int = 3
    reject_rate: float = DEFAULT_REJECT_RATE
    coverage: float | None = None
    explain: int = 0

    def __post_init__(self) -> None:
        if self.top < 1 or self.explain < 0:
            raise EverkenError("top must be at least 1, and explain at least 0")
        if not 0 <= self.reject_rate < 1:
            raise EverkenError(f"the reject rate is a share, such as 0.05, not {self.reject_rate}")
        if self.coverage is not None and not 0 < self.coverage < 1:
            raise EverkenError(f"the coverage is a share, such as 0.9, not {self.coverage}")


def in_blocks(chunks: Iterable[Rows], classes: int) -> Iterator[Rows]:
    """Chunks cut so that their scores take a few megabytes, however many classes there are."""
    step = max(32, _SCORES_PER_BLOCK // classes)
    for rows in chunks:
        for first in range(0, len(rows.labels), step):
            yield rows.pick(slice(first, first + step))


def predictions(
    fitted: FittedModel, model: Model, chunks: Iterable[Rows], question: Question
) -> Iterator[Prediction]:
    labels, coverage = fitted.labels, question.coverage
    if coverage is not None:  # refuse one that cannot be promised before anything is encoded
        fitted.calibration.set_sizes(np.empty((0, len(labels))), coverage)
    for rows in in_blocks(chunks, len(labels)):
        probabilities, familiarity = fitted.judge(rows.embeddings)
        ranked = _best(probabilities, max(question.top, _SEARCHED_CLASSES))
        sizes = None if coverage is None else fitted.calibration.set_sizes(probabilities, coverage)
        nearest = None
        if question.explain:
            likely = ranked[:, :_SEARCHED_CLASSES]
            nearest = _nearest(model, rows.embeddings, labels, likely, question.explain)
        for n, (row, chances) in enumerate(zip(rows.each(), probabilities, strict=True)):
            top = [Candidate(labels[c], float(chances[c])) for c in ranked[n, : question.top]]
            familiar = (
                None if familiarity is None or np.isnan(familiarity[n]) else float(familiarity[n])
            )
            members = None if sizes is None else _best(chances[None], int(sizes[n]))[0]
            yield Prediction(
                row.source,
                top[0].label,
                top[0].probability,
                top,
                unknown=None if familiar is None else familiar < question.reject_rate,
                familiarity=familiar,
                prediction_set=None if members is None else [labels[c] for c in members],
                nearest=nearest[n] if nearest else None,
                text=row.text,
            )


def _best(values: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` largest columns, largest first."""
    if count >= values.shape[1] // 4:
        return np.argsort(-values, axis=1, kind="stable")[:, :count]
    columns = np.sort(np.argpartition(values, -count, axis=1)[:, -count:], axis=1)
    order = np.argsort(-np.take_along_axis(values, columns, 1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1)


def _nearest(
    model: Model, z: np.ndarray, labels: Sequence[str], likely: np.ndarray, count: int
) -> list[list[Neighbour]]:
    """Each query's nearest examples in its `likely` classes. A class is read once for all."""
    found: list[list[Neighbour]] = [[] for _ in z]
    with model.reading() as tables:
        for number in np.unique(likely):
            if not tables.has_class(labels[number]):  # it has just been renamed or forgotten
                continue
            rows = tables.first_by_digest(_SEARCHED_PER_CLASS, labels[number])
            examples = list(rows.each())
            for query in np.flatnonzero((likely == number).any(axis=1)) if examples else ():
                distances = np.linalg.norm(rows.embeddings - z[query], axis=1)
                for n in np.argsort(distances, kind="stable")[:count]:
                    digest, label, source, _, _, text = examples[n]
                    distance = float(distances[n])
                    found[query] += [
                        Neighbour(example_id(digest), label, source, distance, text=text)
                    ]
    return [sorted(some, key=lambda neighbour: neighbour.distance)[:count] for some in found]
