from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm

from everken.encoders.vectors import vector_spec
from everken.heads import pooled
from everken.heads.base import Hints, find_head
from everken.inference.calibrate import calibrate
from everken.inference.fitted import FittedModel
from everken.inference.held_out import without
from everken.maths.moments import statistics_of, take

CLASSES, DIM = 20, 48
RNG = np.random.default_rng(7)
CENTRES = RNG.normal(size=(CLASSES, DIM))
WEIGHTS = ("name_gap_weight", "common_gap_weight", "nameable_weight", "own_variance_weight")
FITTED = Hints(settings={"scale": 20.0, "variance": 0.7} | dict.fromkeys(WEIGHTS, 0.5))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


NAMES = unit(CENTRES + 1.2 * RNG.normal(size=CENTRES.shape))


def examples(counts, seed):
    y = np.repeat(np.arange(CLASSES), counts)
    return unit(CENTRES[y] + 1.6 * np.random.default_rng(seed).normal(size=(len(y), DIM))), y


QUERIES, TRUTH = examples(40, seed=1)


def statistics(counts, names=NAMES):
    return replace(statistics_of(*examples(counts, 2), CLASSES, scatter=True), names=names)


def accuracy(statistics, among=slice(None)):
    right = pooled.fit(statistics, Hints())(QUERIES).scores.argmax(axis=1) == TRUTH
    return right[among].mean()


def test_good_names_beat_either_source_and_bad_ones_do_no_harm():
    names_alone, examples_alone = accuracy(statistics(0)), accuracy(statistics(1, None))
    assert names_alone == np.mean((QUERIES @ NAMES.T).argmax(axis=1) == TRUTH)
    assert accuracy(statistics(1)) > max(names_alone, examples_alone) + 0.02
    codes = unit(1 + 0.01 * np.random.default_rng(3).normal(size=NAMES.shape))
    for useless in (np.roll(NAMES, 1, axis=0), codes):
        assert accuracy(statistics(1, useless)) > examples_alone - 0.02


@pytest.mark.parametrize("named", [CLASSES, 7])
def test_a_name_counts_as_so_many_examples_at_its_prior_mean(named):
    taught = statistics([1, 2, 3, 4] * 5, NAMES * (np.arange(CLASSES) < named)[:, None])
    count, mean, _ = taught.moments
    offsets, names = (rows[:named] - rows[:named].mean(axis=0) for rows in (mean, NAMES))
    correlation = np.corrcoef(offsets.ravel(), names.ravel())[0, 1]
    worth = 3 * (((named - 1) * correlation / 0.6 + 0.5) / (named - 0.5)) ** 1.5
    within = (taught.scatter.trace() + 4 * 0.5) / (30 + 4)  # the usual 0.5 counts as four examples
    between = mean[:named].var(axis=0, ddof=1).sum() - within * np.mean(1 / count)
    worth *= np.clip(within / between, 1 / 4, 4)
    prior = mean[:named].mean(axis=0) + names * offsets.std() / names.std()
    expected = mean.copy()
    for c in range(named):
        expected[c] = np.average([mean[c], prior[c]], axis=0, weights=[count[c], worth])

    hints = Hints(
        settings={"name_weight": 3.0, "agreement": 0.6, "name_share": 1.0, "variance": 0.5}
    )
    scorer, centred = pooled.fit(taught, hints), expected - expected.mean(axis=0)
    np.testing.assert_allclose(scorer.rows - scorer.middle + scorer.centre, expected)
    lengths = np.sum(centred @ scorer.precision * centred, axis=1)
    np.testing.assert_allclose(scorer.lengths - scorer.lift, lengths)


def test_with_one_example_a_class_the_gaps_from_the_names_give_the_covariance():
    one_shot, settings = statistics(1), {"name_share": 1.0, "variance": 0.5}
    scorer, mean = pooled.fit(one_shot, Hints(settings=settings)), one_shot.moments.mean
    offsets, names = mean - mean.mean(axis=0), NAMES - NAMES.mean(axis=0)
    gaps = offsets - names * offsets.std() / names.std()
    from_name = np.linalg.norm(offsets - scorer.rows) / np.linalg.norm(gaps)
    product = (0.3 * from_name * gaps.T @ gaps + 0.5 * np.eye(DIM)) @ scorer.precision
    np.testing.assert_allclose(product / product[0, 0], np.eye(DIM), atol=1e-9)


@pytest.mark.parametrize("names", [NAMES, None])
def test_own_variances_add_a_ratio_of_two_gaussian_likelihoods(names):
    z, y = examples(4, 2)
    plain, own = (
        pooled.fit(statistics(4, names), Hints(settings={"scale": 20.0, "own_variance_weight": w}))
        for w in (0, 0.3)
    )
    variances = np.array([z[y == c].var(axis=0, ddof=1) for c in range(CLASSES)])
    shared, mean = variances.mean(axis=0), z[y == 5].mean(axis=0)
    ours, theirs = (
        norm.logpdf(QUERIES, mean, np.sqrt(variance + 0.01 * shared.mean())).mean(axis=1)
        for variance in ((3 * variances[5] + 10 * shared) / 13, shared)
    )
    added = (own(QUERIES).scores - plain(QUERIES).scores)[:, 5]
    np.testing.assert_allclose(added, 20 * 0.3 * 2 * (ours - theirs), atol=1e-9)


def test_a_gap_along_the_names_is_stranger_than_one_across_them():
    taught = statistics(5)
    *_, axes = np.linalg.svd(NAMES - NAMES.mean(axis=0))
    queries = taught.moments.mean[0] + 0.1 * axes[[0, -1]]
    plain, heeded = (
        pooled.fit(taught, Hints(settings={"nameable_weight": weight}))(queries).typicality
        for weight in (0, 1)
    )
    assert heeded[0] < plain[0] - 0.5
    assert heeded[1] == pytest.approx(plain[1])


@pytest.mark.parametrize("taught", [1, 10, 19])
def test_classes_without_examples_hold_their_own(taught):
    partly = statistics(np.where(np.arange(CLASSES) < taught, 5, 0))
    assert accuracy(partly, taught <= TRUTH) > accuracy(statistics(0), taught <= TRUTH) - 0.15
    assert accuracy(partly) > accuracy(statistics(0)) - 0.02
    scores, typicality = pooled.fit(partly, Hints())(QUERIES)
    assert np.array_equal(np.isnan(typicality), scores.argmax(axis=1) >= taught)


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=CLASSES, max_size=CLASSES))
def test_any_mixture_of_classes_is_scored_alike_in_any_order(classes):
    counts, named = np.array(classes).T
    whole = statistics(counts, NAMES * ((named > 0) | (counts == 0))[:, None])
    order = np.random.default_rng(0).permutation(CLASSES)
    reordered = replace(whole, moments=take(whole.moments, order), names=whole.names[order])
    first, second = (pooled.fit(one, FITTED)(QUERIES[::50]) for one in (whole, reordered))
    assert np.isfinite(first.scores).all()
    np.testing.assert_allclose(first.scores[:, order], second.scores, atol=1e-7)
    np.testing.assert_allclose(first.typicality, second.typicality, atol=1e-7)


def test_holding_examples_out_equals_never_teaching_them():
    z, y = examples(3, 2)
    fresh = replace(statistics_of(z[7:], y[7:], CLASSES, scatter=True), names=NAMES)
    held_out = without(statistics(3), z[:7], y[:7])
    scores = (pooled.fit(one, FITTED)(QUERIES).scores for one in (held_out, fresh))
    np.testing.assert_allclose(*scores, atol=1e-7)


@pytest.mark.parametrize("counts", [0, 2, [0, 3] * 10])
def test_tensors_score_as_arrays_do(counts):
    torch = pytest.importorskip("torch")
    scorer = pooled.fit(statistics(counts), FITTED)
    for traced, plain in zip(scorer(torch.tensor(QUERIES)), scorer(QUERIES), strict=True):
        np.testing.assert_allclose(traced.numpy(), plain, atol=1e-8)


def test_a_fitted_head_gives_sets_with_nothing_held_out():
    calibration = calibrate(statistics(1), lambda s: pooled.fit(s, FITTED), *examples(1, 2))
    assert (calibration.inverse_temperature, calibration.familiarity) == (1, None)
    rng = np.random.default_rng(0)
    chances = -np.sort(-softmax(2 * rng.normal(size=(4000, 12)), axis=1))
    rank = (chances.cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1)
    assert np.mean(rank < calibration.set_sizes(chances, 0.9)) == pytest.approx(0.9, abs=0.02)


def test_a_tuned_model_finds_its_temperature_from_the_few_examples_it_can_hold_out():
    spec = replace(vector_spec(DIM), head_settings=FITTED.settings | {"scale": 60.0})
    unseen = [column[::3] for column in examples(5, 2)]

    def overconfidence(spec):
        fitted = FittedModel(range(CLASSES), statistics(5), unseen, find_head("pooled"), spec)
        chances = fitted.judge(QUERIES)[0]
        return chances.max(axis=1).mean() - np.mean(chances.argmax(axis=1) == TRUTH)

    assert abs(overconfidence(spec.tuned(b"weights"))) < overconfidence(spec) / 2
