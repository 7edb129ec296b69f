"""The promises of the manual. Equal models give equal answers, calibration included."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everken import Classifier, EverkenWarning
from everken.heads.base import head_names

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
RNG = np.random.default_rng(0)
POOL = (RNG.normal(size=(40, 5)) + 2 * RNG.normal(size=(4, 5))[np.arange(40) % 4]).astype("f4")
POOL[39] *= 1e6  # forgetting it must leave no rounding error behind
QUERIES = RNG.normal(size=(6, 5))

# The experts head needs an encoder of its own.
heads = st.sampled_from([name for name in head_names() if name != "experts"])
example = st.tuples(st.integers(0, 38), st.sampled_from(["a", "b", "007", "é"]))
lessons = st.lists(example, min_size=1, max_size=30, unique=True)


def teach(model, examples):
    return model.learn(POOL[[row for row, _ in examples]], [label for _, label in examples])


def taught(head, examples, path=None):
    model = Classifier(path, head=head)
    teach(model, examples)
    return model


def answers(model, queries=QUERIES):
    return [
        [-1 if p.familiarity is None else p.familiarity]
        + [c.probability for c in sorted(p.top, key=lambda c: c.label)]
        for p in model.predict(queries, top=9)
    ]


def assert_equal(one, other):
    assert one.classes == other.classes
    np.testing.assert_allclose(answers(one), answers(other), atol=1e-6)


@given(heads, lessons, st.data())
def test_any_order_and_chunking_gives_an_equal_model(head, examples, data):
    shuffled, step = data.draw(st.permutations(examples)), data.draw(st.integers(1, 7))
    model = Classifier(head=head)
    for first in range(0, len(shuffled), step):
        teach(model, shuffled[first : first + step])
    assert_equal(model, taught(head, examples))


@given(heads, lessons, lessons, st.booleans())
def test_forgetting_equals_never_having_learned(head, kept, extra, outlier):
    extra = [one for one in extra if one not in kept] + [(39, "a")] * outlier
    model = taught(head, extra + kept)
    for row, label in extra:
        assert model.forget(POOL[row], label=label) == {label: 1}
    assert_equal(model, taught(head, kept))


@given(heads, lessons)
def test_forgetting_a_class_equals_never_having_learned_it(head, kept):
    model = taught(head, [*kept, (0, "gone"), (1, "gone"), (39, "gone")])
    assert model.forget(label="gone") == {"gone": 3}
    assert_equal(model, taught(head, kept))


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_what_is_forgotten_leaves_the_files_bytes(seed, rounds):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(120, 96)).astype("f4")
    labels = [f"secret-{n:02}" for n in rng.integers(12, size=120)]
    with tempfile.TemporaryDirectory() as folder:
        model = Classifier(path := Path(folder) / "m.ken")
        model.learn(z, labels)
        assert z[0].tobytes() in path.read_bytes()
        for label in list(model.classes)[:rounds]:
            ids = [bytes.fromhex(example.id) for example in model.examples(label)]
            model.forget(label=label)
            traces = [row.tobytes()[:32] for row in z[np.array(labels) == label]]
            stored = path.read_bytes()
            assert not any(trace in stored for trace in [label.encode(), *ids, *traces])
        assert list(Path(folder).iterdir()) == [path]


@given(heads, lessons, lessons)
def test_merging_equals_learning_the_union(head, left, right):
    merged = Classifier(head=head)
    lesson = merged.merge(taught(head, left), taught("prototype", right))
    assert lesson.already_known == len(set(left) & set(right))
    assert_equal(merged, taught(head, sorted(set(left) | set(right))))


@given(heads, lessons)
def test_teaching_twice_changes_nothing(head, examples):
    model = taught(head, examples + examples)
    assert teach(model, examples).added == {}
    assert_equal(model, taught(head, examples))


@given(heads, lessons)
def test_a_second_label_is_kept_with_a_warning_or_moved(head, examples):
    row = examples[0][0]
    model = taught(head, examples)
    with pytest.warns(EverkenWarning, match="also held as"):
        model.learn(POOL[row], "other")
    assert_equal(model, taught(head, [*examples, (row, "other")]))
    model.learn(POOL[row], "moved", relabel=True)
    assert_equal(model, taught(head, [one for one in examples if one[0] != row] + [(row, "moved")]))


@given(heads, heads, lessons)
def test_changing_head_equals_having_started_with_it(first, second, examples):
    model = taught(first, examples)
    model.set_head(second)
    assert_equal(model, taught(second, examples))


@given(heads, lessons)
def test_joining_classes_equals_having_taught_them_as_one(head, examples):
    model = taught(head, [*examples, (0, "a"), (1, "b")])
    model.rename("a", "b", merge=True)
    joined = [(row, "b" if label == "a" else label) for row, label in examples]
    assert_equal(model, taught(head, [*joined, (0, "b"), (1, "b")]))


@given(heads, lessons)
def test_saving_and_reopening_changes_nothing(head, examples):
    model = taught(head, examples)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "m.ken")
        assert answers(Classifier(path)) == answers(model)
        assert Classifier(path).info() == model.info()


@given(heads, lessons, st.integers(0, 5))
def test_a_prediction_never_depends_on_its_batch(head, examples, row):
    model = taught(head, examples)
    batch = answers(model, np.vstack([QUERIES, POOL[39]]))
    np.testing.assert_allclose(answers(model, QUERIES[row]), [batch[row]], atol=1e-9)


@given(heads, st.integers(1, 4), st.sampled_from([1e-6, 1.0, 1e6]))
def test_every_head_works_from_one_example_a_class_at_any_scale(head, classes, scale):
    model = Classifier(head=head)
    model.learn(POOL[:classes] * scale, range(classes))
    predictions = model.predict(POOL[:classes] * scale * 1.01, top=4)
    assert [p.label for p in predictions] == [str(n) for n in range(classes)]
    assert [sum(c.probability for c in p.top) for p in predictions] == pytest.approx([1] * classes)
