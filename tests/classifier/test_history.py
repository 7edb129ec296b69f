"""History, undo, diff, dismissals, and what forgetting leaves."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from everken import Classifier, EverkenError, EverkenWarning, Text
from everken.store.cache import EmbeddingCache

pytestmark = pytest.mark.usefixtures("toys")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def model(tmp_path, clusters):
    model = Classifier(tmp_path / "m.ken")
    model.learn(*clusters(3, 6, apart=3), message="the first")
    return model


def test_history_lists_changes_newest_first(model, run):
    model.rename("c0", "zero")
    assert "everken undo" in run("undo", model.path, "-m", "too soon").out
    listed = json.loads(run("history", model.path, "--format=json").out)["changes"]
    assert [(c["id"], c["summary"], c["message"], c["undone"]) for c in listed] == [
        (3, "Took back change 2", "too soon", False),
        (2, "Renamed 'c0' to 'zero'", None, True),
        (1, "Taught 18 examples of 'c0', 'c1', 'c2'", "the first", False),
    ]
    assert "(undone)" in run("history", model.path).out
    model.undo(3)
    assert "zero" in model.classes


def test_undo_steps_back_and_a_repeated_lesson_is_one_change(model):
    for label in ("x", "y", "y"):
        model.learn(np.full(16, ord(label) / 100), label)
    assert [model.undo().undoes, model.undo().undoes] == [3, 2]
    assert list(model.classes) == ["c0", "c1", "c2"]


def test_an_example_that_a_later_lesson_repeated_stays(model, clusters):
    z, labels = clusters(3, 6, apart=3)
    model.learn(z[:2], labels[:2])
    model.undo(1)
    assert model.classes == {"c0": 2}


def test_a_relabelling_lesson_that_repeats_an_example_can_be_undone(model, clusters):
    z, before = clusters(3, 6, apart=3)[0], model.examples()
    model.learn(z[[7, 0]], "c0", relabel=True)
    model.undo()
    assert sorted(model.examples(), key=str) == sorted(before, key=str)


def test_an_old_lesson_is_taken_back_from_a_class_renamed_since(model, clusters):
    lesson = model.learn(*clusters(1, 2, seed=1, apart=3))
    model.rename("c0", "zero")
    model.undo(lesson.change)
    assert model.classes == {"c1": 6, "c2": 6, "zero": 6}


def test_a_change_that_others_depend_on_is_refused_and_they_are_named(model, run):
    model.relabel(model.examples("c1")[0].id, "c2")
    model.rename("c0", "zero")
    before, refused = model.path.read_bytes(), run("undo", model.path, 1)
    assert refused.code == 1 and model.path.read_bytes() == before
    assert "2 (Moved 1 example to 'c2'), 3 (Renamed 'c0' to 'zero')" in refused.err
    assert "no change 9" in run("undo", model.path, 9).err


def test_forgetting_is_final(model, run):
    assert "cannot be undone" in run("forget", model.path, "--label=c0", "--yes").out
    assert "cannot be undone" in run("undo", model.path).err
    model.undo(model.undo(1).id)
    assert model.classes == {"c1": 6, "c2": 6}


def test_a_former_name_is_no_class_to_forget(model, clusters):
    model.rename("c0", "zero")
    for inputs in (None, clusters(3, 6, apart=3)[0]):
        with pytest.raises(EverkenError, match="has no class 'c0'"):
            model.forget(inputs, label="c0")
    model.undo()
    model.undo(model.learn(np.ones(16), "new").change)
    assert model.forget(label="new").from_history == 1


def test_forgetting_purges_undone_lessons_former_names_and_descriptions(tmp_path):
    model = Classifier(path := tmp_path / "m.ken", encoder="words")
    model.learn([Text("kept"), Text("secret one")], ["kept", "secret-old"])
    model.describe("secret-old", "secret words")
    model.rename("secret-old", "secret-new", message="secret reason")
    model.undo(model.learn(Text("secret two"), "secret-new").change)
    model.dismiss(id_ := model.examples("secret-new")[0].id)
    gone = model.forget(label="secret-new")
    assert (gone, gone.from_history) == ({"secret-new": 1}, 1)
    assert b"secret" not in path.read_bytes() and id_.encode() not in path.read_bytes()
    assert model.history()[-1].summary == "Taught 1 example of 'kept'"
    assert model.check().examples == 1


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_nothing_beside_the_model_or_in_the_cache_keeps_what_was_forgotten(photos, tmp_path):
    (folder := tmp_path / "models").mkdir()
    model = Classifier(folder / "m.ken", encoder="colours")
    (photos / "red" / "9.png").write_bytes(b"no photo")
    with pytest.raises(EverkenError):
        model.learn(photos)
    model.learn(photos, skip_bad=True)
    z, ids = model.embed(photos / "blue"), [example.id for example in model.examples("blue")]
    for kind in ("thumbnails", "inbox", "pending"):
        (folder / f"m.ken.{kind}").mkdir()
        (folder / f"m.ken.{kind}" / f"{ids[0]}.jpg").write_bytes(z[0].tobytes())
    for draft in (f".{2**22 + 1}-0a.everken-draft", f".backup.ken.{'0' * 32}"):
        os.utime(shutil.copy(model.path, folder / draft), (0, 0))

    def holders():
        files = [*folder.rglob("*"), *EmbeddingCache.shared().folder.rglob("*")]
        return [f for f in files if f.is_file() and any(r.tobytes() in f.read_bytes() for r in z)]

    assert len(holders()) == 12
    (tmp_path / "link.ken").symlink_to(model.path)
    Classifier(tmp_path / "link.ken").forget(label="blue")
    assert holders() == []


def test_the_cache_is_shared_bounded_and_can_be_emptied(photos, run, monkeypatch):
    model = Classifier(encoder="colours")
    model.suggest(photos, count=2)
    assert model.learn(photos).encoded == 0
    assert json.loads(run("cache", "--format=json").out)["embeddings"] == 18
    assert "holds 0 embeddings" in run("cache", "--clear").out
    monkeypatch.setenv("EVERKEN_CACHE_MB", "1")
    Classifier(encoder="words").embed([Text(str(number)) for number in range(1500)])
    entries, size = EmbeddingCache.shared().usage()
    assert entries > 200 and size <= 2**20


def test_a_full_cache_stays_near_its_limit_and_is_seldom_listed(tmp_path, monkeypatch):
    cache, listed, scandir = EmbeddingCache(tmp_path, 256 * 256 * 4096), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    for rest in np.random.default_rng(0).integers(256, size=(1000, 31), dtype=np.uint8):
        cache.put(b"\0" + rest.tobytes(), "encoder", np.ones(4))  # all on one shelf
    assert len(listed) < 100 and 200 < cache.usage()[0] <= 256 * 1.1


def test_diff_lists_what_changed(model, tmp_path, run, clusters):
    model.save(tmp_path / "old.ken")
    first, second = model.examples("c1")[:2]
    model.relabel(first.id, "c2")
    model.forget(examples=[second.id])
    model.rename("c0", "zero")
    model.learn(np.ones(16), "new")
    np.savez(tmp_path / "q.npz", embeddings=clusters(1, 3, apart=3)[0])
    words = ("diff", tmp_path / "old.ken", model.path, "--on", tmp_path / "q.npz")
    found = json.loads(run(*words, "--format=json").out)
    assert (found["classes_added"], found["classes_removed"]) == (["new", "zero"], ["c0"])
    assert [len(found[kind]) for kind in ("added", "removed", "relabelled")] == [1, 1, 7]
    assert [(p["old"], p["new"]) for p in found["predictions"]] == [("c0", "zero")] * 3
    assert "7 examples relabelled" in run(*words).out


def test_a_merge_notes_what_it_brings_back_and_can_be_undone(model, tmp_path):
    model.save(tmp_path / "old.ken")
    model.rename("c0", "zero")
    model.relabel(model.examples("c1")[0].id, "c2")
    corrected = model.classes
    with pytest.warns(EverkenWarning) as notes:
        model.merge(tmp_path / "old.ken")
    said = " ".join(str(note.message) for note in notes)
    assert "brought back 'c0'" in said and "brought back 7 examples" in said
    model.undo()
    assert model.classes == corrected


def test_a_dismissed_finding_stays_dismissed(model, run):
    model.relabel(id_ := model.examples("c1")[0].id, "c2")
    assert [suspect.id for suspect in model.audit().suspects] == [id_]
    assert f"[{id_}]" in run("audit", model.path).out
    assert run("dismiss", model.path, id_).code == 0
    model.rename("c2", "two")
    assert not Classifier(model.path).audit().suspects
    model.undo(3)
    assert model.audit().suspects
    assert run("dismiss", model.path, "nonsense").code == 1


def test_a_change_is_refused_if_what_it_expected_has_changed(model):
    ids, example = model._model.class_ids(), model.examples("c1")[0].id
    model.forget(label="c0")
    model.learn(np.ones(16), "c0")
    for expected in ({"classes": {"c0": ids["c0"]}}, {"examples": {example: "c2"}}):
        with model.expecting(**expected), pytest.raises(EverkenError):
            model.learn(np.zeros(16), "c0")
    assert model.classes["c0"] == 1


def test_format_2_opens_whole(tmp_path):
    model = Classifier(shutil.copy(FIXTURES / "model-v2.ken", tmp_path), encoder="words")
    assert model.check().examples == 3
    assert model.info()["descriptions"] == {"rain": "wet weather", "snow": "snow"}
    assert [example.text for example in model.examples("sun")] == ["bright day", "clear sky"]
    assert [change.kind for change in model.history()][:3] == ["dismissal", "undo", "lesson"]
    assert model.predict(Text("wet weather"))[0].label == "rain"
    model.undo(model.history()[1].id)
    assert model.classes == {"fog": 1, "rain": 1, "snow": 0, "sun": 2}


def test_a_sheet_of_suggestions_is_taught_whatever_the_case_of_its_headings(tmp_path):
    np.savez(pile := tmp_path / "pile.npz", embeddings=np.eye(3))
    (sheet := tmp_path / "s.csv").write_text(f"Source,Label,Location\nx.png,a,{pile}[1]\n")
    assert Classifier().learn(sheet).added == {"a": 1}


def test_format_3_opens_with_only_the_tables_of_2(tmp_path):
    model = Classifier(shutil.copy(FIXTURES / "model-v3-few-tables.ken", tmp_path))
    assert (model.check().examples, model.info()["format_version"]) == (3, 3)
    assert model.history()[-1].message == "first" and model.predict([0, 3])[0].label == "up"
    model.undo(model.history()[0].id)
    assert model.classes == {"left": 1, "right": 1, "up": 2}
