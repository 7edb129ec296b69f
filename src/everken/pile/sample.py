"""The sample of a pile, and of a model's examples, that `suggest` and `sort` work on."""

from itertools import compress
from typing import Any

import numpy as np

from everken.pile.geometry import Directions
from everken.results import example_id
from everken.sources.labels import UNKNOWN
from everken.store.rows import Rows

SAMPLE_ITEMS = 4096
"""Work that compares every item with every other takes this many at a time."""
_ANCHORS = 2048


class PileSample:
    """A pile beside a model's examples."""

    def __init__(self, taught: Rows, pile: Rows) -> None:
        held = set(taught.digests)
        first: dict[bytes, int] = {}
        for index, digest in enumerate(pile.digests):
            if digest not in held:
                first.setdefault(digest, index)
        self.untaught = np.array([first[digest] for digest in sorted(first)], dtype=int)
        """The first position of each content that the model lacks. Being in digest order, any
        stretch of it is a uniform sample that does not depend on the pile's order."""

        pairs = list(zip(taught.digests, taught.labels, strict=True))
        self.anchors = taught.pick(sorted(range(len(pairs)), key=pairs.__getitem__)[:_ANCHORS])
        """The taught examples, or a sample of them, that items are compared with."""

        sample = pile.embeddings[self.untaught[:SAMPLE_ITEMS]]
        examples = self.anchors.embeddings.reshape(-1, pile.embeddings.shape[1])
        self.of_a_class = np.array([label != UNKNOWN for label in self.anchors.labels], bool)
        """Which anchors are no strangers."""
        labels = list(compress(self.anchors.labels, self.of_a_class))
        self.directions = Directions(
            np.vstack([sample, examples]), examples[self.of_a_class], labels
        )
        self.anchor_points = self.directions(examples)
        self.points = self.directions(sample)


def item_fields(pile: Rows, index: int) -> dict[str, Any]:
    """The fields of a `PileItem` that do not depend on the model."""
    text = pile.texts[index] if pile.texts else None
    location = pile.locations[index] if pile.locations else None
    return {
        "source": pile.sources[index],
        "id": example_id(pile.digests[index]),
        "index": index,
        "location": location,
        "text": text,
    }
