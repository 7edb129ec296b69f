"""Strangers are taught, listed, moved and forgotten like any other examples."""

import pytest

from everken import UNKNOWN, Classifier, EverkenError, Text


@pytest.fixture
def model(toys, tmp_path):
    model = Classifier(tmp_path / "m.ken", encoder="words")
    model.learn([Text("card lost", "card"), Text("fee high", "fee"), Text("rain", "other")])
    return model


def test_the_command_overrides_labels_and_needs_none(model, run, tmp_path):
    (labelled := tmp_path / "a.csv").write_text("text,label\nsing a song,music\nfly away,travel\n")
    (bare := tmp_path / "b.csv").write_text("text\nwhat time is it\n")
    assert run("learn", model.path, labelled, bare, "--unknown").out.startswith(
        "Added 3 strangers."
    )
    assert model.classes == {UNKNOWN: 3, "card": 1, "fee": 1, "other": 1}
    assert model.history()[0].summary == "Taught 3 strangers"
    assert run("learn", model.path, bare, "--unknown", "--label", "x").code == 1

    assert "none of those" in run("forget", model.path, "--text", "rain", "--unknown").err
    assert run("forget", model.path, bare, "--unknown").out.startswith("Forgot 1 stranger.")
    assert [one.text for one in model.examples(UNKNOWN)] == ["sing a song", "fly away"]
    assert run("forget", model.path, "--unknown", "--yes").out.startswith("Forgot 2 strangers.")
    assert "has no strangers" in run("forget", model.path, "--unknown", "--yes").err


def test_a_catch_all_class_becomes_strangers_and_a_class_again(model, toys):
    model.describe("other", "anything else")
    before = model.info(), model.predict(Text("rain again"))
    toys["words"].described.clear()
    model.rename("other", UNKNOWN)
    model.relabel(model.examples("fee")[0].id, UNKNOWN)
    assert (model.classes, toys["words"].described) == ({UNKNOWN: 2, "card": 1}, [])
    with pytest.raises(EverkenError, match="take no description"):
        model.describe(UNKNOWN, "small talk")
    model.undo()
    model.rename(UNKNOWN, "other")
    assert (model.info(), model.predict(Text("rain again"))) == before
