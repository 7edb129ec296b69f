"""The taught examples that lie nearest to a query, which explain its prediction."""

from collections.abc import Sequence

import numpy as np

from everken.errors import Conflict, option
from everken.maths import neighbours
from everken.model.model import Model
from everken.results import Neighbour, example_id
from everken.sources.labels import UNKNOWN
from everken.store.tables import Content, Tables

_SEARCHED_PER_CLASS = 5000


def nearest(
    model: Model, z: np.ndarray, labels: Sequence[str], likely: np.ndarray, count: int
) -> list[list[Neighbour]]:
    """Each query's nearest examples in its `likely` classes, and among the strangers.

    A class is read once for all.
    """
    found: list[list[Neighbour]] = [[] for _ in z]
    asking: dict[str, list[int]] = {UNKNOWN: list(range(len(z)))}
    for query, numbers in enumerate(likely.tolist()):
        for number in numbers:
            asking.setdefault(labels[number], []).append(query)
    with model.reading() as tables:
        if tables.published:
            problem = f"is a published model, which has no examples for {option('explain')} to show"
            raise Conflict(f"{model.name}: {problem}")
        for label, queries in sorted(asking.items()):
            if not (contents := _searched(tables, label)):
                continue
            examples = np.array([one.vector for one in contents], np.float64)
            rows = neighbours.nearest(z[queries].astype(np.float64), examples, count)
            for query, near in zip(queries, rows, strict=True):
                distances = np.linalg.norm(examples[near] - z[query], axis=1).tolist()
                found[query] += [
                    Neighbour(example_id(one.digest), label, one.source, distance, text=one.text)
                    for distance, one in zip(distances, (contents[n] for n in near), strict=True)
                ]
    return [sorted(some, key=lambda neighbour: neighbour.distance)[:count] for some in found]


def _searched(tables: Tables, label: str) -> list[Content]:
    """In digest order, so that ties do not depend on the order of teaching."""
    if not tables.has_class(label):  # or no longer, after a rename or a forget
        return []
    members = tables.some_members(tables.ids[label], _SEARCHED_PER_CLASS)
    return sorted((one.content for one in members), key=lambda content: content.digest)
