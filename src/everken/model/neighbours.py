"""The taught examples that lie nearest to a query, which explain its prediction."""

from collections.abc import Iterator, Sequence

import numpy as np

from everken.inference.scoring import pieces
from everken.maths.arrays import squared_distances
from everken.model.model import Model
from everken.results import Neighbour, example_id
from everken.store.tables import Content, Tables

_SEARCHED_PER_CLASS = 5000
_ROUNDING = 1e-4


def nearest(
    model: Model, z: np.ndarray, labels: Sequence[str], likely: np.ndarray, count: int
) -> list[list[Neighbour]]:
    """Each query's nearest examples in its `likely` classes. A class is read once for all."""
    found: list[list[Neighbour]] = [[] for _ in z]
    asking: dict[int, list[int]] = {}
    for query, numbers in enumerate(likely.tolist()):
        for number in numbers:
            asking.setdefault(number, []).append(query)
    with model.reading() as tables:
        for number, queries in sorted(asking.items()):
            if not (contents := _searched(tables, label := labels[number])):
                continue
            for query, near in zip(queries, _closest(z[queries], contents, count), strict=True):
                found[query] += [
                    Neighbour(example_id(one.digest), label, one.source, distance, text=one.text)
                    for distance, one in near
                ]
    return [sorted(some, key=lambda neighbour: neighbour.distance)[:count] for some in found]


def _searched(tables: Tables, label: str) -> list[Content]:
    if not tables.has_class(label):  # it has just been renamed or forgotten
        return []
    return [one.content for one in tables.some_members(tables.ids[label], _SEARCHED_PER_CLASS)]


def _closest(
    z: np.ndarray, contents: list[Content], count: int
) -> Iterator[list[tuple[float, Content]]]:
    """One matrix product finds each query's candidates, whose distances are then taken exactly."""
    examples = np.frombuffer(b"".join(one.embedding for one in contents), "<f4")
    examples = examples.reshape(len(contents), -1)
    last = min(count, len(contents)) - 1
    for piece in pieces(slice(0, len(z)), len(contents)):
        rough = squared_distances(z[piece].astype(np.float64), examples.astype(np.float64))
        limits = np.partition(rough, last, axis=1)[:, last] + _ROUNDING * np.abs(rough).mean(axis=1)
        for query, near in zip(z[piece], rough <= limits[:, None], strict=True):
            distances = np.linalg.norm(examples[near] - query, axis=1).tolist()
            pairs = zip(distances, (contents[n] for n in np.flatnonzero(near)), strict=True)
            yield sorted(pairs, key=lambda pair: (pair[0], pair[1].digest))[:count]
