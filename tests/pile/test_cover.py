import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from everken.pile.cover import greedy_cover


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_lazy_greedy_picks_what_trying_every_row_would(seed, count):
    rng = np.random.default_rng(seed)
    similarity, covered = rng.random((12, 30)), rng.random(30) / 2
    similarity[np.arange(12), np.arange(12)] = 1 + rng.random(12)  # so that no gain ties at zero
    expected = []
    for _ in range(count):
        totals = {
            row: np.vstack([covered, similarity[[*expected, row]]]).max(axis=0).sum()
            for row in range(12)
            if row not in expected
        }
        expected.append(max(totals, key=totals.get))
    assert greedy_cover(similarity, covered, count) == expected
