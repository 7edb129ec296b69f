import numpy as np
import pytest
from scipy.stats import binomtest

from everken import UNKNOWN, Classifier, EverkenWarning, Text
from everken.export import write_report
from everken.inference.threshold import wilson_interval


@pytest.mark.parametrize(("right", "count"), [(0, 3), (1, 1), (7, 10), (40, 40), (700, 810)])
def test_the_interval_is_scipys(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert wilson_interval(np.arange(count) < right) == pytest.approx(tuple(expected))


def test_taught_examples_are_counted_and_scored_apart(tmp_path):
    model, taught = Classifier(), [[0.0, 1.0], [0.1, 1.0], [1.0, 0.0], [1.0, 0.1]]
    model.learn(taught, list("aabb"))
    result = model.evaluate([*taught, [0.0, 0.9], [0.9, 0.0]], list("aabbaa"))
    assert (result.count, result.already_taught) == (6, 4)
    assert (result.accuracy, result.accuracy_without_taught) == (5 / 6, 0.5)
    assert result.interval_without_taught == wilson_interval(np.array([True, False]))
    write_report(result, tmp_path / "report.html")
    assert "was taught 4 of them" in (tmp_path / "report.html").read_text()
    result = model.evaluate(taught, list("aabb"))
    assert (result.accuracy, result.accuracy_without_taught) == (1, None)


def test_labels_that_do_not_match_are_named_on_both_sides():
    model = Classifier()
    model.learn(np.eye(2), ["Kiwi", "Leek"])
    with pytest.warns(EverkenWarning, match=r"'fruit/Kiwi', 'leek', .*'Kiwi', 'Leek'.*label_depth"):
        result = model.evaluate(np.eye(2), ["fruit/Kiwi", "leek"])
    assert (result.count, result.interval, result.untested) == (0, None, ["Kiwi", "Leek"])


def test_the_report_shows_a_mistaken_text_as_text(toys, tmp_path):
    model = Classifier(encoder="words")
    model.learn([Text("lost card", "card"), Text("high fee", "fee")])
    write_report(model.evaluate([Text("high fee <b>", "card")]), tmp_path / "report.html")
    assert "high fee &lt;b&gt;" in (tmp_path / "report.html").read_text()


def test_unknown_is_right_for_strangers_and_any_answer_to_one_is_wrong(clusters):
    z, labels = clusters(3, 30, apart=3.0)
    (model := Classifier()).learn(z, labels)
    centres = z.reshape(3, 30, -1).mean(axis=1)
    asked = np.vstack([centres, centres[0], centres[1], np.full((3, 16), 40.0)])
    result = model.evaluate(asked, ["c0", "c1", "c2", UNKNOWN, "other", *[UNKNOWN] * 3])
    assert (result.count, result.accuracy, result.per_class[UNKNOWN].accuracy) == (7, 6 / 7, 0.75)
    assert (result.rejected, result.strangers.count, result.strangers.rejected) == (0, 5, 0.6)
    assert (result.answered, result.precision) == (5 / 8, 3 / 5)
    assert (result.cuts[-1].answered, result.cuts[-1].precision) == (5 / 8, 3 / 5)
    assert [(c.label, c.predicted) for c in result.confusions] == [(UNKNOWN, "c0")]


def test_the_learning_curve_is_that_of_models_with_fewer_examples(clusters, tmp_path):
    z, labels = clusters(4, 12, apart=0.7)
    (model := Classifier()).learn(z, labels)
    result = model.evaluate(*(test := clusters(4, 50, seed=1, apart=0.7)), learning_curve=True)
    assert [step.shots for step in result.learning_curve] == [1, 2, 4, 8, 12]
    assert result.learning_curve[-1].accuracy == result.accuracy
    later = [sorted(one.id for one in model.examples(label))[4:] for label in model.classes]
    model.forget(examples=[id_ for ids in later for id_ in ids])
    assert result.learning_curve[2].accuracy == model.evaluate(*test).accuracy
    write_report(result, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<svg") == 3
