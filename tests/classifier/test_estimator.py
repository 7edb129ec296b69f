from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from everken import Classifier
from everken.estimator import ContinualClassifier, PhotoEncoder


@pytest.mark.parametrize("head", ["pooled", "gemcl"])
def test_it_passes_scikit_learns_checks(head):
    results = check_estimator(ContinualClassifier(head), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@given(st.integers(0, 1000), st.integers(1, 40), st.sampled_from(["pooled", "gemcl"]))
def test_any_stream_equals_one_fit(clusters, seed, step, head):
    z, labels = clusters(12, 5)
    order, streamed = np.random.default_rng(seed).permutation(60), ContinualClassifier(head)
    for first in range(0, 60, step):
        rows = order[first : first + step]
        streamed.partial_fit(z[rows], labels[rows]).predict(z[:1])
    whole = ContinualClassifier(head).fit(z, labels)
    assert streamed.classes_.tolist() == sorted(set(labels))
    np.testing.assert_allclose(streamed.predict_proba(z), whole.predict_proba(z), atol=1e-6)


def test_small_lessons_update_without_a_refit_and_agree_with_one(clusters, monkeypatch):
    z, labels = clusters(60, 6)
    model = ContinualClassifier().fit(z[:340], labels[:340])
    model.predict(z[:1])
    with monkeypatch.context() as patch:
        patch.setattr(np.linalg, "inv", None)
        for first in range(340, 360, 4):
            model.partial_fit(z[first : first + 4], labels[first : first + 4]).predict(z[:1])
    stored = Classifier()
    stored.learn(z, labels)
    assert model.predict(z + 1).tolist() == [p.label for p in stored.predict(z + 1)]
    whole = ContinualClassifier().fit(z, labels)
    np.testing.assert_allclose(model.predict_proba(z), whole.predict_proba(z), atol=1e-8)


def test_a_copy_goes_on_learning_as_the_original_does(clusters):
    z, labels = clusters(12, 5)
    model = ContinualClassifier().fit(z[:50], labels[:50])
    model.predict(z)
    copy = deepcopy(model)
    first, second = (one.partial_fit(z[50:], labels[50:]).predict_proba(z) for one in (model, copy))
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_a_pipeline_takes_photos(tiny_encoder, photos):
    paths = sorted(photos.glob("*/*"))
    pipeline = make_pipeline(PhotoEncoder(str(tiny_encoder)), ContinualClassifier())
    assert cross_val_score(pipeline, paths, [p.parent.name for p in paths], cv=2).min() == 1


@pytest.mark.parametrize(("head", "encoder"), [("pooled", None), ("gemcl", "handwriting")])
def test_its_probabilities_are_the_classifiers(clusters, head, encoder):
    z, labels = clusters(12, 100, dim=128, apart=0.2)
    stored = Classifier(head=head, encoder=encoder)
    stored.learn(z, labels)
    expected = [{c.label: c.probability for c in p.top} for p in stored.predict(z[:9] / 2, top=12)]
    model = ContinualClassifier(head, encoder).fit(z[600:], labels[600:])
    found = model.partial_fit(z[:600], labels[:600]).predict_proba(z[:9] / 2)
    np.testing.assert_allclose(
        found, [[row[c] for c in model.classes_] for row in expected], atol=1e-7
    )


def test_declared_classes_have_their_columns_at_once():
    model = ContinualClassifier().partial_fit([[0, 1], [1, 0]], [2, 0], classes=[0, 1, 2])
    probabilities = model.predict_proba([[0, 1]])[0]
    assert model.classes_.tolist() == [0, 1, 2]
    assert probabilities[1] == 0 and probabilities.argmax() == 2


def test_the_photo_encoder_takes_a_tables_one_column(toys, photos):
    class Table(dict):
        columns = ("path",)

    paths = sorted(map(str, photos.glob("red/*")))
    encoder = PhotoEncoder("colours").set_output(transform="default")
    np.testing.assert_array_equal(encoder.transform(Table(path=paths)), encoder.transform(paths))
    assert len(encoder.get_feature_names_out()) == 3


def test_weights_count_as_repeats_and_only_their_ratios_matter_below_one(clusters):
    z, labels = clusters(4, 30)
    weights = np.random.default_rng(0).integers(0, 4, len(z))

    def fitted(*arguments):
        return ContinualClassifier().fit(*arguments).predict_proba(z)

    repeated = fitted(z.repeat(weights, axis=0), labels.repeat(weights))
    np.testing.assert_allclose(fitted(z, labels, weights), repeated)
    np.testing.assert_allclose(fitted(z, labels, np.full(120, 1 / 120)), fitted(z, labels))
    with pytest.raises(ValueError, match="scale it down"):
        fitted(z, labels, np.full(120, 1e9))


def test_an_estimator_that_version_0_1_pickled_answers_and_learns(clusters):
    z, labels = clusters(3, 10)
    model = ContinualClassifier().fit(z, labels)
    expected, running = model.predict_proba(z), model._running
    moments, scatter = running._statistics
    state = {key: vars(running)[key] for key in ("head", "spec", "labels", "_sample")}
    room = type(moments)(*(np.concatenate([part[:], 0 * part[:]]) for part in moments))
    model._running = object.__new__(type(running))
    model._running.__setstate__(state | {"_room": room, "_scatter": scatter, "_fitted": None})
    np.testing.assert_allclose(model.predict_proba(z), expected)
    assert model.partial_fit(z[:1] + 9, ["new"]).predict(z[:1] + 9) == ["new"]
