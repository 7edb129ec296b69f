"""Fewer examples than features: the pooled head works in their span, and answers the same."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everken import Classifier
from everken.encoders import vector_spec
from everken.heads.base import find_head
from everken.inference.fitted import FittedModel
from everken.maths.moments import Statistics, moments_of
from everken.maths.scatter import FactoredScatter
from everken.maths.statistics import scatter_of

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


@given(
    st.integers(0, 2**32),
    st.lists(st.integers(1, 7), min_size=2, max_size=5),
    st.sampled_from([1.0, 30.0, 1e6]),
    st.booleans(),
)
def test_the_span_gives_the_dense_matrixs_answers(seed, counts, outlier, named):
    rng, classes = np.random.default_rng(seed), len(counts)
    y, centres = np.repeat(np.arange(classes), counts), rng.normal(size=(classes, 36))
    z, queries = centres[y] + rng.normal(size=(len(y), 36)), centres + rng.normal(size=36)
    z[0] *= 1 if named else outlier
    names = centres / 6 + rng.normal(size=centres.shape) / 9 if named else None
    answers = []
    for factored in (False, True):
        statistics = Statistics(moments_of(z, y, classes), scatter_of(z, y, factored), names)
        labels, head = list("abcde"[:classes]), find_head("pooled")
        fitted = FittedModel(labels, statistics, (z, y), head, vector_spec(36))
        answers.append(np.column_stack([p for p in fitted.judge(queries) if p is not None]))
    np.testing.assert_allclose(*answers, atol=1e-6)


def test_a_wide_model_needs_no_square_matrix(tmp_path):
    z, labels = np.random.default_rng(0).normal(size=(30, 4096)), np.arange(30) % 5
    tracemalloc.start()
    model = Classifier(tmp_path / "m.ken")
    model.learn(z, labels)
    assert [p.label for p in model.predict(z[:5])] == list("01234")
    model.learn(z[0] * 1e6, "0")
    assert model.audit().suspects[0].reason == "scale" and model.check().examples == 31
    assert model.predict(z[1])[0].label == "1"
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 4096**2 / 4 and model.path.stat().st_size < 2e6


def test_the_scatter_is_stored_only_from_as_many_examples_as_features(clusters):
    (z, labels), model = clusters(4, 4), Classifier()

    def is_stored():
        model.check()
        with model._model.reading() as tables:
            stored = tables.scatter(16).matrix is not None
        assert stored != isinstance(model._model.fitted().statistics.scatter, FactoredScatter)
        return stored

    model.learn(z[1:], labels[1:])
    assert not is_stored()
    model.learn(z[:1], labels[:1])
    assert is_stored()
    model.undo()
    assert not is_stored()
