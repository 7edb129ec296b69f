import numpy as np
import pytest
from scipy.stats import binomtest

from everken import Classifier, EverkenWarning, Text
from everken.export import write_report
from everken.inference.evaluate import wilson_interval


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
