"""The threshold for a precision, against a search that is written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from everken.inference.threshold import answers_needed, floor_of, growth_needed, lowest_threshold


def holds(right, precision):
    low = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson").low
    return right.mean() >= precision and low >= floor_of(precision)


@given(st.integers(0, 10**6), st.sampled_from([0.6, 0.8, 0.9]), st.integers(1, 150))
def test_it_is_the_lowest_score_from_which_on_the_bound_holds(seed, precision, count):
    rng = np.random.default_rng(seed)
    scores = rng.integers(5, 11, count) / 10  # with many ties
    right = rng.random(count) < scores
    good = [score for score in set(scores) if holds(right[scores >= score], precision)]
    found = lowest_threshold(scores, right, precision)
    assert found == (pytest.approx(min(good), rel=1e-5) if good else None)


@pytest.mark.parametrize("precision", [0.9, 0.98, 0.999])
def test_the_answers_that_it_asks_for_are_just_enough(precision):
    count = int(answers_needed(precision))
    assert holds(np.ones(count, bool), precision)
    assert not holds(np.ones(count - 1, bool), precision)
    assert growth_needed(np.ones(10), np.ones(10, bool), precision) == count / 10
    assert growth_needed(np.ones(10), np.arange(10) > 4, precision) == np.inf


@pytest.mark.parametrize("precision", [0.9, 0.95, 0.98])
def test_the_true_precision_stays_above_its_floor_in_19_of_20_samples(precision):
    """An answer of score s is right with chance s, so those above t are right (1 + t) / 2."""
    rng, kept = np.random.default_rng(0), []
    for _ in range(200):
        scores = rng.uniform(0.5, 1, 3000)
        threshold = lowest_threshold(scores, rng.random(3000) < scores, precision)
        kept.append(threshold is None or (1 + threshold) / 2 >= floor_of(precision))
    assert np.mean(kept) >= 0.95
