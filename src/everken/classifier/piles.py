"""What `suggest` and `sort` both ask of a pile."""

from typing import Any

import numpy as np

from everken.classifier.results import example_id
from everken.store.tables import Rows


def particulars(pile: Rows, index: int) -> dict[str, Any]:
    """The fields of a `PileItem` that do not depend on the model."""
    locations, texts = getattr(pile, "locations", None), getattr(pile, "texts", None)
    return {
        "source": pile.sources[index],
        "id": example_id(pile.digests[index]),
        "index": index,
        "location": locations[index] if locations else None,
        "text": texts[index] if texts else None,
    }


def untaught_contents(taught: Rows, pile: Rows) -> np.ndarray:
    """The first position of each content that the model does not hold, in digest order.

    Any head of that order is a uniform sample which does not depend on the pile's order.
    """
    held = set(taught.digests)
    first: dict[bytes, int] = {}
    for index, digest in enumerate(pile.digests):
        if digest not in held:
            first.setdefault(digest, index)
    return np.array([first[digest] for digest in sorted(first)], dtype=int)
