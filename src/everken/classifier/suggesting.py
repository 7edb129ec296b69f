"""Which items of a pile to label next."""

import numpy as np

from everken.classifier.piles import particulars, untaught_contents
from everken.classifier.snapshot import Snapshot
from everken.errors import EverkenError
from everken.pile.cover import greedy_cover
from everken.pile.results import Suggestion
from everken.store.tables import Rows

MAX_COUNT = 2000
_SAMPLE = 4096


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_COUNT:
        raise EverkenError(f"the count must be from 1 to {MAX_COUNT:,}, not {count}")


def suggest(fitted: Snapshot | None, taught: Rows, pile: Rows, count: int) -> list[Suggestion]:
    """Up to `count` untaught items, best first. `fitted` is None for a model with no classes."""
    check_count(count)
    untaught = untaught_contents(taught, pile)
    if not len(untaught):
        return []
    centre = pile.embeddings[untaught].mean(axis=0)

    def directions(z: np.ndarray) -> np.ndarray:
        return (z - centre) / np.maximum(np.linalg.norm(z - centre, axis=1, keepdims=True), 1e-30)

    points = directions(pile.embeddings[untaught])
    sample, covered = points[:_SAMPLE], np.zeros(len(points), np.float32)
    if len(taught.digests):
        covered = (points @ directions(taught.embeddings[:_SAMPLE]).T).max(axis=1)
    chosen = greedy_cover(sample @ sample.T, covered[:_SAMPLE], count)
    likeness = points @ points[chosen].T
    owner = np.where(likeness.max(axis=1) > covered, likeness.argmax(axis=1), -1)
    owner[chosen] = -1
    suggestions = []
    for number, index in enumerate(untaught[chosen]):
        members = np.flatnonzero(owner == number)
        similar = untaught[members[np.argsort(-likeness[members, number])]].tolist()
        chances = fitted.judge(pile.embeddings[[index]])[0][0] if fitted else np.empty(0)
        suggestions.append(
            Suggestion(
                **particulars(pile, int(index)),
                label=fitted.labels[chances.argmax()] if fitted else None,
                probability=float(chances.max()) if fitted else None,
                stands_for=len(similar) + 1,
                similar=similar,
            )
        )
    return suggestions
