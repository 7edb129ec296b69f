"""`tune` from end to end, on tiny random encoders."""

import json
import shutil
import stat
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from everken import UNKNOWN, Classifier, EverkenError, Text
from everken.classifier import parts_of
from everken.files import cache_folder
from everken.maths.arrays import ranks_in_class
from everken.store.log import Action, Log
from everken.tune import clock, examples, method, trainer

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


class Stopped(Exception):
    pass


@pytest.fixture(autouse=True)
def _quick(monkeypatch, tmp_path):
    """Random networks need a higher rate. The cache is apart, to show what is left in it."""
    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path / "cache"))
    for reads, usual in method.METHODS.items():
        monkeypatch.setitem(method.METHODS, reads, replace(usual, rate=5e-3, most_steps=40))


@pytest.fixture
def model(checkpoints, texts, tmp_path):
    model = Classifier(tmp_path / "m.ken", encoder=checkpoints / "bert")
    model.learn(texts(30))
    return model


@pytest.fixture
def now(monkeypatch):
    """A clock that moves only when told."""
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def accuracy(model, queries):
    return np.mean(
        [one.label == q.label for one, q in zip(model.predict(queries), queries, strict=True)]
    )


def shaped(model, action):
    with parts_of(model)[0].reading() as tables:
        return {digest for digest, did in Log(tables).shaped().items() if did == action}


def once(stage, after, act):
    """A `progress` that acts once, when so much is done."""
    acts = [act]
    return lambda now, share: now == stage and share >= after and acts and acts.pop()()


def stop():
    raise Stopped


def striped(root, count, seed=0):
    rng = np.random.default_rng(seed)
    for number in range(count):  # faint stripes tell the classes apart, and colour hides them
        stripes = 40 * np.cos(np.arange(28) * 2 * np.pi / 7 * (1 + number % 3))[:, None, None]
        pixels = rng.normal(rng.uniform(70, 190, 3), 25, (28, 28, 3)) + stripes / 2
        (folder := root / f"w{number % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    return root


def left_behind(model):
    graphs = [path for path in cache_folder().glob("graphs/*") if not path.stat().st_mode & 0o077]
    return [*model.path.parent.glob("*.tuning"), *graphs]


def test_tuning_helps_new_texts_and_undo_takes_it_back(model, texts, run):
    queries = texts(25, seed=1)
    before, answers = accuracy(model, queries), model.predict(queries)
    done = run("tune", model.path, "-m", "first")
    assert done.code == 0 and "Trained on 96 examples, and checked on 24 others." in done.out
    assert "now uses the tuned encoder" in done.out
    assert accuracy(model, queries) > before + 0.1
    assert [(c.kind, c.message) for c in model.history()] == [("tuning", "first"), ("lesson", None)]
    # What calibrates it is just what it never trained on.
    assert len(parts_of(model)[0].fitted().sample[1]) == len(shaped(model, Action.check)) == 24
    model.learn(texts(10, kinds=["rate"]))
    assert accuracy(model, texts(10, seed=2, kinds=["rate"])) > 0.3
    model.undo()
    model.undo()
    assert [one.label for one in model.predict(queries)] == [one.label for one in answers]


def test_photos_are_found_where_they_have_moved_and_tuned(checkpoints, tmp_path, run):
    model = Classifier(tmp_path / "m.ken", encoder=checkpoints / "siglip")
    model.learn(striped(tmp_path / "photos", 120))
    moved = shutil.move(tmp_path / "photos", tmp_path / "moved")
    refused = run("tune", model.path)
    assert refused.code == 1 and "cannot find 120 originals" in refused.err
    assert "--root" in refused.err
    done = json.loads(run("tune", model.path, "--root", moved, "--format", "json").out)
    assert done["kept"] and done["loss_after"] < 0.8 * done["loss_before"]
    assert done["trained"] + done["checked"] == 120 and not list(tmp_path.glob("*.tuning"))


def test_a_required_precision_keeps_its_evidence(model, texts):
    model.require(0.5)
    with pytest.raises(EverkenError, match="on a sample of traffic"):
        model.tune()
    assert not left_behind(model)
    model.require(0.5, on=texts(25, seed=1))
    before = model.requirement()
    assert model.tune().kept
    assert model.requirement().count == before.count
    assert model.requirement().answered > 0.5


def test_so_does_one_that_is_required_during_the_tuning(model):
    with pytest.raises(EverkenError, match="on a sample of traffic"):
        model.tune(progress=once("encoding", 0, lambda: model.require(0.5)))
    assert [change.kind for change in model.history()] == ["requirement", "lesson"]


def test_texts_that_are_only_alike_are_held_out_apart(checkpoints, monkeypatch, texts):
    """Were paraphrases held out together, the check would be far harder than new texts are."""
    model, rng = Classifier(encoder=checkpoints / "bert"), np.random.default_rng(0)
    model.learn(texts(30))
    spec, real = model.encoder, examples.hold_out

    def on_two_topics_a_class(z, y, *others):
        topic = 2 * y + (ranks_in_class(y) < 14)
        z = rng.normal(size=(8, 256))[topic] + 0.4 * rng.normal(size=(len(y), 256))
        held = real(z, y, *others)
        assert set(topic[held]) <= set(topic[~held])
        return held

    monkeypatch.setattr(examples, "hold_out", on_two_topics_a_class)
    with parts_of(model)[0].reading() as tables:
        assert examples.read_examples(tables, spec).held.sum() == 24


def test_the_photos_of_a_sample_of_traffic_are_needed_too(checkpoints, tmp_path):
    model = Classifier(tmp_path / "m.ken", encoder=checkpoints / "siglip")
    model.learn(striped(tmp_path / "photos", 120))
    model.require(0.5, on=striped(tmp_path / "sample", 30, seed=1))
    moved = shutil.move(tmp_path / "sample", tmp_path / "moved")
    with pytest.raises(EverkenError, match="cannot find 30 originals"):
        model.tune()
    assert model.tune(root=moved).kept
    assert (model.requirement().evidence, model.requirement().count) == ("sample", 30)
    assert sum(model.classes.values()) == 120


def test_a_tuning_that_is_no_better_changes_nothing_and_leaves_nothing(model, monkeypatch, run):
    monkeypatch.setitem(
        method.METHODS, "text", replace(method.METHODS["text"], rate=0, most_steps=1)
    )
    done = run("tune", model.path)
    assert done.code == 0 and "is unchanged" in done.out
    assert [change.kind for change in model.history()] == ["lesson"] and not left_behind(model)


def test_held_out_examples_have_no_say_in_training(model, monkeypatch):
    drawn, prepare = set(), trainer.Trainer._through_trunk

    def spied(self, reserve):
        self.inputs = [
            None if held else one for one, held in zip(self.inputs, self.examples.held, strict=True)
        ]
        drawn.update(np.array(self.examples.digests, object)[~self.examples.held])
        return prepare(self, reserve)

    monkeypatch.setattr(trainer.Trainer, "_through_trunk", spied)
    assert model.tune().kept and shaped(model, Action.train) == drawn


def test_a_stopped_tuning_goes_on_to_the_same_result(model, monkeypatch, tmp_path):
    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    model.save(tmp_path / "unbroken.ken")
    unbroken = Classifier(tmp_path / "unbroken.ken")
    unbroken.tune()
    for stage, share in (("training", 0.5), ("encoding", 0)):
        with pytest.raises(Stopped):
            model.tune(progress=once(stage, share, stop))
        assert len(model.history()) == 1
    (folder,) = left_behind(model)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    stages = []
    assert model.tune(progress=lambda stage, share: stages.append(stage)).steps == 40
    assert "training" not in stages and not folder.exists()
    assert parts_of(model)[0].spec() == parts_of(unbroken)[0].spec()


def test_ctrl_c_says_whether_progress_is_saved(model, monkeypatch, run):
    def interrupt(*_):
        raise KeyboardInterrupt

    for step, saved in (("read_examples", False), ("names_by", True)):
        with monkeypatch.context() as patch:
            patch.setattr(f"everken.tune.run.{step}", interrupt)
            stopped = run("tune", model.path)
        assert stopped.code == 130 and ("saved in m.ken.tuning" in stopped.err) == saved


def test_forgetting_reaches_a_checkpoint_and_a_tuning_under_way(model):
    with pytest.raises(Stopped):
        model.tune(progress=once("training", 0, stop))
    assert left_behind(model)
    model.forget(examples=[model.examples()[0].id])
    assert not left_behind(model)
    for stage in ("training", "encoding"):
        forget = once(stage, 0, lambda: model.forget(examples=[model.examples()[0].id]))
        with pytest.raises(EverkenError, match=r"removed meanwhile|is gone"):
            model.tune(progress=forget)
        assert not left_behind(model) and not parts_of(model)[0].spec().tuning


def test_a_damaged_checkpoint_costs_only_time(model):
    with pytest.raises(Stopped):
        model.tune(progress=once("training", 0, stop))
    (file,) = left_behind(model)[0].iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert model.tune().kept


def test_what_it_does_not_train_on_is_encoded_too(model, texts, monkeypatch):
    monkeypatch.setattr(examples, "_MOST_EXAMPLES", 100)
    model.learn([Text("w1 w2", UNKNOWN), Text("w3 w4", UNKNOWN)])
    done = model.tune(progress=once("training", 0, lambda: model.learn(texts(3, kinds=["rate"]))))
    assert done.kept and done.trained + done.checked == 100
    with parts_of(model)[0].reading() as tables:
        rows = tables.first_by_digest(999)
    assert "rate" in rows.labels
    np.testing.assert_allclose(rows.embeddings, model.embed([*map(Text, rows.texts)]), atol=1e-5)


def test_a_second_tuning_must_beat_the_first_on_what_neither_has_seen(model, texts, monkeypatch):
    first, trained = model.tune(), shaped(model, Action.train)
    again = model.tune()
    assert not again.kept and again.accuracy_before == first.accuracy_after
    model.learn(texts(30, kinds=["rate"]))
    assert model.tune().kept and trained.isdisjoint(shaped(model, Action.check))


def test_training_ends_in_time_for_the_rest(model, now):
    def slow(stage, share):
        now.seconds += 2 * (stage == "training")
        shares.append(share)

    shares = []
    done = model.tune(minutes=1, progress=slow)
    assert 20 < done.steps < 30 and now.seconds < 60
    assert shares == sorted(shares) and shares[-1] == 1


def test_too_few_minutes_are_refused_and_an_overrun_is_stopped(model, now):
    with pytest.raises(EverkenError, match=r"too few to train.* to 1 or more"):
        model.tune(minutes=0.2)
    assert not left_behind(model)
    with pytest.raises(EverkenError, match="ran out while encoding"):
        model.tune(progress=once("training", 0.849, lambda: setattr(now, "seconds", 600)))
    assert len(model.history()) == 1 and model.tune().kept


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--minutes", "0"], "--minutes must be a positive number"),
        (["--minutes", "nan"], "--minutes must be a positive number"),
        (["--root", "absent"], "no such folder"),
        (["--device", "abacus"], "abacus"),
    ],
)
def test_bad_options_get_one_line(model, run, words, complaint):
    done = run("tune", model.path, *words)
    assert done.code == 1 and complaint in done.err and done.err.count("\n") == 1


def test_models_that_cannot_be_tuned_say_why(checkpoints, texts, clusters):
    vectors, few, one = Classifier(), *(Classifier(encoder=checkpoints / "bert") for _ in "ab")
    vectors.learn(*clusters(5, 20))
    few.learn(texts(5))
    one.learn(texts(60, kinds=["card"]))
    reasons = {vectors: "cannot be tuned", few: r"teach it about \d+ more", one: "two classes"}
    for model, reason in (reasons | {Classifier(): "no classes yet"}).items():
        with pytest.raises(EverkenError, match=reason):
            model.tune()


def test_a_few_long_texts_are_left_out_of_training_and_keep_their_windows(model):
    filler = " ".join(f"W{n} w{n + 1} w{n + 2} w7 w8 w9 w1 w2." for n in range(30))
    model.learn([Text(f"{filler} Card card card.", "card")])
    done = model.tune()
    assert done.kept and done.trained + done.checked == 120
    with parts_of(model)[0].reading() as tables:
        assert len(list(tables.windowed())) == 1
