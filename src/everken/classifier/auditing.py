"""What in a model deserves a second look, and the command that fixes each."""

import shlex
from collections import Counter
from collections.abc import Iterator

import numpy as np

from everken.classifier.held_out import held_out_scores
from everken.classifier.results import (
    Audit,
    ConfusedPair,
    Duplicate,
    Example,
    NeedyClass,
    Suspect,
    example_id,
)
from everken.classifier.snapshot import Snapshot
from everken.maths.moments import within_variance
from everken.store.tables import Rows

AUDITED_ROWS = 50_000
_DUPLICATE = 0.1
_ENOUGH_PHOTOS, _GOOD_RECALL = 5, 0.8
_PAIRS_PER_BLOCK = 2**23


def audit(snapshot: Snapshot, rows: Rows, model: str, top: int | None) -> Audit:
    """`rows` come in digest order. `model` is how commands should name the file."""
    # A name that begins with a dash would be read as an option.
    model = f"./{model}" if model.startswith("-") else model
    labels, y = snapshot.labels, snapshot.numbers(rows.labels)
    rival, margin = _rivals(snapshot, rows.embeddings, y)
    wrong, scored = margin > 0, np.bincount(y[~np.isnan(margin)], minlength=len(labels))

    def example(n: int) -> Example:
        return Example(example_id(rows.digests[n]), rows.labels[n], rows.sources[n])

    def command(verb: str, *words: str, positional: tuple[str, ...] = ()) -> str:
        guard = ["--"] if any(word.startswith("-") for word in positional) else []
        return shlex.join(["everken", verb, model, *words, *guard, *positional])

    suspects = []
    for n in np.flatnonzero(wrong)[np.argsort(-margin[wrong], kind="stable")][:top]:
        one, better = example(n), labels[rival[n]]
        fix = command("relabel", positional=(one.id, better))
        suspects.append(Suspect(one.id, one.label, one.source, better, float(margin[n]), fix))

    duplicates = []
    for distance, first, second in sorted(_near_pairs(snapshot, rows.embeddings))[:top]:
        if y[first] != y[second] and margin[first] > margin[second]:
            first, second = second, first
        extra = example(second)
        fix = command("forget", f"--example={extra.id}", f"--label={extra.label}")
        duplicates.append(Duplicate(example(first), extra, distance, fix))

    swaps = Counter((min(y[n], rival[n]), max(y[n], rival[n])) for n in np.flatnonzero(wrong))
    confused = [
        ConfusedPair(
            labels[a],
            labels[b],
            float(count / (scored[a] + scored[b])),
            command("rename", "--merge", positional=(labels[b], labels[a])),
        )
        for (a, b), count in sorted(swaps.items())
        if count > 1
    ]

    counts, misses = snapshot.statistics.moments.count, np.bincount(y[wrong], minlength=len(labels))
    recall = np.where(scored > 0, 1 - misses / np.maximum(scored, 1), np.nan)
    # One more photo does most for a class that has few and is often missed.
    need = (misses + 1) / (scored + 2) / counts
    lacking = np.flatnonzero((counts < _ENOUGH_PHOTOS) | (recall < _GOOD_RECALL))
    needs_more = [
        NeedyClass(
            labels[c],
            int(counts[c]),
            float(recall[c]) if scored[c] else None,
            command("learn", "NEW_PHOTOS", f"--label={labels[c]}"),
        )
        for c in lacking[np.argsort(-need[lacking], kind="stable")][:top]
    ]
    return Audit(suspects, duplicates, sorted(confused, key=lambda p: -p.rate)[:top], needs_more)


def _rivals(snapshot: Snapshot, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each example's best other class and that class's lead; NaN if it cannot be held out."""
    rival, margin = y.copy(), np.full(len(y), np.nan)
    # Near-duplicates stay in: they are the best witnesses for, or against, a label.
    blocks = held_out_scores(snapshot.statistics, snapshot.fit, z, y, grouped=False)
    for places, scores, _ in blocks:
        block = np.arange(len(places))
        own = scores[block, y[places]]
        scores[block, y[places]] = -np.inf
        rival[places] = scores.argmax(axis=1)
        margin[places] = snapshot.calibration.inverse_temperature * (scores.max(axis=1) - own)
    return rival, margin


def _near_pairs(snapshot: Snapshot, z: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Each example with its nearest earlier one, where that is very near."""
    centred = (z - z.mean(axis=0, dtype=np.float64)).astype(np.float32)
    lengths = np.einsum("nd,nd->n", centred, centred)
    spread = 2 * within_variance(snapshot.statistics.moments) * z.shape[1]
    spread = spread or float(lengths.mean()) or 1.0
    step = max(1, _PAIRS_PER_BLOCK // len(z))
    for first in range(1, len(z), step):
        later = np.arange(first, min(first + step, len(z)))
        gaps = lengths[: later[-1]] - 2 * centred[later] @ centred[: later[-1]].T
        gaps[np.arange(later[-1]) >= later[:, None]] = np.inf
        earlier = gaps.argmin(axis=1)
        relative = np.linalg.norm(z[later] - z[earlier], axis=1) / np.sqrt(spread)
        for n in np.flatnonzero(relative**2 < _DUPLICATE):
            yield float(relative[n]), int(earlier[n]), int(later[n])
