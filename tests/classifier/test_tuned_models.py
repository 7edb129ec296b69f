"""What a model promises still holds once it is tuned. The tunings here are made up."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from everken import UNKNOWN, Classifier, EverkenError, EverkenWarning, Text
from everken.classifier import parts_of
from everken.model.load import to_audit
from everken.model.windows import without_tuning

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
WEIGHTS = b"weights of a made-up tuning"
FIRST = [Text(f"{kind} word{n} {kind}", kind) for kind in ("card", "fee") for n in range(6)]
LATER = [Text(f"loan other{n} loan", "loan") for n in range(4)]
QUERIES = [Text(text) for text in ("card word9", "fee loan", "loan", "rain")]


def answers(model, queries=QUERIES):
    ranked = (sorted(one.top, key=lambda c: c.label) for one in model.predict(queries, top=9))
    return pytest.approx([c.probability for top in ranked for c in top], abs=1e-6)


def same(one, other, queries=QUERIES):
    return one.classes == other.classes and answers(one, queries).expected == answers(
        other, queries
    )


def taught(*lessons, path=None):
    model = Classifier(path, encoder="words")
    for lesson in lessons:
        model.learn(lesson)
    return model


@pytest.fixture
def model(tune, tmp_path):
    tune(model := taught(FIRST, path=tmp_path / "m.ken"), shaped_by=model.examples()[1:])
    return model


def test_a_tuning_is_one_change_and_answers_as_its_encoder_does(model):
    assert [change.kind for change in model.history()] == ["tuning", "lesson"]
    assert not same(model, taught(FIRST)) and same(Classifier(model.path), model)
    assert model.check().repaired is None
    with parts_of(model)[0].reading() as tables:
        rows, unseen = tables.first_by_digest(99), tables.first_by_digest(99, unseen=True)
        untuned = without_tuning(tables, rows)
    texts = [Text(text) for text in rows.texts]
    np.testing.assert_array_equal(rows.embeddings, model.embed(texts))
    np.testing.assert_array_equal(untuned.embeddings, taught().embed(texts))
    assert unseen.texts == (model.examples()[0].text,)


@pytest.mark.parametrize("head", ["pooled", "kernel"])
def test_an_audit_finds_what_it_found_without_the_tuning(tune, head):
    wrong = [Text("card word7 card", "fee"), Text("refund fee", "card"), Text("loan card", "loan")]
    model = taught(FIRST, LATER, wrong, [Text(f"rain {n}", UNKNOWN) for n in range(3)])
    model.describe("refund")
    model.set_head(head)

    def class_scores():
        with parts_of(model)[0].reading() as tables:
            fitted, rows = to_audit(tables, parts_of(model)[0].fitted(tables), 99)
        return fitted.scorer(rows.embeddings.astype(float)).scores

    found, scores = model.audit(), class_scores()
    tune(model)
    np.testing.assert_allclose(class_scores(), scores, rtol=1e-4, atol=1e-4)
    assert model.audit().classes == found.classes and model.audit().totals == found.totals


def test_a_replaced_tuning_cannot_be_undone(model, tune):
    tune(model, b"other weights")
    with pytest.raises(EverkenError, match="tuning of change 2 was replaced"):
        model.undo(2)


def test_the_history_tells_an_erased_tuning_from_an_undone_one(model, tune, run):
    tune(model, b"other weights")
    model.undo()
    fates = [(change.undone, change.final) for change in model.history()[1:3]]
    assert fates == [(True, False), (True, True)]
    newer, older = run("history", model.path).out.splitlines()[-3:-1]
    assert "(undone)" in newer and "(erased)" in older
    with pytest.raises(EverkenError, match="tuning of change 2 was replaced"):
        model.undo(2)


def test_classes_taught_before_or_after_the_tuning_give_one_model(model, tune):
    model.learn(LATER)
    model.describe("refund", "money back")
    model.rename("fee", "charge")
    other = taught(LATER, FIRST)
    other.rename("fee", "charge")
    other.describe("refund", "money back")
    tune(other)
    assert same(model, other)


def test_undo_gives_the_untuned_model_without_the_originals(tune, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "own")
    first, *later = sorted(path for path in folder.iterdir() if path.is_dir())
    model, plain = Classifier(encoder="colours"), Classifier(encoder="colours")
    model.learn(first)
    change = tune(model)
    for one in later:
        model.learn(one)
    plain.learn(folder)
    tuned = answers(model, photos)
    assert not same(model, plain, photos)
    shutil.rmtree(folder)
    undo = model.undo(change.id)
    assert same(model, plain, photos) and model.info() == plain.info()
    model.undo(undo.id)
    assert answers(model, photos).expected == tuned


def test_names_taught_to_a_tuned_model_are_untuned_by_undo(model):
    plain = taught(FIRST, LATER)
    model.learn(LATER)
    for one in (model, plain):
        one.describe("refund", "money back")
    model.undo(2)
    assert same(model, plain)


def test_what_comes_back_under_a_tuning_is_encoded_for_it(model, tune):
    tune(expected := taught(FIRST, LATER))
    aside = model.undo()
    lesson = model.learn(LATER)
    model.undo(aside.id)
    assert same(model, expected)
    undone = model.undo(lesson.change)
    tune(model, b"another")
    model.undo(undone.id)
    tune(expected, b"another")
    assert same(model, expected)


def test_photos_that_are_gone_keep_a_tuning_from_coming_back(tune, photos):
    model = Classifier(encoder="colours")
    model.learn(photos)
    aside = model.undo(tune(model).id)
    model.learn(np.full((4, 4, 3), 9, np.uint8), "grey")
    with pytest.raises(EverkenError, match=r"1 original that cannot be found.*undo the lessons"):
        model.undo(aside.id)
    with pytest.raises(EverkenError, match=r"1 original that cannot be found.*forget them"):
        tune(model, b"another")
    model.undo()
    model.undo(aside.id)
    assert model.learn(np.full((4, 4, 3), 7, np.uint8), "dark").added == {"dark": 1}
    assert model.encoder.tuning and model.check().repaired is None


def test_a_lesson_that_shaped_the_tuning_is_undone_only_after_it(model):
    with pytest.raises(EverkenError, match=r"depend on it: 2 \(Tuned"):
        model.undo(1)
    aside = model.undo(2)
    model.undo(1)
    with pytest.raises(EverkenError, match="cannot be brought back"):
        model.undo(aside.id)


def test_a_second_tuning_replaces_the_first_for_good(model, tune, tmp_path):
    model.save(tmp_path / "backup.ken")
    tune(model, b"another")
    model.save(tmp_path / "backup.ken")
    assert WEIGHTS not in model.path.read_bytes()
    assert [change.undone for change in model.history()] == [False, True, False]
    model.undo()
    assert same(model, taught(FIRST))


def test_the_tuning_is_forgotten_with_an_example_that_shaped_it(model, run):
    model.learn(LATER)
    tuned = model.embed(FIRST[3])[0].tobytes()
    (unfinished := model.path.with_name("m.ken.tuning")).mkdir()
    assert model.forget([FIRST[0], LATER[0]]).tuning is None and not unfinished.exists()
    assert model.forget(FIRST[1], dry_run=True).tuning == "erased"
    assert WEIGHTS in model.path.read_bytes() and tuned in model.path.read_bytes()
    assert "also erased the tuning" in run("forget", model.path, "--text", FIRST[1].text).err
    assert WEIGHTS not in model.path.read_bytes() and tuned not in model.path.read_bytes()
    assert same(model, taught(FIRST[2:], LATER[1:])) and model.check().repaired is None


def test_keep_tuning_erases_only_the_example(model, tune, run):
    traces = [FIRST[1].text.encode(), *(m.embed(FIRST[1]).tobytes() for m in (model, taught()))]
    assert all(trace in model.path.read_bytes() for trace in traces)
    said = run("forget", model.path, "--text", FIRST[1].text, "--keep-tuning")
    assert "kept the tuning" in said.err
    assert not any(trace in model.path.read_bytes() for trace in traces)
    tune(expected := taught(FIRST[:1] + FIRST[2:]))
    assert same(model, expected)


def test_an_example_that_only_judged_the_tuning_shaped_it_too(tune):
    model = taught(FIRST)
    tune(model, shaped_by=model.examples()[1:], checked=[FIRST[0].digest])
    with pytest.warns(EverkenWarning, match="also erased the tuning"):
        model.forget(FIRST[0])


@pytest.mark.parametrize("erase", [lambda m: m.forget(label="fee"), Classifier.forget_history])
def test_forgetting_reaches_a_tuning_that_was_undone(model, erase):
    aside = model.undo()
    erase(model)
    assert WEIGHTS not in model.path.read_bytes()
    with pytest.raises(EverkenError):
        model.undo(aside.id)


def test_forgetting_the_history_keeps_a_tuning_and_what_shaped_it(model):
    before = answers(model)
    model.forget_history()
    assert answers(model).expected == before
    with pytest.warns(EverkenWarning, match="also erased the tuning"):
        model.forget(FIRST[1])
    assert same(model, taught(FIRST[:1] + FIRST[2:]))


def test_models_with_one_tuning_merge_with_it(model, tune, tmp_path):
    model.save(tmp_path / "branch.ken")
    (branch := Classifier(tmp_path / "branch.ken")).learn(LATER)
    tune(expected := taught(FIRST, LATER))
    (new := Classifier()).merge(model, branch)
    model.merge(branch)
    assert same(new, expected) and same(model, expected)
    with pytest.warns(EverkenWarning, match="also erased the tuning"):
        new.forget(FIRST[1])


@pytest.mark.parametrize("weights", [None, b"another"])
def test_other_models_merge_untuned_in_any_order(model, tune, weights):
    other, before = taught(LATER), answers(model)
    if weights:
        tune(other, weights)
    for out, sources in [(Classifier(), (model, other)), (model, (other,))]:
        with pytest.warns(EverkenWarning, match="do not share one tuning"):
            out.merge(*sources)
        assert same(out, taught(FIRST, LATER))
    model.undo()
    assert answers(model).expected == before


def test_embeddings_teach_a_tuned_model_only_through_their_originals(model, tune, tmp_path):
    with pytest.raises(EverkenError, match="needs the photo or text itself"):
        model.learn(np.ones(5), "bare")
    model.embed(LATER[:2], out=tmp_path / "tuned.npz")
    taught().embed(LATER[2:], out=tmp_path / "untuned.npz")
    model.learn([tmp_path / "tuned.npz", tmp_path / "untuned.npz"])
    tune(expected := taught(FIRST, LATER))
    assert same(model, expected)
    with pytest.raises(EverkenError, match="a tuned model's"):
        Classifier().learn(tmp_path / "tuned.npz")


@pytest.mark.parametrize("before", [None, b"an earlier tuning"])
def test_a_lesson_lands_although_the_model_was_tuned_while_it_was_encoded(tune, tmp_path, before):
    model = taught(FIRST, path=tmp_path / "m.ken")
    if before:
        tune(model, before)
    assert model.learn(LATER, progress=lambda _: tune(Classifier(model.path))).added == {"loan": 4}
    tune(expected := taught(FIRST, LATER))
    assert same(model, expected)


def test_a_tuning_takes_in_what_was_taught_meanwhile_but_not_what_was_forgotten(tune, tmp_path):
    model, other = taught(FIRST, path=tmp_path / "m.ken"), Classifier(tmp_path / "m.ken")
    tune(model, progress=lambda _: other.learn(LATER))
    tune(expected := taught(FIRST, LATER))
    assert same(model, expected)
    with pytest.raises(EverkenError, match="shaped the tuning is gone"):
        tune(model, b"another", progress=lambda _: other.forget(FIRST[0], keep_tuning=True))
    assert b"another" not in model.path.read_bytes()


@pytest.mark.parametrize(
    ("harm", "lost"),
    [
        ("UPDATE moments SET peak = 9", []),
        ("DELETE FROM settings WHERE name = 'tuning'", []),
        ("DELETE FROM steps WHERE action = 'train'", ["the history of changes"]),
        ("DELETE FROM parts", ["the history of changes"]),
        ("DELETE FROM tuned WHERE content = 3", ["the tuning"]),
        ("UPDATE blobs SET data = x'00'", ["the tuning"]),
    ],
)
def test_repair_keeps_the_tuning_or_says_that_it_is_lost(model, harm, lost):
    before = answers(taught(FIRST) if lost == ["the tuning"] else model)
    with closing(sqlite3.connect(model.path, isolation_level=None)) as connection:
        connection.execute(harm)
    with pytest.raises(EverkenError, match="damaged"):
        model.check()
    assert model.check(repair=True).lost == lost
    assert model.check().repaired is None and bool(model.encoder.tuning) == (lost != ["the tuning"])
    if "steps" not in harm:  # or all count as trained on, and none calibrates
        assert answers(Classifier(model.path)).expected == before
    model.forget(FIRST[1])
    assert WEIGHTS not in model.path.read_bytes()


def test_long_texts_keep_their_windows_through_every_verb(tune, tmp_path):
    def long(texts):
        return [Text(f"Hello there. Some {one.text}. Bye for now.", one.label) for one in texts]

    first, later = long(FIRST), long(LATER)
    model, plain = taught(first, path=tmp_path / "m.ken"), taught(later, first)
    tuning = tune(model)
    model.learn(later)
    tune(expected := taught(later, first))
    (merged := Classifier()).merge(model)
    assert same(model, expected) and same(merged, expected)
    with closing(sqlite3.connect(model.path, isolation_level=None)) as connection:
        assert connection.execute("DELETE FROM chosen").rowcount
        query = "SELECT data FROM windows UNION ALL SELECT data FROM tuned_windows"
        windows = [data for (data,) in connection.execute(query)]
    assert model.check(repair=True).lost == [] and same(Classifier(model.path), expected)
    model.undo(tuning.id)
    assert same(model, plain)
    model.forget(first + later)
    assert len(windows) == 32 and not any(data in model.path.read_bytes() for data in windows)


def test_reencode_and_diff_say_what_becomes_of_the_tuning(model, run, tmp_path):
    with pytest.warns(EverkenWarning, match="is untuned"):
        model.reencode("words", new := tmp_path / "new.ken")
    assert same(Classifier(new), taught(FIRST))
    assert (
        f"tuning changed from {model.encoder.tuning[:12]} to none"
        in run("diff", model.path, new).out
    )
