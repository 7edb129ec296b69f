from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from everken import Classifier
from everken.heads import pooled
from everken.heads.base import Hints
from everken.maths.moments import statistics_of
from everken.maths.random_features import features, ridge_weights


def crossed(rng, shots):
    """Classes 0 and 1 share a mean, so no single Gaussian tells them apart."""
    corners = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]).repeat(shots // 2, axis=0)
    z = np.pad(3.0 * corners, ((0, 0), (0, 4))) + rng.normal(size=(len(corners), 6))
    return z, np.arange(2).repeat(shots)


def test_the_features_give_the_gaussian_kernel_and_never_change():
    x = np.random.default_rng(0).normal(size=(20, 5)) / 2
    rows = features(x, 20_000)
    np.testing.assert_allclose(rows @ rows.T, rbf_kernel(x, gamma=0.5), atol=0.03)
    angles = np.array([1.7640524, 0.4001572])  # published models depend on these
    expected = np.append(np.cos(angles), np.sin(angles)) / 2**0.5
    np.testing.assert_allclose(features(np.ones((1, 1)), 4)[0], expected, atol=1e-6)


@pytest.mark.parametrize("rows", [40, 300])
def test_the_regression_is_scikit_learns(rows):
    rng = np.random.default_rng(0)
    x, targets, importance = rng.normal(size=(rows, 5)), rng.random((rows, 3)), rng.random(rows)
    reference = Ridge(0.4, fit_intercept=False).fit(features(x, 64), targets, importance)
    found, explained = ridge_weights(x, targets.__getitem__, importance, 0.4, 64)
    np.testing.assert_allclose(found, reference.coef_.T, atol=1e-4)
    expected = importance @ (targets * reference.predict(features(x, 64)))
    np.testing.assert_allclose(explained, expected, rtol=1e-4)


@pytest.mark.parametrize("head", [None, "kernel"])
def test_the_default_learns_classes_that_are_not_one_cluster(head):
    rng, model = np.random.default_rng(0), Classifier(head=head)
    (z, y), (queries, truth) = crossed(rng, 80), crossed(rng, 100)
    model.learn(z, y.astype(str))
    assert model.evaluate(queries, truth.astype(str)).accuracy > 0.95


def test_it_does_not_chase_the_noise_of_classes_that_overlap(clusters):
    (z, labels), (queries, truth) = (clusters(10, n, 32, n, apart=0.35) for n in (100, 500))
    y, truth = (np.unique(names, return_inverse=True)[1] for names in (labels, truth))
    statistics = statistics_of(z, y, 10, scatter=True)
    plain, corrected = (
        np.mean(pooled.fit(one, Hints())(queries).scores.argmax(axis=1) == truth)
        for one in (statistics, replace(statistics, examples=(z, y)))
    )
    assert plain < 0.8 and corrected > plain - 0.01


@pytest.mark.parametrize(("others", "few"), [(16, 2), (40, 2), (100, 10)])
def test_a_class_with_few_examples_keeps_its_chance(others, few):
    rng = np.random.default_rng(0)
    z, y = crossed(rng, others)
    z, y = np.vstack([z, rng.normal(size=(few, 6))]), np.append(y, [2] * few)
    statistics = statistics_of(z, y, 3, scatter=True)
    plain, corrected = (
        softmax(pooled.fit(one, Hints())(z).scores, axis=1)
        for one in (statistics, replace(statistics, examples=(z, y)))
    )
    np.testing.assert_allclose(corrected[:, 2], plain[:, 2], atol=1e-12)
    assert np.abs(corrected[:, 0] - plain[:, 0]).max() > 0.1
