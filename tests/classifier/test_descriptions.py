"""Names, descriptions and texts in a stored model, and moving one to another encoder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from everken import Classifier, EverkenError, EverkenWarning, Text

pytestmark = pytest.mark.usefixtures("toys")
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "release-0.1"


def answers(model, inputs):
    return [{c.label: c.probability for c in p.top} for p in model.predict(inputs, top=9)]


def assert_same(one, other, inputs):
    for left, right in zip(answers(one, inputs), answers(other, inputs), strict=True):
        assert left == pytest.approx(right, abs=1e-6)


def test_described_classes_need_no_examples(photos, tmp_path, run):
    (tmp_path / "names.txt").write_text("red\ngreen\n")
    path = tmp_path / "m.ken"
    assert run("describe", path, "--encoder=colours", "--from", tmp_path / "names.txt").code == 0
    assert run("describe", path, "SKU-7", "a blue thing").code == 0
    assert Classifier(path).classes == {"SKU-7": 0, "green": 0, "red": 0}
    predicted = Classifier(path).predict(sorted(photos.glob("*/0.png")))
    assert [prediction.label for prediction in predicted] == ["SKU-7", "green", "red"]
    assert "a blue thing" in run("info", path).out
    assert run("audit", path).code == 0


def test_an_encoder_that_reads_no_text_refuses_descriptions(photos, tmp_path, run):
    Classifier(path := tmp_path / "m.ken", encoder="nameless").learn(photos)
    for model in (path, tmp_path / "new.ken"):
        refused = run("describe", model, "pink")
        assert refused.code == 1 and "siglip2" in refused.err
    assert not (tmp_path / "new.ken").exists()


def test_renaming_equals_having_taught_under_the_new_name(photos):
    renamed, direct = Classifier(encoder="colours"), Classifier(encoder="colours")
    for model, label in ((renamed, "SKU-1"), (direct, "red")):
        model.describe(["blue", label])
        model.learn([photos / "red" / "0.png", photos / "green" / "0.png"], [label, "green"])
    renamed.rename("SKU-1", "red")
    assert_same(renamed, direct, photos)


def test_no_names_equals_an_encoder_without_them(photos):
    off, plain = Classifier(encoder="colours", names=False), Classifier(encoder="nameless")
    for model in (off, plain):
        model.learn(photos, shots=2)
    assert_same(off, plain, photos)


def test_predicting_and_merging_embed_no_text(photos, toys, tmp_path):
    model = Classifier(tmp_path / "m.ken", encoder="colours")
    model.learn(photos / "red")
    model.describe({"x": "green", "blue": None})
    toys["colours"].described.clear()
    (merged := Classifier()).merge(model.path)
    assert_same(merged, Classifier(model.path), photos)
    assert merged.info()["descriptions"] == {"blue": "blue", "x": "green"}
    assert toys["colours"].described == []


def test_every_command_takes_text(tmp_path, run):
    (tickets := tmp_path / "t.csv").write_text(
        "text,label\nlost card,card\nnew card,card\nfee,fees\n"
    )
    path = tmp_path / "m.ken"
    said = [
        run("learn", path, tickets, "--encoder=words"),
        run("learn", path, "--text", "high fee", "--label", "fees"),
        run("predict", path, "--text", "lost card", "--explain"),
        run("evaluate", path, tickets),
        run("audit", path),
        run("forget", path, "--text", "new card"),
    ]
    assert [one.code for one in said] == [0] * 6
    assert '"lost card" (card)' in said[2].out
    assert "photo" not in "".join(one.out + one.err for one in said).lower()
    assert [example.text for example in Classifier(path).examples()] == [
        "lost card",
        "fee",
        "high fee",
    ]
    line = json.loads(run("predict", path, "--text", "fee", "--format=jsonl").out)
    assert (line["text"], line["label"]) == ("fee", "fees")


def test_photos_and_texts_do_not_mix(photos):
    for encoder, wrong in (("words", photos), ("colours", Text("red", "red"))):
        with pytest.raises(EverkenError, match="cannot read"):
            Classifier(encoder=encoder).learn(wrong)


def test_reencoding_keeps_corrections_and_finds_moved_photos(photos, tmp_path, run):
    old = Classifier(tmp_path / "old.ken", encoder="nameless")
    old.learn(photos)
    old.relabel(old.examples("red")[0].id, "green")
    old.rename("blue", "navy")
    old.forget(photos / "red" / "1.png")
    (moved := tmp_path / "moved").mkdir()
    (photos / "blue" / "0.png").rename(moved / "other name.png")
    shutil.copy(photos / "red" / "1.png", photos / "green" / "0.png")

    words = ("reencode", old.path, "--encoder=colours", "--out", new := tmp_path / "new.ken")
    refused = run(*words)
    assert refused.code == 1 and refused.err.count("cannot find") == 3 and not new.exists()
    done = run(*words, "--root", moved, "--skip-bad")
    assert done.err.count("cannot find") == 1 and "Held-out accuracy after" in done.out
    kept = {(example.id, example.label) for example in Classifier(new).examples()}
    assert len(kept) == 16 and kept < {(example.id, example.label) for example in old.examples()}
    assert Classifier(new).info()["names"]
    assert "must not exist" in run(*words).err


def test_reencoding_resumes(photos, tmp_path, toys, monkeypatch):
    old, encode, counts = Classifier(encoder="nameless"), toys["colours"].encode, []
    old.learn(photos)

    def failing_once(self, prepared):
        counts.append(len(prepared))
        if len(counts) == 3:
            raise KeyboardInterrupt
        return encode(self, prepared)

    monkeypatch.setattr(toys["colours"], "encode", failing_once)
    with pytest.raises(KeyboardInterrupt):
        old.reencode("colours", tmp_path / "new.ken")
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
    assert old.reencode("colours", tmp_path / "new.ken").examples == 18
    assert sum(counts) == 18 + counts[2]


def test_a_text_model_and_a_version_1_model_can_be_reencoded(tmp_path):
    texts = Classifier(encoder="words")
    texts.learn([Text("a b"), Text("c")], ["x", "y"])
    texts.describe("z", "d e")
    texts.reencode("words", tmp_path / "texts.ken")
    assert_same(texts, Classifier(tmp_path / "texts.ken"), [Text("a"), Text("d")])
    done = Classifier(VERSION_1 / "hub.ken").reencode("colours", tmp_path / "photos.ken")
    assert (done.examples, done.missing) == (18, [])
    with pytest.raises(EverkenError, match="does not read"):
        texts.reencode("colours", tmp_path / "no.ken")


def test_vectors_of_another_origin_get_a_note_or_a_refusal(photos, tmp_path):
    Classifier(encoder="colours").embed(photos, out=tmp_path / "e.npz")
    plain = Classifier()
    plain.learn(np.eye(3), list("abc"))
    with pytest.warns(EverkenWarning, match="made by colours"):
        plain.predict(tmp_path / "e.npz")
    with pytest.raises(EverkenError, match="the model's encoder is"):
        Classifier(encoder="nameless").learn(tmp_path / "e.npz")


def test_unknown_is_not_judged_where_a_class_without_examples_wins(tmp_path, run):
    def texts(word, first):
        return [Text(f"{word} {word} {word} x{n}", word) for n in range(first, first + 10)]

    model = Classifier(tmp_path / "m.ken", encoder="words")
    model.learn([text for word in "abc" for text in texts(word, 0)])
    model.describe("d")
    assert [p.unknown for p in model.predict([texts("a", 50)[0], Text("d")])] == [False, None]
    assert "has no examples" in run("predict", model.path, "--text=d").err
    pile = [text for word in "abcdef" for text in texts(word, 50)]
    for result in (model.sort(pile), model.evaluate(pile)):
        json.dumps(result.to_dict(), allow_nan=False)
