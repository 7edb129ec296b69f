"""`forget` erases what it is pointed at, all of it, and nothing else."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from everken import Classifier, EverkenError, EverkenWarning, Text
from everken.sources.items import digest_of

pytestmark = pytest.mark.usefixtures("toys")


@pytest.fixture
def model(tmp_path, photos):
    (tmp_path / "models").mkdir()
    model = Classifier(tmp_path / "models" / "m.ken", encoder="colours")
    model.learn(photos)
    return model


def files_of(model):
    return {path: path.read_bytes() for path in model.path.parent.rglob("*") if path.is_file()}


@pytest.mark.parametrize("label", [None, "red"])
@pytest.mark.parametrize("empty", [[], (), set(), iter([]), np.array([], str)])
def test_an_empty_selection_forgets_nothing(model, label, empty):
    before = files_of(model)
    assert model.forget(examples=empty, label=label) == model.forget([], label=label) == {}
    assert files_of(model) == before


def test_an_empty_path_is_not_the_working_folder(model, photos, run, monkeypatch):
    monkeypatch.chdir(photos)
    with pytest.raises(EverkenError, match="empty"):
        model.forget("", label="red")
    assert run("forget", model.path, "", "--label=red").code == 1
    assert run("forget", model.path, "--example=", "--label=red").code == 1
    assert model.classes["red"] == 6


@pytest.mark.parametrize("slip", [{"example": ["0" * 16]}, {"ids": None}, {"split": "test"}])
def test_a_misspelt_selection_is_not_the_whole_class(model, slip, run):
    with pytest.raises(EverkenError, match="without a source"):
        model.forget(label="red", **slip)
    assert run("forget", model.path, "--label=blue", "--label=red").code == 1
    assert model.classes == {"blue": 6, "green": 6, "red": 6}


def test_a_dry_run_changes_nothing_and_examples_stand_for_their_ids(model):
    before = files_of(model)
    assert model.forget(examples=model.examples("red")[:2], dry_run=True) == {"red": 2}
    assert model.forget(label="red", dry_run=True) == {"red": 6}
    assert files_of(model) == before and model.check().examples == 18


def test_a_terminal_asks_whichever_way_whole_classes_would_go(model, photos, run, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    asked = []
    monkeypatch.setattr("everken.cli.correcting.confirm", lambda text, err: asked.append(text))
    assert (
        run("forget", model.path, photos).code == run("forget", model.path, "--history").code == 1
    )
    assert run("forget", model.path, photos / "red" / "0.png").code == 0
    assert len(asked) == 2 and "3 whole classes, 18 examples" in asked[0]


def test_a_script_erases_a_class_by_its_label_only_with_yes(model, photos, run):
    refused = run("forget", model.path, "--label=red")
    assert (refused.code, model.classes["red"]) == (1, 6) and "add --yes" in refused.err
    assert run("forget", model.path, "--label=red", "--yes").code == 0
    assert run("forget", model.path, photos / "blue", "--label=blue").code == 0
    assert model.classes == {"green": 6}


def test_inputs_are_read_once_although_forgetting_is_confirmed(model, photos):
    asked, once = [], iter([photos / "red"])
    assert model.forget(once, confirm=asked.append) == asked[0] == {"red": 6}


def test_what_a_repair_kept_beside_a_link_is_erased_too(model, photos, tmp_path):
    (link := tmp_path / "link.ken").symlink_to(model.path)
    shutil.copy(model.path, damaged := tmp_path / "link.ken.damaged")
    with pytest.warns(EverkenWarning, match="also erased link.ken.damaged"):
        Classifier(link).forget(photos / "red")
    assert not damaged.exists()


def test_forgetting_nothing_changes_no_file(model, photos, run):
    (stranger := photos / "stranger.png").write_bytes(b"never taught")
    id_ = digest_of(b"never taught").hex()[:16]
    (inbox := model.path.with_name("m.ken.inbox")).mkdir()
    (inbox / f"{id_}.json").write_text("{}")
    shutil.copy(model.path, f"{model.path}.damaged")
    before = files_of(model)
    refused = run("forget", model.path, stranger)
    assert (refused.code, files_of(model)) == (1, before) and "nothing was forgotten" in refused.err
    assert "m.ken.damaged may hold" in refused.err
    done = run("forget", model.path, stranger, photos / "red")
    assert "1 input matched nothing" in done.err and "stranger.png" in done.err
    assert done.code == 0 and "also erased 1 item of the inbox and m.ken.damaged" in done.err
    assert list(files_of(model)) == [model.path]


def test_a_folder_is_erased_from_every_split_and_under_every_label(model, photos, run, tmp_path):
    for split, numbers in {"train": "0123", "test": "45"}.items():
        for path in photos.glob(f"[rg]*/[{numbers}].png"):
            (folder := tmp_path / "set" / split / path.parent.name).mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(path, folder)
    model.rename("red", "scarlet")
    assert run("forget", model.path, tmp_path / "set").code == 0
    assert model.classes == {"blue": 6}


def test_what_a_label_spares_is_named(model, photos, run):
    done = run("forget", model.path, photos / "red", photos / "blue" / "0.png", "--label=red")
    assert done.code == 0 and model.examples("blue")[0].id in done.err
    assert model.classes == {"blue": 6, "green": 6}


def test_a_file_that_changed_since_it_was_taught_is_named_and_is_a_failure(model, photos, run):
    changed, deleted, *_ = model.examples("red")
    (photos / "red" / "0.png").write_bytes(b"edited")
    (photos / "red" / "1.png").unlink()
    shutil.copytree(photos / "blue", photos / "redder")
    model.learn(photos / "redder", "blue")
    done = run("forget", model.path, photos / "red")
    assert done.code == 1 and changed.id in done.err and deleted.id in done.err
    assert "kept 2 examples" in done.err and model.classes["red"] == 2


def test_one_of_two_labels_can_be_taken_from_an_example(model, photos, run):
    with pytest.warns(EverkenWarning, match="also held"):
        model.learn(photos / "red" / "0.png", "blue")
    done = run("forget", model.path, photos / "red" / "0.png", "--label=blue")
    assert done.code == 0 and "as 'red'" in done.err
    assert model.classes == {"blue": 6, "green": 6, "red": 6}


def test_the_messages_about_a_forgotten_example_go_with_it(tmp_path):
    model = Classifier(path := tmp_path / "m.ken", encoder="words")
    model.learn([Text("other")], "a", message="stays")
    again = Classifier(path, head="prototype")
    lesson = again.learn([Text("private"), Text("public")], "a", message="secret lesson")
    model.undo(model.undo(lesson.change, message="secret undo").id, message="secret redo")
    model.dismiss(model.examples()[1].id, message="secret dismissal")
    model.forget(Text("private"))
    assert b"secret" not in path.read_bytes()
    assert [change.message for change in model.history() if change.message] == ["stays"]


def test_forgetting_the_history_leaves_only_the_present(tmp_path, run):
    model = Classifier(path := tmp_path / "m.ken", encoder="words")
    model.learn(
        [Text("one"), Text("two"), Text("three")], ["a", "a", "secret name"], message="secret"
    )
    model.rename("secret name", "b")
    model.describe("a", "secret words")
    model.describe("a", "plain words")
    model.undo(model.learn(Text("secret text"), "secret class").change)
    model.dismiss("0" * 16)
    before = model.info(), model.examples(), model.predict(Text("one two"))
    assert "and 1 example that only it held" in run("forget", path, "--history").out
    assert b"secret" not in path.read_bytes() and b"0" * 16 in path.read_bytes()
    assert (model.info(), model.examples(), model.predict(Text("one two"))) == before
    model.undo(model.learn(Text("four"), "secret name").change)
    assert model.check().examples == 3 and len(model.history()) == 3


@pytest.mark.parametrize(
    ("typed", "flags", "code"),
    [(b"n\n", [], 1), (b"\n", [], 1), (b"y\n", [], 0), (None, [], 1), (b"", ["--yes"], 0)],
)
def test_a_terminal_asks_before_a_whole_class_goes(tmp_path, clusters, typed, flags, code):
    """With nothing `typed`, input is not the terminal's, as under xargs."""
    Classifier(path := tmp_path / "m.ken").learn(*clusters(2, 7))
    terminal, attached = pytest.importorskip("pty").openpty()
    os.write(terminal, typed or b"")
    command = [sys.executable, "-m", "everken", "forget", path, "--label=c0", *flags]
    stdin = subprocess.DEVNULL if typed is None else attached
    done = subprocess.run(command, stdin=stdin, stdout=attached, stderr=attached, timeout=120)
    os.close(attached)
    assert b"7 examples" in os.read(terminal, 2**16)
    os.close(terminal)
    assert (done.returncode, "c0" in Classifier(path).classes) == (code, bool(code))


def test_a_class_that_grew_while_the_user_was_asked_stays(model, run, photos, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    late = lambda *_, **__: model.learn(np.zeros((4, 4, 3), np.uint8), "red")  # noqa: E731
    monkeypatch.setattr("everken.cli.correcting.confirm", late)
    assert "now holds 7" in run("forget", model.path, "--label=red").err
    assert model.classes["red"] == 7
