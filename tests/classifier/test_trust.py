import shlex

import numpy as np
import pytest

from everken import Classifier, EverkenError


@pytest.mark.parametrize("head", ["pooled", "gemcl", "gemcl-map", "prototype"])
def test_probabilities_rejections_and_sets_mean_what_they_say(clusters, head):
    model = Classifier(head=head)
    model.learn(*clusters(20, 40, dim=32, apart=0.5))
    z, labels = clusters(20, 150, dim=32, apart=0.5, seed=1)
    result = model.evaluate(z, labels)
    assert 0.5 < result.accuracy < 0.9
    assert result.calibration_error < 0.05
    assert 0.01 < result.rejected < 0.07
    assert 0.12 < model.evaluate(z, labels, reject_rate=0.2).rejected < 0.22
    sets = [p.prediction_set for p in model.predict(z, coverage=0.9)]
    assert 0.88 < np.mean([label in s for label, s in zip(labels, sets, strict=True)]) < 0.95
    strangers = np.random.default_rng(2).normal(0, 3, (50, 32))
    assert np.mean([p.unknown for p in model.predict(strangers)]) > 0.95


def test_a_single_class_knows_strangers(clusters):
    model = Classifier()
    model.learn(*clusters(1, 15, dim=64))
    z, _ = clusters(1, 200, dim=64, seed=1)
    assert np.mean([p.unknown for p in model.predict(z)]) < 0.2
    assert all(p.unknown and p.probability == 1 for p in model.predict(z + 2))


def test_too_few_examples_are_admitted_not_guessed(clusters):
    model = Classifier()
    model.learn(*clusters(30, 1))
    prediction = model.predict(np.zeros(16))[0]
    assert (prediction.unknown, prediction.familiarity) == (None, None)
    with pytest.raises(EverkenError, match="too few examples"):
        model.predict(np.zeros(16), coverage=0.9)


def test_near_duplicates_do_not_flatter_calibration(clusters):
    z, labels = clusters(20, 8, dim=32, apart=0.5)
    bursts = np.repeat(z, 5, axis=0) + np.random.default_rng(1).normal(0, 0.05, (800, 32))
    model = Classifier()
    model.learn(bursts, np.repeat(labels, 5))
    result = model.evaluate(*clusters(20, 100, dim=32, apart=0.5, seed=1))
    stated = sum(bin.confidence * bin.count for bin in result.reliability) / result.count
    assert stated < result.accuracy + 0.03
    assert result.rejected < 0.1


def test_explanations_are_the_nearest_examples(clusters):
    z, labels = clusters(4, 10)
    model = Classifier()
    model.learn(z, labels)
    nearest = model.predict(z[7] + 0.01, explain=3)[0].nearest
    expected = np.argsort(np.linalg.norm(z - z[7] - 0.01, axis=1))[:3]
    assert [n.source for n in nearest] == [f"input[{row}]" for row in expected]


def test_evaluation_counts_and_keeps_strangers_apart():
    model = Classifier(head="prototype")
    model.learn([[0.0], [10.0]], ["a", "b"])
    result = model.evaluate([[1.0], [2.0], [9.0], [8.0], [5.5]], ["a", "a", "a", "b", "new"])
    assert (result.count, result.accuracy) == (4, 0.75)
    assert result.balanced_accuracy == pytest.approx((2 / 3 + 1) / 2)
    assert [(c.label, c.predicted, c.count) for c in result.confusions] == [("a", "b", 1)]
    assert [m.source for m in result.mistakes] == ["input[2]"]
    assert (result.strangers.count, result.strangers.labels) == (1, ["new"])


def test_audit_finds_each_fault_and_its_commands_fix_them(clusters, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    z, numbered = clusters(4, 24, dim=32, apart=2, seed=1)
    names = {"c0": "-rf $(touch x); 'a'", "c1": "--b", "c2": "c", "c3": "d"}
    labels = [names[label] for label in numbered]
    labels[0], labels[84:] = "c", ["d twin"] * 12
    model = Classifier("my shop.ken")
    model.learn(z, labels)
    model.learn(z[25] + 1e-3, "--b")
    model.learn(np.full(32, 9.0), "lonely")
    found = model.audit()
    assert (found.suspects[0].source, found.suspects[0].suggested) == ("input[0]", names["c0"])
    assert [(d.first.label, d.second.label) for d in found.duplicates] == [("--b", "--b")]
    assert (found.confused[0].first, found.confused[0].second) == ("d", "d twin")
    assert found.needs_more[0].label == "lonely"
    for finding in (found.suspects[0], found.duplicates[0], found.confused[0]):
        assert run(*shlex.split(finding.fix)[1:]).code == 0
    assert model.classes == dict.fromkeys(names.values(), 24) | {"lonely": 1}
    assert model.audit().suspects == []


def test_audit_of_one_example_finds_only_the_need_for_more():
    model = Classifier()
    model.learn([1.0, 2.0], "only")
    found = model.audit()
    assert (found.suspects, found.duplicates, found.confused) == ([], [], [])
    assert [(n.label, n.count, n.recall) for n in found.needs_more] == [("only", 1, None)]


def with_wrong_labels(labels, rng):
    names, y = np.unique(labels, return_inverse=True)
    wrong = rng.choice(len(y), round(len(y) / 10), replace=False)
    y[wrong] = (y[wrong] + rng.integers(1, len(names), len(wrong))) % len(names)
    return names[y]


def test_one_wrong_label_in_each_class_leaves_the_probabilities(clusters):
    z, labels = clusters(3, 10, dim=64, apart=2)
    labels[::10] = np.roll(labels[::10], 1)
    model = Classifier()
    model.learn(z, labels)
    result = model.evaluate(*clusters(3, 30, dim=64, apart=2, seed=1))
    assert result.accuracy == 1 and result.calibration_error < 0.05


@pytest.mark.parametrize(
    ("classes", "shots", "dim", "apart"),
    [(3, 5, 64, 2), (12, 10, 64, 2), (5, 15, 64, 0.5), (100, 5, 64, 0.8), (5, 40, 4, 2)],
)
def test_a_tenth_of_the_labels_may_be_wrong(clusters, classes, shots, dim, apart):
    errors, queries = [], clusters(classes, 600 // classes, dim=dim, apart=apart, seed=99)
    for seed in range(5):
        z, labels = clusters(classes, shots, dim=dim, apart=apart, seed=seed)
        model = Classifier()
        model.learn(z, with_wrong_labels(labels, np.random.default_rng(seed)))
        errors.append(model.evaluate(*queries).calibration_error)
    assert np.mean(errors) < 0.08


def test_a_large_model_keeps_its_probabilities_and_small_sets_despite_wrong_labels(clusters):
    z, labels = clusters(20, 300, dim=32)
    model = Classifier()
    model.learn(z, with_wrong_labels(labels, np.random.default_rng(0)))
    queries, truth = clusters(20, 30, dim=32, seed=1)
    assert model.evaluate(queries, truth).calibration_error < 0.03
    assert np.mean([len(p.prediction_set) for p in model.predict(queries, coverage=0.95)]) < 1.2


@pytest.mark.parametrize("dim", [2, 4, 8])
def test_with_few_features_neighbours_are_neither_duplicates_nor_wrong(clusters, dim):
    model, shape = Classifier(), {"dim": dim, "apart": 1.5 / dim**0.5}
    model.learn(*clusters(3, 60, **shape))
    result = model.evaluate(*clusters(3, 500, **shape, seed=1))
    assert result.accuracy < 0.95 and result.calibration_error < 0.06
