"""What a model keeps beside its examples: a requirement with its traffic, columns, and a fit."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from everken import UNKNOWN, Classifier, EverkenError, Text
from everken.classifier import parts_of
from everken.embed.job import Job
from everken.model.expecting import SIGNED, Signature, setting
from everken.model.requirement import store_requirement
from everken.store.schema import COLUMNS
from everken.store.traffic import requirement_of

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
TAUGHT = [Text(f"{kind} word{n}", kind) for kind in ("card", "fee") for n in range(3)]
TRAFFIC = [Text("card gone", "card"), Text("fee again", "fee"), Text("loan please", "loan")]
LABELS = {one.text: one.label for one in TRAFFIC}


def require(model, precision, traffic=()):
    return store_requirement(*parts_of(model), precision, traffic, Job(needs_labels=True))


def required(model):
    with parts_of(model)[0].reading() as tables:
        precision, rows = requirement_of(tables) or (None, None)
    if rows and rows.texts:
        np.testing.assert_array_equal(rows.embeddings, model.embed(list(map(Text, rows.texts))))
    return precision, dict(zip(rows.texts or (), rows.labels, strict=True)) if rows else {}


def remember(model, columns):
    with parts_of(model)[0].changing("lesson", None) as edit:
        edit.set_part("columns", columns)
        edit.summary = "Took columns"


def fit_of(model):
    with parts_of(model)[0].reading() as tables:
        return tables.blob("fit")


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def model(toys, tmp_path):
    (model := Classifier(tmp_path / "m.ken", encoder="words")).learn(TAUGHT)
    require(model, 0.9, TRAFFIC)
    return model


def test_traffic_is_in_no_class_and_each_requirement_can_be_undone(model):
    assert (model.classes, len(model.examples())) == ({"card": 3, "fee": 3}, 6)
    assert require(model, 0.9, TRAFFIC[::-1]) is None
    for precision, traffic in [(0.95, None), (0.98, []), (None, [])]:
        require(model, precision, traffic)
    for expected in [(None, {}), (0.98, {}), (0.95, LABELS), (0.9, LABELS), (None, {})]:
        assert required(model) == expected
        model.undo()


def test_traffic_follows_renames_and_leaves_out_what_was_taught_since(model):
    renamed = model.rename("card", "plastic")
    model.learn(TRAFFIC[1])
    assert required(model)[1] == {"card gone": "plastic", "loan please": "loan"}
    model.undo(renamed.id)
    model.undo()
    model.forget_history()
    assert required(model) == (0.9, LABELS) and model.check().repaired is None


def test_forgetting_erases_traffic_down_to_the_bytes(model, run):
    assert "1 from the sample" in run("forget", model.path, "--text", "card gone").out
    model.forget(label="loan")
    assert required(model) == (0.9, {"fee again": "fee"})
    require(model, 0.9)
    assert b"fee again" in model.path.read_bytes()
    model.forget_history()
    assert not any(word in model.path.read_bytes() for word in (b"gone", b"loan", b"fee again"))


def test_traffic_is_embedded_for_whichever_encoder_stands(model, tune):
    tuning = tune(model)
    assert required(model) == (0.9, LABELS)
    require(model, 0.8, [Text("fee first", "fee")])
    assert required(model) == (0.8, {"fee first": "fee"})
    model.undo(tuning.id)
    assert required(model) == (0.8, {"fee first": "fee"})


def test_a_merge_takes_the_highest_precision_and_all_traffic_in_any_order(model):
    (other := Classifier(encoder="words")).learn(Text("rain", "weather"))
    require(other, 0.95, [Text("sun", "weather"), TRAFFIC[0]])
    remember(other, {"text": ["body"]})
    (new := Classifier()).merge(other, model)
    model.merge(other)
    assert required(new) == required(model) == (0.95, LABELS | {"sun": "weather"})
    assert parts_of(new)[0].columns() == parts_of(model)[0].columns() == {"text": ["body"]}
    model.undo()
    assert (required(model), parts_of(model)[0].columns()) == ((0.9, LABELS), {})
    assert model.diff(new).settings == {"precision": (0.9, 0.95)}


def test_reencode_and_repair_carry_the_parts(model, tmp_path):
    remember(model, {"text": ["body"]})
    model.reencode("words", tmp_path / "new.ken")
    execute(model.path, "UPDATE contents SET text = 'x' WHERE id = 1")
    assert model.check(repair=True).lost == ["1 example", "the history of changes"]
    for one in (model, Classifier(tmp_path / "new.ken")):
        assert (required(one), parts_of(one)[0].columns()) == ((0.9, LABELS), {"text": ["body"]})


def test_a_backup_with_another_requirement_is_not_replaced(model, tmp_path):
    model.save(backup := tmp_path / "backup.ken")
    require(Classifier(backup), 0.5)
    require(model, 0.6)
    with pytest.raises(EverkenError, match="changes that this one lacks"):
        model.save(backup)


def test_a_command_keeps_a_costly_fit_until_the_next_change(model, run, tmp_path):
    run("learn", model.path, "--text", "rain", "--text", "sun", "--unknown")
    assert (fit := fit_of(model)) and len(model.history()) == 3
    model.forget(Text("rain"))
    assert fit_of(model) is None and fit[-200:] not in model.path.read_bytes()
    model.save(tmp_path / "copy.ken")
    assert fit_of(model) is None and fit_of(Classifier(tmp_path / "copy.ken"))


def test_a_fit_is_not_kept_if_the_model_changed_while_it_was_made(model, monkeypatch):
    model.learn([Text("rain"), Text("sun")], UNKNOWN)
    fitted = parts_of(model)[0].fitted()
    monkeypatch.setattr(fitted, "kept", lambda: model.forget(Text("rain")) and b"stale")
    parts_of(model)[0].keep_fit()
    assert fit_of(model) is None and model.classes[UNKNOWN] == 1


@pytest.mark.parametrize("name", ["model-v2.ken", "model-v3-few-tables.ken"])
def test_a_file_gains_the_new_tables_only_with_a_change(toys, tmp_path, name):
    model = Classifier(shutil.copy(FIXTURES / name, tmp_path))
    examples = model.examples()
    assert model.check().repaired is None and required(model) == (None, {})
    assert model.path.read_bytes() == (FIXTURES / name).read_bytes()
    require(model, 0.9)
    assert execute(model.path, "PRAGMA user_version") == [(3,)]
    assert (model.examples(), required(model)[0], model.check().repaired) == (examples, 0.9, None)


def test_format_3_opens_whole(toys, tmp_path):
    model = Classifier(shutil.copy(FIXTURES / "model-v3.ken", tmp_path))
    assert all(execute(model.path, f"SELECT 1 FROM {table}") for table in {*COLUMNS} - {"authors"})
    assert model.check().repaired is None and fit_of(model)
    assert model.classes == {UNKNOWN: 2, "card": 4, "fee": 3, "loan": 0}
    assert (required(model), parts_of(model)[0].columns()) == ((0.9, LABELS), {"text": ["body"]})
    assert [one.label for one in model.predict(TAUGHT)] == [one.label for one in TAUGHT]
    assert model.forget(TAUGHT[0], dry_run=True).tuning == "erased"

    plain = Classifier(encoder="words")
    plain.learn([Text(one.text, one.label) for one in model.examples()])
    plain.describe("loan", "borrow money")
    with setting(SIGNED, Signature("front desk")):
        model.undo(next(change.id for change in model.history() if change.kind == "tuning"))
    assert (model.history()[0].author, model.check().repaired) == ("front desk", None)
    untuned, expected = ([p.probability for p in one.predict(TRAFFIC)] for one in (model, plain))
    assert untuned == pytest.approx(expected, abs=1e-4)


def test_a_published_model_of_version_1_opens_whole(toys):
    public = Classifier(FIXTURES / "published-v1.ken")
    assert public.check().examples == 9 and public.encoder.tuning
    assert [one.label for one in public.predict(TAUGHT)] == [one.label for one in TAUGHT]
