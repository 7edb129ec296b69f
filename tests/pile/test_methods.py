import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power

from everken import UNKNOWN, Classifier
from everken.errors import EverkenError
from everken.maths.arrays import unit_rows
from everken.pile import sample as piles
from everken.pile import sort as sorting
from everken.pile.geometry import Directions
from everken.pile.spreading import random_walk, spread


def taught(z, labels, **options):
    model = Classifier(**options)
    model.learn(z, list(labels))
    return model


def test_directions_whiten_by_the_shrunken_scatter(clusters):
    z, labels = clusters(3, 4, dim=6)
    residuals = np.vstack([z[labels == c] - z[labels == c].mean(axis=0) for c in set(labels)])
    scatter = residuals.T @ residuals
    whitening = fractional_matrix_power(scatter + 1.5 * np.trace(scatter) / 9 * np.eye(6), -0.5)
    expected = unit_rows((z - z.mean(axis=0)) @ whitening)
    np.testing.assert_allclose(Directions(z, z, labels)(z), expected, atol=1e-5)


def test_spreading_solves_its_linear_system():
    rng = np.random.default_rng(0)
    walk, own = random_walk(unit_rows(rng.normal(size=(30, 5)))), rng.random((30, 3))
    np.testing.assert_allclose(walk.sum(axis=1), 1, rtol=1e-5)
    exact = np.linalg.solve(np.eye(30) - 0.8 * walk.toarray(), own)
    np.testing.assert_allclose(spread(0.8 * walk, own, steps=100), exact, rtol=1e-5)


def test_the_first_suggestions_find_every_class_and_stand_for_its_items(clusters):
    z, labels = clusters(8, 20, apart=3)
    suggestions = Classifier().suggest(z, count=8)
    assert {labels[one.index] for one in suggestions} == set(labels)
    for one in suggestions:
        assert (one.label, one.stands_for) == (None, 20)
        assert set(labels[one.similar]) == {labels[one.index]}


def test_untaught_classes_are_suggested_first(clusters):
    z, labels = clusters(8, 20, apart=3)
    suggestions = taught(z[:120:10], labels[:120:10]).suggest(z, count=2)
    assert {labels[one.index] for one in suggestions} == {"c6", "c7"}
    assert all(one.label in set(labels[:120]) for one in suggestions)


def test_a_well_taught_model_asks_about_its_borders(clusters):
    model, (z, _) = taught(*clusters(4, 10, apart=0.6)), clusters(4, 100, apart=0.6, seed=1)
    usual = np.quantile([one.probability for one in model.predict(z)], 0.3)
    assert np.median([one.probability for one in model.suggest(z, count=10)]) < usual


def test_no_content_is_suggested_twice_or_once_taught(clusters):
    z, labels = clusters(2, 4)
    model, pile = taught(z[::2], labels[::2]), np.vstack([z, z])
    assert sorted(one.index for one in model.suggest(pile, count=50)) == [1, 3, 5, 7]
    assert model.suggest(z[::2]) == []
    assert [item.label for item in model.sort(z[::2]).items] == list(labels[::2])


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_results_depend_on_no_order_and_leave_the_model_alone(clusters, seed):
    rng, (z, labels) = np.random.default_rng(seed), clusters(5, 12, seed=seed)

    def results(pile, examples):
        model = taught(z[examples], labels[examples])
        before = model.classes, model.predict(z), model.history()
        suggested = [(one.id, one.stands_for) for one in model.suggest(z[pile], count=6)]
        verdicts = {item.id: (item.label, item.group) for item in model.sort(z[pile]).items}
        assert (model.classes, model.predict(z), model.history()) == before
        return suggested, verdicts

    pile, examples = np.arange(60), np.arange(0, 48, 4)
    assert results(pile, examples) == results(rng.permutation(pile), rng.permutation(examples))


def test_sorting_beats_predicting_and_knows_how_well_it_did(clusters):
    z, labels = clusters(10, 50, dim=32, apart=0.7)
    model = taught(*clusters(10, 3, dim=32, apart=0.7, seed=1))
    result = model.sort(z)
    right = np.array([item.label for item in result.items]) == labels
    filed = np.array([item.group is None for item in result.items])
    assert right.mean() > np.mean([one.label for one in model.predict(z)] == labels)
    assert right[filed].mean() > right[~filed].mean() + 0.15
    assert not model.sort(z, min_probability=0).unsure
    assert result.estimated_filed_accuracy == pytest.approx(right[filed].mean(), abs=0.12)


@pytest.mark.parametrize("shots", [0, 1, 5])
def test_each_untaught_class_gets_one_group(clusters, shots):
    z, labels = clusters(8, 25, dim=32, apart=2)
    model = taught(*clusters(6, shots, dim=32, apart=2, seed=1)) if shots else Classifier()
    groups = model.sort(z).new_groups
    large = [items for items in groups.values() if len(items) >= 23]
    found = [set(labels[[item.index for item in items]]) for items in large]
    assert sorted(map(list, found)) == [[f"c{n}"] for n in range(6 if shots else 0, 8)]
    assert list(groups) == [f"new-{n + 1}" for n in range(len(groups))]
    assert sum(map(len, groups.values())) - sum(map(len, large)) <= 0.05 * len(z)


def test_a_pile_larger_than_the_sample_is_covered_and_sorted_whole(clusters, monkeypatch):
    for module in (piles, sorting):
        monkeypatch.setattr(module, "SAMPLE_ITEMS", 256)
    z, labels = clusters(5, 200, apart=3)
    assert [one.stands_for for one in Classifier().suggest(z, count=5)] == [200] * 5
    result = taught(*clusters(4, 10, apart=3, seed=1)).sort(z)
    assert [item.label for item in result.items[:800]] == list(labels[:800])
    assert [item.index for item in result.new_groups["new-1"]] == list(range(800, 1000))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("head", ["pooled", "gemcl", "prototype"])
@pytest.mark.parametrize("classes", [0, 1, 3])
def test_degenerate_piles_get_an_answer(clusters, head, classes):
    model = taught(*clusters(classes, 4), head=head) if classes else Classifier()
    z, _ = clusters(2, 5, seed=1)
    for pile in (z[:1], z[:2], np.zeros((4, 16)), z * 1e14, z * 1e-30):
        assert 1 <= len(model.suggest(pile)) <= len(pile)
        items = model.sort(pile).items
        assert len(items) == len(pile)
        assert all(0 <= item.probability <= 1 if classes else item.group for item in items)


def test_senseless_settings_are_refused():
    with pytest.raises(EverkenError, match="from 1 to 2,000"):
        Classifier().suggest([[1.0, 2.0]], count=0)
    with pytest.raises(EverkenError, match="is a share"):
        Classifier().sort([[1.0, 2.0]], min_probability=70)


def test_the_range_holds_the_truth_with_and_without_items_of_no_class(clusters):
    z, labels = clusters(24, 30, dim=32, seed=1, apart=0.8)
    (model := Classifier()).learn(*clusters(16, 8, dim=32, apart=0.8))
    foreign = 2 * np.random.default_rng(2).normal(size=(200, 32)) + 2
    widths = []
    for pile, truth in [(z[:480], labels[:480]), (z, labels), (foreign, "")]:
        sorting = model.sort(pile)
        low, high = sorting.accuracy_range
        assert low <= np.mean(np.array([item.label for item in sorting.items]) == truth) <= high
        assert low <= sorting.estimated_accuracy <= high
        widths.append(high - low)
    assert widths[0] < widths[1] and high < 0.05 and sorting.classes == {}


def test_taught_strangers_are_no_class_to_file_others_under(clusters):
    z, labels = clusters(4, 20, apart=3.0)
    (model := Classifier()).learn(z, np.where(labels == "c3", UNKNOWN, labels))
    more, truth = clusters(4, 20, seed=1, apart=3.0)
    sorting = model.sort(np.vstack([more, z[-1:]]))
    assert [item.answer for item in sorting.items[60:]] == [None] * 21
    assert [item.label for item in sorting.items[:60]] == truth[:60].tolist()
    assert (sorting.items[-1].label, sorting.items[-1].taught) == (UNKNOWN, True)
