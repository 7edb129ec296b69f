"""Saving, merging, moving to another encoder and pickling replace nothing, and expose nothing."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everken import Classifier, EverkenError, Text

pytestmark = [
    pytest.mark.usefixtures("toys"),
    pytest.mark.filterwarnings("ignore::everken.EverkenWarning"),
]
FIXTURES = Path(__file__).parents[1] / "fixtures"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def taught(path, *words, **options):
    model = Classifier(path, encoder="words", **options)
    model.learn([Text(word) for word in words], [word[0] for word in words])
    return model


def assert_refused(model, path):
    before = Path(path).read_bytes()
    with pytest.raises(EverkenError, match="overwrite"):
        model.save(path)
    assert Path(path).read_bytes() == before


def test_saving_replaces_no_other_model_or_file_unless_told():
    model = taught("m.ken", "apple", "bean")
    model.forget(Text("bean"))
    taught("other.ken", "apricot", "bean")
    Path("notes.txt").write_text("mine")
    Path("cut.ken").write_bytes(Path("other.ken").read_bytes()[:20_000])
    for path in ("other.ken", "notes.txt", "cut.ken"):
        assert_refused(model, path)
        model.save(path, overwrite=True)
        assert Classifier(path).classes == {"a": 1}


def test_a_copy_that_has_since_been_taught_is_another_model():
    model = taught("m.ken", "apple")
    model.save("fork.ken")
    Classifier("fork.ken").learn(Text("bean"), "b")
    assert_refused(model, "fork.ken")
    model.learn(Text("corn"), "c")
    model.forget(Text("apple"))
    assert_refused(model, "fork.ken")


@pytest.mark.parametrize("origin", ["new", "memory", "model-v1.ken", "model-v2.ken"])
def test_saving_again_over_a_backup_works_after_any_change(origin):
    if origin in ("new", "memory"):
        model = Classifier("m.ken" if origin == "new" else None)
        model.learn(np.eye(4), list("abcd"))
        model.save("backup.ken")
    else:
        model = Classifier(shutil.copyfile(FIXTURES / origin, "m.ken"))
        shutil.copyfile("m.ken", "backup.ken")
    width, first = model.info()["encoder"]["dim"], model.examples()[0]
    changes = [
        lambda: None,
        lambda: model.forget(examples=[first.id]),
        lambda: model.learn(np.ones(width), "fresh"),
        lambda: model.rename("fresh", "renamed"),
        model.undo,
        lambda: model.set_head("prototype"),
    ]
    if origin in ("new", "memory"):
        changes += [model.forget_history, lambda: model.forget([np.eye(4), np.ones(4)])]
    for change in changes:
        change()
        model.save("backup.ken")
        saved = Classifier("backup.ken")
        assert (saved.examples(), saved.history()) == (model.examples(), model.history())


def test_a_damaged_model_does_not_replace_its_backup():
    taught("m.ken", "apple", "bean").save("backup.ken")
    Path("m.ken").write_bytes(Path("m.ken").read_bytes().replace(b"apple", b"apply"))
    with pytest.raises(EverkenError, match=r"m\.ken: the model file is damaged"):
        Classifier("m.ken").save("backup.ken")
    assert Classifier("backup.ken").check().examples == 2


def test_a_script_that_is_run_again_saves_over_its_own_result():
    taught(None, "apple").save("m.ken")
    taught(None, "apple").save("m.ken")
    assert Classifier("m.ken").classes == {"a": 1}


def test_embedding_replaces_only_embeddings(run):
    Path("texts.csv").write_text("text,label\napple,a\n")
    np.savez("mine.npz", results=np.ones(3))
    before, words = Path("mine.npz").read_bytes(), ("embed", "texts.csv", "--encoder=words")
    assert "--overwrite" in run(*words, "--out=mine.npz").err
    assert Path("mine.npz").read_bytes() == before
    assert run(*words, "--out=mine.npz", "--overwrite").code == 0
    assert run(*words, "--out=mine.npz").code == 0


def test_a_refused_first_change_leaves_no_file():
    with pytest.raises(EverkenError):
        Classifier("m.ken", head="experts").learn(np.eye(3), list("abc"))
    model = Classifier("m.ken")
    with pytest.raises(EverkenError), model.expecting(classes={"a": 1}):
        model.learn(np.eye(3), list("abc"))
    assert not os.listdir()


@posix
def test_what_is_derived_from_a_private_model_is_private():
    model = taught("m.ken", "apple", "bean")
    os.chmod("m.ken", 0o600)
    public = taught("public.ken", "corn")
    model.save("saved.ken")
    model.reencode("words", "moved.ken")
    Classifier("merged.ken").merge("public.ken", model)
    public.merge(model)
    (in_memory := Classifier()).merge(model)
    in_memory.save("by-memory.ken")
    copy.deepcopy(model).save("copied.ken")
    model.embed(Text("private"), out="embedded.npz")
    model.sort([Text("apple pie")], out="sorted.csv")
    assert {name: os.stat(name).st_mode & 0o777 for name in os.listdir()} == dict.fromkeys(
        os.listdir(), 0o600
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can name a file once it is whole")
@pytest.mark.parametrize("verb", ["save('copy.ken')", "reencode('handwriting', 'copy.ken')"])
def test_no_copy_outlives_a_kill(photos, tmp_path, verb):
    (tmp_path / "temporary").mkdir()
    Classifier("m.ken", encoder="handwriting").learn(photos)
    script = f"""if 1:
        import os, everken
        os.fsync = lambda file: os.kill(os.getpid(), 9)
        everken.Classifier("m.ken").{verb}"""
    environment = os.environ | {"TMPDIR": "temporary", "EVERKEN_CACHE_MB": "0"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == -9
    assert (sorted(os.listdir()), os.listdir("temporary")) == (["m.ken", "photos", "temporary"], [])


def test_another_encoder_keeps_the_settings(photos, tiny_encoder, run):
    options = {"head": "kernel", "fit": "pad"}
    Classifier("m.ken", encoder=tiny_encoder, **options).learn(photos)

    def settings(name, *words):
        assert run("reencode", "m.ken", "--out", name, *words).code == 0
        about = Classifier(name).info()
        return about["head"], about["encoder"]["preprocessing"]["fit"]

    assert settings("a.ken", "--encoder", tiny_encoder) == ("kernel", "pad")
    assert settings("b.ken", "--encoder", "colours") == ("kernel", "pad")
    told = settings("c.ken", "--encoder", tiny_encoder, "--no-int8", "--fit=crop")
    assert told == ("kernel", "crop")


def outcome(model):
    answers = model.predict([Text("a b"), Text("cooking")], top=9)
    chances = [{c.label: round(c.probability, 6) for c in one.top} for one in answers]
    return model.info(), chances


sites = st.fixed_dictionaries(
    {
        "words": st.sets(st.sampled_from(["apple", "acorn", "bean", "corn"]), min_size=1),
        "described": st.dictionaries(
            st.sampled_from(["a", "cooking"]), st.sampled_from([None, "fruit", "food"])
        ),
        "names": st.booleans(),
        "head": st.sampled_from(["pooled", "pooled", "prototype"]),
    }
)


@given(st.lists(sites, min_size=2, max_size=3), st.booleans())
def test_merging_gives_one_result_in_any_order_or_is_refused(given_sites, settled):
    def made(site):
        model = taught(None, *sorted(site["words"]), names=site["names"], head=site["head"])
        if site["described"]:
            model.describe(site["described"])
        return model

    outcomes = []
    for order in permutations(map(made, given_sites)):
        merged = Classifier(head="pooled", names=False) if settled else Classifier()
        try:
            merged.merge(*order)
        except EverkenError:
            outcomes.append(None)
            assert not merged.history()
        else:
            outcomes.append(outcome(merged))
    assert outcomes == outcomes[:1] * len(outcomes)
    texts = [
        {s["described"].get(label) for s in given_sites} - {None} for label in ("a", "cooking")
    ]
    alike = len({(site["names"], site["head"]) for site in given_sites}) == 1
    assert bool(outcomes[0]) == (max(map(len, texts)) < 2 and (settled or alike))
    if outcomes[0] and alike and not settled:
        first, *others = map(made, given_sites)
        first.merge(*others)
        assert outcome(first) == outcomes[0]


def test_a_clash_is_named_and_can_be_settled(run):
    taught("a.ken", "apple").describe({"cooking": None, "a": "fruit"})
    taught("b.ken", "bean", names=False).describe("a", "food")
    assert "a.ken uses its labels as descriptions, and b.ken does not" in (
        run("merge", "m.ken", "b.ken", "a.ken").err
    )
    assert "a.ken describes 'a' as 'fruit', and b.ken describes 'a' as 'food'" in (
        run("merge", "m.ken", "a.ken", "b.ken", "--no-names").err
    )
    assert not Path("m.ken").exists()
    Classifier("b.ken").describe("a", "fruit")
    assert run("merge", "m.ken", "b.ken", "a.ken", "--no-names").code == 0
    assert "cooking" in outcome(Classifier("m.ken"))[1][0]


def test_without_names_a_bare_description_follows_a_rename():
    renamed, direct = (taught(None, "apple", "bean", names=False) for _ in "12")
    plain = outcome(direct)
    renamed.describe("refund")
    renamed.rename("refund", "cooking")
    direct.describe("cooking")
    assert outcome(renamed) == outcome(direct)
    direct.undo()
    direct.describe("a")
    direct.undo()
    assert outcome(direct) == plain


@pytest.mark.parametrize("path", [None, "m.ken"])
def test_a_classifier_can_be_pickled_and_copied(path):
    model = taught(path, "apple", "bean")
    unpickled, copied = pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    assert outcome(unpickled) == outcome(copied) == outcome(model)
    copied.forget(label="a")
    unpickled.learn(Text("corn"), "c")
    assert list(model.classes) == ["a", "b", "c"][: 3 if path else 2]
    empty = pickle.loads(pickle.dumps(Classifier(encoder="words", head="prototype")))
    empty.learn(Text("corn"), "c")
    assert empty.info()["head"] == "prototype"
