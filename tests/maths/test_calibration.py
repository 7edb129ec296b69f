import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from everken.maths.calibration import (
    Familiarity,
    conformal_floor,
    inverse_temperature_of,
    near_duplicate_groups,
    rival_gaps,
)
from everken.maths.metrics import auroc, calibration_error

RNG = np.random.default_rng(0)


def fit_inverse_temperature(scores, truth):
    return inverse_temperature_of(rival_gaps(scores, truth))


@pytest.mark.parametrize("inverse_temperature", [1e-3, 0.4, 50.0])
def test_inverse_temperature_is_recovered(inverse_temperature):
    logits = 3 * RNG.normal(size=(5000, 6))
    truth = np.array([RNG.choice(6, p=row) for row in softmax(logits, axis=1)])
    assert fit_inverse_temperature(logits / inverse_temperature, truth) == pytest.approx(
        inverse_temperature, rel=0.06
    )


def test_a_clean_record_gives_laplaces_rule_not_certainty():
    scores, truth = np.tile([1.0, 0.0], (18, 1)), np.zeros(18, int)
    assert softmax(fit_inverse_temperature(scores, truth) * scores[0])[0] == pytest.approx(19 / 20)


def test_familiarity_is_a_p_value_that_still_ranks_strangers():
    fits = [Familiarity.of(RNG.normal(size=1000)) for _ in range(60)]
    fresh = norm.ppf(np.linspace(0, 1, 2002)[1:-1])
    for ceiling in (0.05, 0.5):
        rates = np.array([np.mean(familiarity(fresh) < ceiling) for familiarity in fits])
        assert np.mean(rates <= ceiling) > 0.85
        assert rates.mean() > 0.7 * ceiling
    assert np.all(np.diff(fits[0](np.linspace(-12, 2, 50))) > 0)


def test_conformal_floor_is_the_finite_sample_quantile():
    held_out = np.arange(1, 20) / 20
    assert conformal_floor(held_out, 0.9) == 2 / 20
    assert conformal_floor(held_out, 0.99) == 0


def test_near_duplicates_chain():
    z = np.array([[0.0], [5.0], [1.2], [0.6], [5.1], [9.0]])
    assert near_duplicate_groups(z, limit=0.5).tolist() == [0, 1, 0, 0, 1, 5]


def test_metrics():
    high, low = RNG.integers(0, 9, 50), RNG.integers(0, 6, 70)
    assert auroc(high, low) == pytest.approx(roc_auc_score([1] * 50 + [0] * 70, [*high, *low]))
    said, right = np.array([0.95, 1.0, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(said, right) == pytest.approx((0.475 + 0.45) / 2)


def test_one_odd_example_among_few_does_not_decide_where_strangers_begin():
    usual = norm.ppf(np.linspace(0, 1, 21)[1:-1])
    assert Familiarity.of(np.append(usual, -100.0))(np.array([-4.0])) < 0.05


@pytest.mark.parametrize("count", [12, 30, 100])
def test_few_examples_reject_nearly_as_many_as_they_may(count):
    fits = [Familiarity.of(RNG.logistic(size=count)) for _ in range(200)]
    fresh = RNG.logistic(size=1000)
    assert 0.015 < np.mean([familiarity(fresh) < 0.05 for familiarity in fits]) < 0.06
