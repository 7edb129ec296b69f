"""From embeddings to predictions."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np

from everken.errors import EverkenError
from everken.forking import ForkSafeLock
from everken.heads.base import Scored
from everken.inference.calibrate import Calibration
from everken.inference.decide import DEFAULT_REJECT_RATE, rule_of, supported, warn_if_silent
from everken.inference.fitted import FittedModel
from everken.inference.windows import deciding
from everken.maths.arrays import best_columns
from everken.maths.cores import leaving_cores, thread_count
from everken.results import Candidate, Neighbour, Prediction
from everken.store.rows import Rows

Nearest = Callable[[np.ndarray, Sequence[str], np.ndarray, int], list[list[Neighbour]]]
"""From queries, the labels, each query's likely classes and a count, to its nearest examples."""

_SEARCHED_CLASSES, _EXPLAINED_AT_ONCE = 5, 16_384
# Log-odds from which on a probability is zero in float64. Such classes tie, in label order.
_IMPOSSIBLE = -746.0
# No more than the smallest of the `blocks`, so that scoring them starts no threads.
_FEW_ROWS = 32
_one_at_a_time = ForkSafeLock()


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


def predictions(
    fitted: FittedModel, chunks: Iterable[Rows], question: Question, nearest: Nearest
) -> Iterator[Prediction]:
    labels = fitted.labels
    if question.coverage is not None:  # refuse one that cannot be promised before encoding
        fitted.calibration.set_sizes(np.empty((0, len(labels))), question.coverage)
    warn_if_silent(fitted)
    # Explaining reads whole classes, so as many queries as may share that.
    for rows in _gathered(chunks) if question.explain else chunks:
        judge = partial(_judged, fitted.calibration, question)
        embeddings, places, support = deciding(fitted, rows)
        with _sparing_the_encoder(fitted, len(embeddings)):
            judged = fitted.map_scores(judge, embeddings)
        ranked, chances, typicality, sets = map(np.concatenate, zip(*judged, strict=True))
        familiarity = fitted.calibration.familiarity
        familiar = supported(familiarity(typicality) if familiarity else None, support)
        rule = rule_of(fitted, question.reject_rate)
        unknown = rule.unknown(familiar)
        unsure = ~unknown & ~rule.answers(chances[:, 0], familiar)
        verdicts = zip(familiar.tolist(), unknown.tolist(), unsure.tolist(), places, strict=True)
        neighbours: Iterable[list[Neighbour] | None] = repeat(None)
        if question.explain:
            likely = ranked[:, :_SEARCHED_CLASSES]
            neighbours = nearest(embeddings, labels, likely, question.explain)
        columns = (ranked[:, : question.top].tolist(), chances.tolist(), verdicts, sets)
        for source, text, near, numbers, probabilities, verdict, members in zip(
            rows.sources, rows.texts or repeat(None), neighbours, *columns, strict=False
        ):
            share, is_unknown, is_unsure, window = verdict
            top = list(map(Candidate, [labels[c] for c in numbers], probabilities))
            yield Prediction(
                source,
                top[0].label,
                top[0].probability,
                top,
                unknown=None if math.isnan(share) else is_unknown,
                familiarity=None if math.isnan(share) else share,
                prediction_set=None if members is None else [labels[c] for c in members],
                nearest=near,
                text=text,
                window=window,
                unsure=None if rule.threshold is None else is_unsure,
                revision=fitted.revision,
            )


@contextmanager
def _sparing_the_encoder(fitted: FittedModel, rows: int) -> Iterator[None]:
    """Score a few rows on one core. BLAS's other threads would go on spinning afterwards, for
    nearly as long as the encoder needs for the next photo."""
    if rows > _FEW_ROWS or fitted.spec.reads == "vectors":
        yield
        return
    _ = fitted.scorer  # fitting takes every core
    with _one_at_a_time, leaving_cores(thread_count()):
        yield


def _judged(calibration: Calibration, question: Question, scored: Scored) -> tuple[np.ndarray, ...]:
    """Each row's likeliest classes and their probabilities, its typicality, and its set or None."""
    scores = scored.scores
    scores = scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
    log_odds = scores - scores.max(axis=1, keepdims=True)
    log_odds *= calibration.inverse_temperature
    np.maximum(log_odds, _IMPOSSIBLE, out=log_odds)
    total = np.exp(log_odds).sum(axis=1, keepdims=True)
    ranked = best_columns(log_odds, max(question.top, _SEARCHED_CLASSES * bool(question.explain)))
    chances = np.exp(np.take_along_axis(log_odds, ranked, 1), dtype=np.float64) / total
    sets = np.full(len(scores), None)
    if question.coverage is not None:
        sizes = calibration.set_sizes(np.exp(log_odds, dtype=np.float64) / total, question.coverage)
        for n, size in enumerate(sizes.tolist()):
            sets[n] = best_columns(log_odds[n, None], size)[0]
    return ranked, chances, scored.typicality, sets


def _gathered(chunks: Iterable[Rows]) -> Iterator[Rows]:
    waiting, count = [], 0
    for rows in chunks:
        waiting.append(rows)
        if (count := count + len(rows.labels)) >= _EXPLAINED_AT_ONCE:
            yield Rows.joined(waiting)
            waiting, count = [], 0
    if count:
        yield Rows.joined(waiting)
