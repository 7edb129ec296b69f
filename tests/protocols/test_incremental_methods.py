"""Each class-incremental method against its formula, written out plainly."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, mahalanobis
from sklearn.linear_model import Ridge as ScikitRidge

from everken import Classifier
from everken.encoders import vector_spec
from everken.heads.base import head_names
from everken.research.incremental.base import Context
from everken.research.incremental.frozen import Labelled
from everken.research.incremental.methods import find_method
from everken.research.incremental.methods.fecam import FeCAM
from everken.research.incremental.methods.fine_tuning import FineTuning
from everken.research.incremental.methods.nearest_mean import NearestMean
from everken.research.incremental.methods.ranpac import RanPAC
from everken.research.incremental.methods.replay import Replay
from everken.research.incremental.methods.ridge import Ridge
from everken.research.incremental.methods.streaming_lda import StreamingLDA
from everken.research.incremental.stages import class_order, stage_sizes, summarise, teach

DIM, COUNTS = 12, (3, 7, 4, 5, 2, 6)
RNG = np.random.default_rng(0)
CENTRES = 2 * RNG.normal(size=(len(COUNTS), DIM))
Y = np.repeat(np.arange(len(COUNTS)), COUNTS)
Z, QUERIES = ((CENTRES[Y] + RNG.normal(size=(len(Y), DIM))).astype("f4") for _ in range(2))
MEANS = np.array([Z[label == Y].mean(axis=0) for label in range(len(COUNTS))])


def build(kind, spec=None, **values):
    context = Context(spec or vector_spec(DIM), 0, torch.device("cpu"))
    return kind(kind.settings_type(**values), context)


def taught(learner, sizes=(2, 3, 1)):
    train = Labelled(torch.from_numpy(Z), torch.from_numpy(Y))
    list(teach(learner, train, sizes, torch.Generator().manual_seed(0)))
    return learner.scores(torch.from_numpy(QUERIES)).numpy()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "centred-cosine"])
def test_nearest_mean(metric):
    centre = MEANS.mean(axis=0) * (metric == "centred-cosine")
    distances = cdist(QUERIES - centre, MEANS - centre, metric.removeprefix("centred-"))
    expected = (metric != "euclidean") - distances
    assert taught(build(NearestMean, metric=metric)) == pytest.approx(expected, abs=1e-5)


def lda_scores(covariance, shrinkage):
    weights = np.linalg.inv((1 - shrinkage) * covariance + shrinkage * np.eye(DIM)) @ MEANS.T
    return QUERIES @ weights - np.diag(MEANS @ weights) / 2


def test_streaming_lda_is_the_papers_loop():
    learner = build(StreamingLDA, shrinkage=0.01)
    stages = [np.random.default_rng(1).permutation(np.flatnonzero(s)) for s in (Y < 4, Y >= 4)]
    for rows in stages:
        learner.learn(torch.from_numpy(Z[rows]), torch.from_numpy(Y[rows]))
    means, counts, covariance = np.zeros((6, DIM)), np.zeros(6), np.ones((DIM, DIM))
    for t, row in enumerate(np.concatenate(stages)):
        gap = Z[row] - means[Y[row]]
        covariance = (t * covariance + t * np.outer(gap, gap) / (t + 1)) / (t + 1)
        counts[Y[row]] += 1
        means[Y[row]] += gap / counts[Y[row]]
    scores = learner.scores(torch.from_numpy(QUERIES)).numpy()
    assert scores == pytest.approx(lda_scores(covariance, 0.01), abs=1e-3)


def test_exact_lda_has_the_pooled_covariance():
    scores = taught(build(StreamingLDA, shrinkage=0.01, covariance="exact"))
    assert scores == pytest.approx(lda_scores(np.cov((Z - MEANS[Y]).T, bias=True), 0.01), abs=1e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    width=st.sampled_from([0, 4, 15, 60]),  # primal throughout, dual at first, dual throughout
    sizes=st.sampled_from([(6,), (1, 1, 1, 1, 1, 1), (2, 3, 1)]),
    balanced=st.booleans(),
)
def test_ridge_and_ranpac_equal_the_joint_solution(width, sizes, balanced):
    values = {"ridge": 0.5, "balanced": balanced}
    learner = build(RanPAC, width=width, **values) if width else build(Ridge, **values)
    h, queries = (
        np.maximum(z @ learner.projection.numpy(), 0) if width else z for z in (Z, QUERIES)
    )
    first, class_size = sizes[0] > Y, np.array(COUNTS)[Y]
    joint = ScikitRidge(0.5 * (h[first] ** 2).sum(axis=1).mean(), fit_intercept=False)
    joint.fit(h, np.eye(6)[Y], class_size[first].mean() / class_size if balanced else None)
    with patch("everken.research.incremental.regression._BLOCK", 5):
        assert taught(learner, sizes) == pytest.approx(joint.predict(queries), abs=1e-4)


def test_fecam():
    z, queries = (np.sign(v) * np.sqrt(np.abs(v.astype("f8"))) for v in (Z, QUERIES))
    off, expected = ~np.eye(DIM, dtype=bool), []
    for label in range(6):
        covariance, mean = np.cov(z[label == Y].T), z[label == Y].mean(axis=0)
        covariance += np.where(off, 0.5 * covariance[off].mean(), 2 * np.diag(covariance).mean())
        deviations = np.sqrt(np.diag(covariance))
        precision = np.linalg.inv(covariance / np.outer(deviations, deviations))
        unit = mean / np.linalg.norm(mean)
        expected.append([mahalanobis(q / np.linalg.norm(q), unit, precision) ** 2 for q in queries])
    scores = taught(build(FeCAM, diagonal_shrinkage=2, off_diagonal_shrinkage=0.5))
    assert pytest.approx(np.array(expected), abs=1e-4) == -scores.T


def test_fine_tuning_follows_autograds_gradient():
    learner = build(FineTuning, steps=5, batch=4, weight_decay=0.1)
    z, y = torch.from_numpy(Z), torch.from_numpy(Y)
    draws = torch.multinomial(
        1 / y.bincount()[y], 20, True, generator=learner.context.rng("batches")
    )
    weights = torch.zeros(DIM, 6, requires_grad=True)
    velocity = 0
    for step, rows in enumerate(draws.split(4)):
        logits = z[rows] / z.norm(dim=1).mean() @ weights
        loss = torch.nn.functional.cross_entropy(logits, y[rows]) + 0.05 * weights.square().sum()
        velocity = 0.9 * velocity + torch.autograd.grad(loss, weights)[0]
        weights = weights - np.cos(np.pi * step / 10) ** 2 * velocity
    learner.learn(z, y)
    assert learner.weights.numpy() == pytest.approx(weights.detach().numpy(), abs=1e-5)


def test_replay_keeps_what_fine_tuning_forgets():
    def accuracy(learner):
        return (taught(learner, (2, 2, 2)).argmax(axis=1) == Y).mean()

    replay = build(Replay, memory=3)
    assert accuracy(replay) >= 0.95 and accuracy(build(FineTuning)) < 0.9
    assert torch.cat(replay.kept_y).bincount().tolist() == [3, 3, 3, 3, 2, 3]


@pytest.mark.parametrize("head", sorted(set(head_names()) - {"experts"}))
def test_a_head_scores_as_the_classifier_does(head):
    model = Classifier(head=head)
    model.learn(Z, [str(label) for label in Y])
    expected = model._model.fitted().scorer(QUERIES.astype("f8")).scores
    assert taught(build(find_method(head))) == pytest.approx(expected, rel=1e-6)


def test_the_usual_order_of_cifar_100():
    assert class_order(100, 1993)[:10] == [68, 56, 78, 8, 23, 84, 90, 65, 74, 76]


def test_stage_sizes():
    assert stage_sizes(100, 8, base_classes=60) == [60] + [5] * 8
    assert stage_sizes(11, 3) == [4, 4, 3]


def test_the_figures_of_a_worked_example():
    right = [[9], [6, 10, 10], [7, 8, 6, 5]]
    counts = [torch.tensor([row, [10] * len(row)]) for row in right]
    figures = summarise(counts, [1, 2, 1])
    assert figures.pop("curve") == pytest.approx([0.9, 26 / 30, 0.65])
    assert figures == pytest.approx(
        {
            "accuracy": 0.65,
            "mean": (0.9 + 26 / 30 + 0.65) / 3,
            "forgetting": ((0.9 - 0.7) + (1.0 - 0.7)) / 2,
            "first_stage": 0.7,
            "later_stages": 19 / 30,
        }
    )
