"""Strings, data frames and notebooks."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from everken import Classifier, EverkenError, EverkenWarning, Text


def texts_of(model, inputs):
    with warnings.catch_warnings(action="error"):
        return [one.text for one in model.predict(inputs)]


def test_a_text_model_takes_strings_for_texts_and_still_reads_paths(model, save):
    save("my table.csv", [["text"], ["in the file"]])
    prose = ["where is it?", "see report.csv", "and/or", "/", "https://a.example/b.csv", "x" * 999]
    assert texts_of(model, prose) == texts_of(model, iter(prose)) == prose
    assert [texts_of(model, one)[0] for one in prose] == prose
    assert texts_of(model, "my table.csv") == texts_of(model, ["my table.csv"]) == ["in the file"]
    for mistyped in ("tabel.csv", "old exports/my table.csv", "pile/", ["my table.csv", "b.csv"]):
        with pytest.raises(EverkenError, match="no such file"):
            model.predict(mistyped)
    with pytest.raises(EverkenError, match="no column of examples"):
        model.predict({"billing": ["refund"], "login": ["code"]})
    for column in (pd.Series(["my table.csv"]), [Text("my table.csv")]):
        assert texts_of(model, column) == ["my table.csv"]


def test_a_string_that_could_be_either_is_never_taken_in_silence(model):
    Path("billing").mkdir()
    Path("billing/1.txt").write_text("in the folder")
    with pytest.warns(EverkenWarning, match="took 'billing' for the folder"):
        assert model.predict("billing")[0].text == "in the folder"
    with pytest.warns(EverkenWarning, match="took 'billing' for a text"):
        assert model.predict(["billing", "hello"])[0].text == "billing"
    assert texts_of(model, Path("billing")) == texts_of(model, "billing/") == ["in the folder"]


def test_a_new_model_takes_strings_for_texts_only_with_a_label_each():
    from everken.sources.inputs import read_inputs

    for texts in (["card lost", "退款"], pd.Series(["card lost", "退款"])):
        assert [part.text for part in read_inputs(texts, ["a", "b"])] == ["card lost", "退款"]
    for inputs, labels in [("my photso", "a"), (["a b", "c d"], "a"), (["1.jpg", "x"], ["a", "b"])]:
        with pytest.raises(EverkenError, match="no such file"):
            Classifier().learn(inputs, labels)


@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_a_frame_or_series_gives_a_frame_on_its_own_index(model, ticket):
    texts = [ticket("login"), None, ticket("billing"), ticket("login")]
    frame = pd.DataFrame({"text": texts, "split": ["train", "test"] * 2}, index=list("dcbb"))
    for inputs in (frame, frame.text):
        predictions = model.predict(inputs)
        assert isinstance(predictions, list) and len(predictions) == 4
        for result in (predictions, pickle.loads(pickle.dumps(predictions)), model.sort(inputs)):
            answers = result.to_frame()
            assert answers.index.equals(frame.index) and "text" not in answers
            assert answers.guess.fillna("").tolist() == ["login", "", "billing", "login"]
            assert answers.error.notna().tolist() == [False, True, False, False]
    assert texts_of(model, frame.dropna()) == [texts[0], *texts[2:]]
    assert texts_of(model, pd.Series(["code", 404])) == ["code", "404"]
    assert model.predict(frame, split="test").to_frame().index.tolist() == ["c", "b"]
    for nothing in (frame[:0], frame.text[:0], pd.Series([np.nan])):
        assert model.predict(nothing).to_frame().label.isna().sum() == len(nothing)


def test_a_frame_of_numbers_keeps_a_row_with_a_gap(clusters):
    z, labels = clusters(2, 10, apart=5)
    (model := Classifier()).learn(z, labels)
    z[0, 0] = np.nan
    with pytest.warns(EverkenWarning, match="1 of 20 rows"):
        answers = model.predict(pd.DataFrame(z, index=range(20, 0, -1))).to_frame()
    assert answers.guess[1] == "c1" and "NaN" in answers.error[20]
    with pytest.raises(EverkenError, match="NaN"):
        model.predict(z)


def test_results_show_as_tables_in_which_text_stays_text(model):
    evil = "<img src=x onerror=alert(1)>"
    lesson = model.learn(Text(evil, evil), message=evil)
    pile = [Text(f"{evil} {number}", "login") for number in range(30)]
    results = [lesson, model.examples(evil), model.history(), model.evaluate(pile)]
    results += [model.predict(pile), model.predict(pile)[0], model.sort(pile), model.suggest(pile)]
    for result in results:
        html = result._repr_html_()
        assert html.startswith("<table") and "&lt;img" in html and "<img" not in html
    assert "first 20 of 30" in model.predict(pile)._repr_html_()


def test_the_text_encoder_in_a_pipeline(ticket):
    from sklearn.pipeline import make_pipeline

    from everken.estimator import ContinualClassifier, TextEncoder

    labels = ["billing", "login"] * 3
    texts = [f"{ticket(label)} n{number}" for number, label in enumerate(labels)]
    pipeline = make_pipeline(TextEncoder("words"), ContinualClassifier())
    pipeline.fit(texts, labels, continualclassifier__sample_weight=[2] * 6)
    assert pickle.loads(pickle.dumps(pipeline)).predict(pd.Series(texts)).tolist() == labels
    frame = pd.DataFrame({"subject": ["a.csv", None], "body": ["code", np.nan]}, index=[5, 3])
    features = TextEncoder("words").set_output(transform="pandas").transform(frame)
    assert features.index.tolist() == [5, 3] and not features.loc[3].any()
    np.testing.assert_array_equal(features.loc[5], pipeline[0].transform(["a.csv\ncode"])[0])
