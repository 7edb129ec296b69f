import numpy as np
import pytest
from scipy.spatial.distance import cdist

from everken.maths import duplicates
from everken.maths.neighbours import nearest


@pytest.mark.parametrize(("all_pairs_up_to", "least_found"), [(8192, 1), (0, 0.97)])
def test_near_pairs_are_those_of_a_plain_search(monkeypatch, all_pairs_up_to, least_found):
    monkeypatch.setattr(duplicates, "_ALL_PAIRS_UP_TO", all_pairs_up_to)
    monkeypatch.setattr(duplicates, "_CELL_ROWS", 24)
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1500, 96)).astype("f4")
    z[1300:] = z[:200] + np.linspace(0, 0.35, 200)[:, None] * rng.normal(size=(200, 96))
    apart = cdist(z, z) / np.sqrt(2 * z.var(axis=0, ddof=1).sum())
    apart[np.triu_indices(1500)] = np.inf
    expected = {(apart[n].argmin(), n) for n in range(1500) if apart[n].min() ** 2 < 0.1}
    found = {(a, b): distance for distance, a, b in duplicates.near_pairs(z, np.zeros(1500, int))}
    assert len(expected) == 200 and set(found) <= expected and len(found) >= least_found * 200
    assert list(found.values()) == pytest.approx([apart[b, a] for a, b in found], abs=1e-5)


@pytest.mark.parametrize("count", [1, 3, 20, 5000])
@pytest.mark.parametrize("among", ["all", "others"])
def test_nearest_neighbours_are_those_of_a_plain_search(among, count):
    points = np.random.default_rng(0).normal(size=(1500, 5))  # more than one block
    expected = cdist(points, points).argsort(axis=1)[:, int(among == "others") :][:, :count]
    np.testing.assert_array_equal(nearest(points, points, count, among), expected)
