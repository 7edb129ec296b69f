"""Examples of "none of these", and a model kept as arrays."""

import numpy as np
import pytest
import safetensors.numpy

from everken import UNKNOWN, Classifier, EverkenError, Text
from everken.heads import regression
from everken.inference import fitted as fitting
from everken.inference.fitted import FittedModel

HEADS = ["pooled", "gemcl", "gemcl-map", "prototype"]
pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


def look_alikes(z, count, seed):
    """Near the classes, and all off in the same one direction."""
    rng = np.random.default_rng(seed)
    return (
        z[rng.integers(len(z), size=count)]
        + np.eye(z.shape[1])[0] * 4
        + rng.normal(0, 0.3, (count, z.shape[1]))
    )


def judged(model, queries):
    return np.column_stack(model._model.fitted().judge(queries))


@pytest.mark.parametrize("head", HEADS)
def test_strangers_are_never_predicted_and_teach_rejection(clusters, head):
    model, (z, labels) = Classifier(head=head), clusters(4, 40, dim=24)
    good, truth = clusters(4, 60, dim=24, seed=1)
    model.learn(z, labels)
    bad = look_alikes(good, 200, 1)
    missed = np.mean([not p.unknown for p in model.predict(bad)])
    model.learn(look_alikes(clusters(4, 40, dim=24, seed=2)[0], 80, 0), UNKNOWN)
    answers = model.predict(bad, top=9)
    assert {c.label for p in answers for c in p.top} == set(labels)
    assert np.mean([not p.unknown for p in answers]) < missed / 2
    assert model.evaluate(good, truth).rejected < 0.08


@pytest.mark.parametrize(("shots", "scale"), [(3, 1), (12, 1), (12, 1e9)])
def test_strangers_stay_out_of_the_statistics(clusters, shots, scale):
    plain, both, (z, labels) = Classifier(), Classifier(), clusters(3, shots)
    strangers = scale * np.random.default_rng(0).normal(size=(30, 16))
    plain.learn(z, labels)
    both.learn(strangers, UNKNOWN)
    with pytest.raises(EverkenError, match="no classes yet"):
        both.predict(z)
    both.learn(z, labels)
    one, other = (model._model.fitted().arrays() for model in (plain, both))
    for name in one:
        if name.startswith(("moments", "statistics", "scatter")):
            np.testing.assert_allclose(one[name], other[name], atol=1e-9)
    both.forget(label=UNKNOWN)
    np.testing.assert_allclose(judged(both, z), judged(plain, z), atol=1e-9)


def test_the_order_of_strangers_and_examples_does_not_matter(clusters):
    z, labels = clusters(3, 20)
    z, labels = np.vstack([z, look_alikes(z, 20, 0)]), np.append(labels, [UNKNOWN] * 20)
    models = Classifier(), Classifier()
    for seed, model in enumerate(models):
        for some in np.split(np.random.default_rng(seed).permutation(80), 4):
            model.learn(z[some], labels[some])
            model.predict(z[0])
    np.testing.assert_allclose(*(judged(model, z + 0.5) for model in models), atol=1e-9)


def test_strangers_are_the_bad_parts_of_one_good_class(clusters):
    model, z = Classifier(), clusters(1, 400, dim=64)[0]
    model.learn(z[:100], "good")
    bad = look_alikes(z[300:], 100, 1)
    missed = np.mean([not p.unknown for p in model.predict(bad)])
    model.learn(look_alikes(z[100:200], 60, 0), UNKNOWN)
    assert np.mean([not p.unknown for p in model.predict(bad)]) < missed / 2
    assert np.mean([p.unknown for p in model.predict(z[200:300])]) < 0.1


def test_a_class_that_is_a_mixed_bag_does_not_weaken_rejection(clusters):
    z, labels = clusters(60, 7, dim=48, apart=0.9)
    model, known, bagged = Classifier(), slice(140), slice(140, 280, 3)
    model.learn(z[known], labels[known])
    before = np.mean([p.unknown for p in model.predict(z[280:])])
    model.learn(z[bagged], "other")
    assert before > 0.5
    assert np.mean([p.unknown for p in model.predict(z[280:])]) > before - 0.1


def test_the_audit_and_explanations_know_strangers(clusters):
    model, (z, labels) = Classifier(), clusters(3, 12, apart=2)
    strangers = np.random.default_rng(0).normal(0, 2, (12, 16))
    model.learn(z, labels)
    model.learn(np.vstack([strangers, z[0] + 1e-3]), UNKNOWN)
    found = model.audit()
    assert (found.suspects, found.hard, found.confused, found.needs_more) == ([], [], [], [])
    assert [one.label for one in found.classes] == sorted(set(labels))
    assert [one.action.arguments["label"] for one in found.duplicates] == [UNKNOWN]
    assert model.predict(strangers[0] + 0.01, explain=1)[0].nearest[0].label == UNKNOWN


def test_held_out_answers_tell_how_new_examples_fare(clusters):
    model, shape = Classifier(), {"dim": 32, "apart": 0.5}
    model.learn(*clusters(10, 60, **shape))
    model.learn(np.random.default_rng(0).normal(0, 2, (100, 32)), UNKNOWN)
    answers = model._model.fitted().calibration.answers()
    assert (len(answers.right), answers.stranger.sum()) == (700, 100)
    accuracy = model.evaluate(*clusters(10, 200, **shape, seed=1)).accuracy
    for column in (answers.right, answers.probability):
        assert column[~answers.stranger].mean() == pytest.approx(accuracy, abs=0.05)
    assert not answers.right[answers.stranger].any()
    assert np.mean(answers.familiarity[answers.stranger] < 0.05) > 0.9


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("shots", [3, 12])
def test_arrays_give_the_same_answers_without_the_examples(clusters, head, shots):
    model, (z, labels) = Classifier(head=head), clusters(5, shots)
    model.learn(z, labels)
    model.learn(strangers := look_alikes(z, 9, 0), UNKNOWN)
    fitted = model._model.fitted()
    arrays = safetensors.numpy.load(safetensors.numpy.save(fitted.arrays()))
    restored = FittedModel.from_arrays(fitted.labels, arrays, fitted.head, fitted.spec)
    np.testing.assert_array_equal(restored.judge(z + 1)[0], fitted.judge(z + 1)[0])
    np.testing.assert_array_equal(restored.judge(z + 1)[1], fitted.judge(z + 1)[1])
    np.testing.assert_array_equal(restored.calibration.answers(), fitted.calibration.answers())
    values = np.concatenate([array.ravel() for array in arrays.values()]).astype(np.float32)
    assert np.isin(np.vstack([z, strangers]).astype(np.float32), values).mean() < 0.05
    if (core := arrays.get("scatter.core")) is not None:  # or its factor would be the examples
        assert not np.triu(core, 1).any()


def test_a_kept_fit_is_used_until_the_model_or_the_head_changes(clusters, tmp_path, monkeypatch):
    model, (z, labels) = Classifier(path := tmp_path / "m.ken"), clusters(3, 12)
    model.learn(z, labels)
    model.learn(look_alikes(z, 9, 0), UNKNOWN)
    expected = judged(model, z + 1)
    model._model.keep_fit()
    fits, solve = [], regression.ridge_weights
    monkeypatch.setattr(regression, "ridge_weights", lambda *a: fits.append(1) or solve(*a))
    np.testing.assert_array_equal(judged(Classifier(path), z + 1), expected)
    assert not fits
    monkeypatch.setattr(fitting, "_FIT_VERSION", 0)
    np.testing.assert_array_equal(judged(Classifier(path), z + 1), expected)
    assert fits


def test_a_tuned_model_is_calibrated_on_what_its_encoder_has_not_seen(tune):
    model = Classifier(encoder="words")
    model.learn([Text(f"{kind} word{n} {kind}", kind) for kind in ("a", "b") for n in range(30)])
    tune(model, shaped_by=model.examples()[::2])
    assert len(model._model.fitted().calibration.answers().right) == 30
