from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge as Reference

from everken import Classifier
from everken.heads import kernel
from everken.heads.base import Hints
from everken.maths.moments import statistics_of


def crossed(rng, shots):
    """Classes 0 and 1 share a mean, so no single Gaussian tells them apart."""
    corners = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]).repeat(shots // 2, axis=0)
    z = np.pad(3.0 * corners, ((0, 0), (0, 4))) + rng.normal(size=(len(corners), 6))
    return z, np.arange(2).repeat(shots)


def test_the_regression_is_scikit_learns_with_balanced_classes():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [30, 10, 600])
    z, queries = rng.normal(size=(len(y), 5)) + y[:, None], rng.normal(size=(600, 5))
    count = np.bincount(y)
    reference = Reference(alpha=0.1, kernel="rbf", gamma=1 / 7)
    reference.fit(z, np.eye(3)[y], sample_weight=count.mean() / count[y])
    found = kernel.KernelRidge(z, y, z.mean(axis=0), 7.0)(queries)
    np.testing.assert_allclose(found, reference.predict(queries), atol=1e-8)


def test_it_learns_classes_that_are_not_one_cluster():
    rng, accuracy = np.random.default_rng(0), {}
    (z, y), (queries, truth) = crossed(rng, 80), crossed(rng, 100)
    for head in ("pooled", "kernel"):
        model = Classifier(head=head)
        model.learn(z, y.astype(str))
        accuracy[head] = model.evaluate(queries, truth.astype(str)).accuracy
    assert accuracy["pooled"] < 0.7 and accuracy["kernel"] > 0.95


@pytest.mark.parametrize(("others", "few"), [(16, 2), (40, 2), (100, 10)])
def test_a_class_with_few_examples_keeps_its_chance(monkeypatch, others, few):
    rng = np.random.default_rng(0)
    z, y = crossed(rng, others)
    z, y = np.vstack([z, rng.normal(size=(few, 6))]), np.append(y, [2] * few)
    statistics = replace(statistics_of(z, y, 3, scatter=True), examples=(z, y))
    corrected = softmax(kernel.fit(statistics, Hints())(z).scores, axis=1)
    monkeypatch.setattr(kernel, "_FULL_WEIGHT", 0.0)
    plain = softmax(kernel.fit(statistics, Hints())(z).scores, axis=1)
    np.testing.assert_allclose(corrected[:, 2], plain[:, 2], atol=1e-12)
    assert np.abs(corrected[:, 0] - plain[:, 0]).max() > 0.1
