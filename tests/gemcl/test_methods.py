"""One suite for every method, and what a run promises."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from everken import Classifier
from everken.errors import EverkenError, EverkenWarning
from everken.research.data.datasets import load_dataset
from everken.research.episodic import embeddings
from everken.research.episodic.learners.base import EpisodicLearner
from everken.research.episodic.methods import METHODS
from everken.research.recipes import plan_recipe


def test_every_method_of_the_paper_is_found():
    heads = "gemcl gemcl-map prototypical mtlr pglr pglr-norm pglr-opt"
    others = "oml oml-linear anml pretrained random"
    assert {*heads.split(), *others.split()} <= set(METHODS.names())


def test_resuming_keeps_the_best_checkpoint_and_the_log(train, interrupt, tmp_path):
    changes = ["method=oml", "validation.every=3", "validation.after=0"]
    whole = train(tmp_path / "whole", *changes)
    interrupt(4)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", *changes)
    resumed = train(tmp_path / "cut", *changes)
    assert resumed | {"seconds": 0} == whole | {"seconds": 0}
    for file in ("encoder/weights.safetensors", "log.jsonl"):
        assert (tmp_path / "cut" / file).read_bytes() == (tmp_path / "whole" / file).read_bytes()
    ends = [load_file(tmp_path / name / "checkpoint.safetensors") for name in ("cut", "whole")]
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_the_papers_recipe_runs_and_keeps_its_best_checkpoint(classes, tmp_path):
    from everken.research.runs.execute import execute

    changes = ["data.size=16", "train.steps=6", "train.ways=4", "train.shots=2", "train.queries=2"]
    changes += ["validation.every=1", "validation.shots=3", "test.shots=3", "test.episodes=2"]
    result = execute(plan_recipe("folder", "paper", changes), classes, tmp_path)
    lines = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    scores = {line["step"]: line["validation"] for line in lines if "validation" in line}
    assert min(scores) == 4
    assert result["validation"]["accuracy"] == pytest.approx(max(scores.values()), abs=1e-5)


@pytest.mark.parametrize("method", ["prototypical", "anml"])
def test_the_classifier_embeds_as_the_run_did(train, classes, tmp_path, method):
    train(tmp_path, f"method={method}")
    first = load_dataset(".", classes, 8, 3).test.names[0]
    embedded = Classifier(encoder=tmp_path / "encoder").embed(classes / first)
    cached = load_file(tmp_path / "embeddings.safetensors")["test/z"][:8]
    np.testing.assert_allclose(embedded, cached, atol=1e-4)


def test_oml_keeps_its_meta_learnt_hidden_layer_unless_its_run_is_older(train, interrupt, tmp_path):
    train(tmp_path / "new", "method=oml")
    learnt = load_file(tmp_path / "new" / "checkpoint.safetensors")["model/head.0.weight"]
    kept = load_file(tmp_path / "new" / "embeddings.safetensors")["kept_layer/weight"]
    assert torch.equal(kept, learnt)

    interrupt(3)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "old", "method=oml")
    record = json.loads((tmp_path / "old" / "run.json").read_text())
    del record["settings"]["test"]["hidden_layer"], record["identity"]["test.hidden_layer"]
    (tmp_path / "old" / "run.json").write_text(json.dumps(record))
    with pytest.warns(EverkenWarning, match="test.hidden_layer was null"):
        train(tmp_path / "old", "method=oml")
    assert "kept_layer/weight" not in load_file(tmp_path / "old" / "embeddings.safetensors")


def test_a_trial_never_scores_the_test_classes(train, tmp_path):
    result = train(tmp_path, "method=pglr", "split=validation", "test.shots=99")
    assert result["accuracy"] == result["validation"]["accuracy"]
    assert result["accuracy"] == max(trial["accuracy"] for trial in result["trials"])


def test_turned_validation_classes_make_longer_episodes(train, tmp_path):
    changes = ("split=validation", "validation.ways=24", "validation.turns=3")
    assert train(tmp_path, *changes)["episodes"]["ways"] == 24  # of 8 classes


def test_a_pretraining_trial_is_scored_on_classes_that_it_has_not_seen(learner_of):
    trial, final = (
        learner_of("method=pretrained", f"split={split}") for split in ("validation", "test")
    )
    validation = set(trial.context.validation.names)
    assert validation.isdisjoint(trial.training_images().names)
    assert final.feed.classes == trial.feed.classes + len(validation)


def test_a_finished_run_is_not_repeated(train, tmp_path, monkeypatch):
    first = train(tmp_path)
    monkeypatch.delattr(EpisodicLearner, "step")
    assert train(tmp_path, "log_every=5") == first


def test_data_may_move_but_not_change(train, interrupt, classes, tmp_path):
    moved = shutil.copytree(classes, tmp_path / "moved")
    changed = shutil.copytree(classes, tmp_path / "changed")
    (changed / "class 3" / "0.png").unlink()
    interrupt(2)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run")
    with pytest.raises(EverkenError, match="other classes or images"):
        train(tmp_path / "run", data=changed)
    assert train(tmp_path / "run", data=moved)["steps"] == 6
    with pytest.raises(EverkenError, match="has finished, on the data in"):
        train(tmp_path / "run", data=changed)


def test_pretraining_validates_classes_too_small_to_hold_images_out(train, classes, tmp_path):
    few = shutil.copytree(classes, tmp_path / "few", ignore=shutil.ignore_patterns("[4-7].png"))
    sizes = [f"{part}.{key}=2" for part in ("validation", "test") for key in ("shots", "queries")]
    result = train(tmp_path / "run", "method=pretrained", "validation.every=6", *sizes, data=few)
    assert result["chosen_step"] == 6


def test_a_failure_to_compile_is_one_line_and_the_run_goes_on_without(train, tmp_path, monkeypatch):
    def no_compiler(graph, inputs):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=no_compiler))
    with pytest.raises(EverkenError, match=r"No working C\+\+ .* --set train.compile=never$"):
        train(tmp_path, "train.compile=always")
    assert train(tmp_path, "train.compile=never")["steps"] == 6


def test_a_wide_backbone_embeds_few_images_at_once(learner_of, monkeypatch):
    learner, batches = learner_of("method=anml"), []
    learner.backbone.register_forward_pre_hook(lambda _, inputs: batches.append(len(inputs[0])))
    monkeypatch.setitem(embeddings.VALUES_AT_ONCE, "cpu", 10 * 22**2 * 8)
    assert len(embeddings.embed(learner, learner.context.validation).z) == sum(batches) == 64
    assert max(batches) == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("method=pgrl", "nearest is 'pglr'"),
        ("test.shots=6", r"test episodes need 2 classes of 9 images .* but 0 of the 8"),
        ("train.shots=7", "train episodes need"),
        ("test.episodes=0", "test.episodes must be a whole number, above 0, not 0"),
        ("train.rate=-1", "train.rate must be a number, at least 0, not -1"),
        ("train.queries=0", "1 query"),
        ("data.name=omniglot", "no data set at"),
        ("data.mean=0.1,0.2", "one for each channel"),
        ("backbone.name=resnet", "no backbone 'resnet'"),
        ("backbone.name=anml", "at least 22 pixels"),
        ("prior.estimator=means", "nearest is 'mean'"),
        ("precision=half", "unknown precision 'half'"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(train, tmp_path, change, message):
    with pytest.raises(EverkenError, match=message):
        train(tmp_path / "run", change)
    assert not (tmp_path / "run").exists()
