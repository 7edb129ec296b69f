import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chi2

from everken.maths.calibration import (
    inverse_temperature_of,
    near_duplicate_allowance,
    rival_gaps,
)
from everken.maths.label_noise import inverse_temperature_despite_noise, misplaced
from everken.maths.moments import moments_of


def fit_inverse_temperature(scores, truth):
    return inverse_temperature_of(rival_gaps(scores, truth))


@pytest.mark.parametrize("classes", [3, 40])
def test_the_temperature_is_recovered_from_labels_that_are_a_tenth_wrong(classes):
    rng = np.random.default_rng(0)
    logits = 6 * rng.normal(size=(4000, classes))
    labels = np.array([rng.choice(classes, p=row) for row in softmax(logits, axis=1)])
    scale, believed = inverse_temperature_despite_noise(rival_gaps(logits, labels), classes)
    assert scale == fit_inverse_temperature(logits, labels) and believed.all()

    labels[:400] = (labels[:400] + rng.integers(1, classes, 400)) % classes
    scale, believed = inverse_temperature_despite_noise(rival_gaps(logits, labels), classes)
    assert fit_inverse_temperature(logits, labels) < 0.6
    assert scale == pytest.approx(1, rel=0.12)
    assert believed[:400].mean() < 0.35 and believed[400:].mean() > 0.98


@pytest.mark.parametrize("dim", [1, 2, 8, 64])
def test_overlap_is_not_misplacement(dim):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    z = rng.normal(size=(2000, dim))
    z[:, 0] += 2 * y  # a sixth of them are nearer the other mean
    assert misplaced(moments_of(z, y, 2), z, y).mean() < 0.015


def test_a_class_without_examples_draws_none_to_it():
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    z = rng.normal(size=(20, 32)) + 5 * y[:, None]
    y[0] = 1
    assert np.flatnonzero(misplaced(moments_of(z, y, 3), z, y)).tolist() == [0]


@pytest.mark.parametrize("dim", [8, 16, 32, 200])
def test_near_duplicates_are_nearer_than_chance_allows(dim):
    z = np.random.default_rng(0).normal(size=(4000, dim))
    expected = min(chi2.ppf(0.001, dim) / dim / 0.5, 1)
    assert near_duplicate_allowance(z, np.array([4000])) == pytest.approx(expected, rel=0.12)
