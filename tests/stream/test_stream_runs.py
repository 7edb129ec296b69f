import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import stats
from typer.testing import CliRunner

from everken.cli.app import app
from everken.cli.research import recipes
from everken.errors import EverkenError
from everken.research.recipes import plan_recipe
from everken.research.reports import write_report
from everken.research.runs.checkpoint import parse_checkpoint
from everken.research.runs.execute import execute
from everken.research.runs.folder import Run
from everken.research.stream import setup
from everken.research.stream.learners.vc_bml import VcBml
from everken.research.stream.trained import TrainedRun

FIXTURES = Path(__file__).parent.parent / "fixtures" / "stream"


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "vc-bml"
    train(folder, "grow=false")
    return folder


def state(folder):
    return load_file(folder / "checkpoint.safetensors")


@pytest.mark.parametrize("scale", ["paper", "fast", "medium", "small"])
def test_matched_experts_get_what_vc_bml_gets_and_no_more(scale):
    matched, vc_bml = (plan_recipe(name, scale).settings for name in ("experts-matched", "stream"))
    for key in ("width", "size", "datasets", "steps", "batch", "wide", "seed"):
        assert matched[key] == vc_bml[key]
    assert matched["tasks_per_update"] == vc_bml["batch"]
    assert (matched["backbone"], matched["muon_rate"], matched["averaging"]) == ("conv4", 0, 0)


@pytest.mark.parametrize("scale", ["fast", "medium", "small"])
def test_no_scale_stiffens_bomvis_prior(scale):
    def stiffness(scale):
        own = Run(Path(), plan_recipe("stream", scale, ["method=bomvi"])).method_settings
        return own.kl_weight / np.exp(own.log_variance)

    assert stiffness(scale) == pytest.approx(stiffness("paper"), rel=0.01)


def test_each_data_set_has_its_published_settings_unless_overridden_or_untold():
    def steps(*changes):
        run = Run(Path(), plan_recipe("stream", "paper", changes))
        return [turn.inner_steps for turn in setup.turn_settings(run)]

    assert steps() == [1, 5, 3, 3]
    assert steps("inner_steps=2") == [2] * 4
    assert steps("stage_steps=100") == steps("schedule=blend") == [3] * 4


def schedule(scale, *changes):
    turns = setup.turn_settings(Run(Path(), plan_recipe("stream", scale, changes)))
    keys = ("inner_steps", "inner_rate", "kl_weight", "outer_rate")
    return [[getattr(turn, key, None) for turn in turns] for key in keys]


@pytest.mark.parametrize("scale", ["paper", "fast", "medium", "small"])
def test_table_2_is_offered_at_every_scale_and_is_the_default_of_the_two_largest(scale):
    table_2 = [[1, 5, 3, 3], [0.1, 0.1, 0.1, 0.05], [0.05, 0.005, 1, 1], [1e-3, 1e-3, 1e-4, 1e-4]]
    assert schedule(scale, "paper_schedule=true") == table_2
    assert (schedule(scale) == table_2) == (scale in ("paper", "fast"))
    assert schedule(scale, "paper_schedule=true", "method=ftml")[3] == [1e-3] * 4


def test_the_listing_of_a_recipe_shows_what_each_turn_takes(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    recipes("stream", "small", ["paper_schedule=true"])
    listing = " ".join(capsys.readouterr().out.split())
    assert "outer_rate in turn 0.001, 0.001, 0.0001, 0.0001 " in listing
    assert "inner_steps in turn 1, 5, 3, 3 " in listing
    assert "test_steps 3 " in listing


def test_each_turn_may_have_its_own_outer_rate(train, tmp_path):
    train(tmp_path / "one", "method=ftml", "datasets=toy-red", "outer_rate=0.02")
    train(tmp_path / "two", "method=ftml", "outer_rates=0.02,1e-12")
    one, two = (state(tmp_path / name)["rows/values/mean"] for name in ("one", "two"))
    torch.testing.assert_close(two, one)


def test_stiff_bomvi_has_vc_bmls_prior_at_every_turn():
    def priors(method):
        turns = setup.turn_settings(
            Run(Path(), plan_recipe("stream", "small", [f"method={method}"]))
        )
        return [(turn.kl_weight * turn.outer_kl_scale, turn.log_variance) for turn in turns]

    assert priors("bomvi-stiff") == priors("vc-bml")
    assert priors("bomvi-stiff")[-1] == (1 / 16000, -10)


def test_every_scale_measures_forgetting_on_the_same_tasks():
    scales = ("paper", "fast", "medium", "small")
    assert {plan_recipe("stream", scale).settings["turn_tasks"] for scale in scales} == {100}


def test_forgetting_is_a_paired_drop_whatever_is_tested_in_between(train, tmp_path):
    tests = ("method=ftml", "turn_tasks=12", "test_tasks=20", "outer_rate=0.1")
    rare, often = (train(tmp_path / str(n), *tests, f"tests_per_turn={n}") for n in (1, 3))
    assert rare["forgetting"] == often["forgetting"]
    notes = parse_checkpoint((tmp_path / "1" / "checkpoint.safetensors").read_bytes(), Path())[
        1
    ].notes
    after, end = (test["scores"]["toy-red"]["accuracy"][:12] for test in notes["tests"][1:])
    drops = np.subtract(after, end)
    expected = [drops.mean(), 1.96 * stats.sem(drops)]
    assert rare["forgetting"] == {"toy-red": pytest.approx(expected, abs=1e-5)}
    page = write_report([tmp_path / "1"], tmp_path / "report").read_text(encoding="utf-8")
    assert f"| {100 * expected[0]:.1f} (±{100 * expected[1]:.1f}) |" in page


def test_components_specialise_on_the_toy_stream(tmp_path):
    result = execute(plan_recipe("stream-toy"), None, tmp_path / "run")
    turns = np.array([shares + [0] * (3 - len(shares)) for shares in result["shares"]])
    assert (turns.reshape(3, 20, 3)[:, 10:].mean(1).diagonal() > 0.8).all()
    assert np.argmax(list(result["test_weights"].values()), 1).tolist() == [0, 1, 2]
    page = write_report([tmp_path / "run"], tmp_path / "report").read_text()
    assert f"{100 * result['accuracy']:.1f} |" in page
    assert (tmp_path / "report" / "stream-responsibilities.png").exists()


@pytest.mark.parametrize(("stage_steps", "expected"), [(0, [3]), (2, [2, 4])])
def test_stages_end_with_data_sets_or_on_the_clock(
    train, tmp_path, monkeypatch, stage_steps, expected
):
    ends = []
    monkeypatch.setattr(VcBml, "begin_stage", lambda _, rng: ends.append(rng.path[2]))
    train(tmp_path, f"stage_steps={stage_steps}")
    assert ends == expected


def test_a_run_stopped_during_a_trial_resumes_exactly(train, tmp_path, monkeypatch):
    whole, observe = train(tmp_path / "whole"), VcBml.observe

    def failing(learner, tasks, rng):
        if rng.path[2] == 5:
            raise KeyboardInterrupt
        return observe(learner, tasks, rng)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(VcBml, "observe", failing)
        train(tmp_path / "parts", "checkpoint_seconds=0")
    parts = train(tmp_path / "parts")
    torch.testing.assert_close(state(tmp_path / "parts"), state(tmp_path / "whole"), rtol=0, atol=0)
    assert (parts["turns"], parts["shares"]) == (whole["turns"], whole["shares"])


def test_a_study_reports_its_variants(tmp_path):
    recipe = tmp_path / "study.toml"
    recipe.write_text(
        'experiment = "stream_study"\ndefault_scale = "small"\nbase = "stream-toy"\n[variants]\n'
        'osaka.method = "osaka"\nexperts.method = "experts"\n'
    )
    changes = ["steps=1", "width=4", "test_tasks=2", "turn_tasks=2", "monitor_tasks=2"]
    execute(plan_recipe(str(recipe), None, changes), None, tmp_path / "run")
    page = write_report([tmp_path / "run"], tmp_path / "report").read_text(encoding="utf-8")
    assert all(part in page for part in ("| OSAKA |", "Task boundaries", "Every class in one"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("method=vcbml", "nearest is 'vc-bml'"),
        ("weigh=steps", "nearest is 'step'"),
        ("schedule=blended", "nearest is 'blend'"),
        ("patience=99", "cannot exceed trial_steps"),
        ("outer_rates=0.1", "one rate for each of 2 turns"),
        ("paper_schedule=true inner_steps=2", "decides inner_steps"),
        ("paper_schedule=true outer_rate=0.1", "use outer_rates"),
        ("batch=0", "batch must be a whole number, above 0"),
        ("ways=1", "ways must be a whole number, at least 2"),
        ("shots=30", "need 3 classes of 35 images"),
        ("datasets=cifar-fs", "needs --data"),
        ("wide.ways=20", "takes any ways, such as experts"),
        ("blocks=2", "not a setting of vc-bml"),
        ("start_from=nowhere", "is not a run"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(train, tmp_path, change, message):
    with pytest.raises(EverkenError, match=message):
        train(tmp_path / "run", *change.split())
    assert not (tmp_path / "run").exists()


def test_a_run_cannot_start_from_another_shape(train, run, tmp_path):
    with pytest.raises(EverkenError, match="has width = 4"):
        train(tmp_path / "run", "grow=false", "width=8", f"start_from={run}")


def test_divergence_stops_the_run(train, tmp_path):
    with pytest.raises(EverkenError, match="not finite"):
        train(tmp_path, "inner_rate=1e30")


def support_of(photos, folder, classes):
    for number in range(classes):
        shutil.copytree(photos / "red" / f"red {number:02}", folder / f"class {number}")
    return folder


def test_adapt_predicts_each_query_as_it_would_alone(run, photos, tmp_path):
    support = support_of(photos, tmp_path, 2)
    for file in sorted((support / "class 1").iterdir())[1:]:
        file.unlink()

    def adapt(query):
        arguments = ["adapt", str(run), str(support), str(query), "--format", "jsonl"]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return [json.loads(line) for line in result.stdout.splitlines()]

    among, (alone,) = adapt(photos / "red" / "red 00"), adapt(photos / "red" / "red 00" / "0.png")
    assert len(among) == 8
    assert sorted(candidate["label"] for candidate in alone["top"]) == ["class 0", "class 1"]
    assert among[0]["probability"] == pytest.approx(alone["probability"], abs=1e-5)


@pytest.mark.parametrize(
    ("classes", "message"), [(1, "at least two classes"), (4, "has 3 outputs")]
)
def test_adapt_refuses_too_few_or_too_many_classes(run, photos, tmp_path, classes, message):
    with pytest.raises(EverkenError, match=message):
        TrainedRun(run).adapt_to(support_of(photos, tmp_path, classes))


def test_a_loaded_run_goes_on_learning(run, photos):
    trained, files = TrainedRun(run), sorted(photos.glob("red/red 0[01]/*"))
    labels = [file.parent.name for file in files]
    before = trained.adapt(files, labels).probabilities(files)
    assert np.array_equal(before, TrainedRun(run).adapt(files, labels).probabilities(files))
    trained.begin_stage()
    for tasks in trained.tasks(photos / "red", steps=2):
        trained.observe(tasks)
    assert not np.allclose(trained.adapt(files, labels).probabilities(files), before)


@pytest.mark.parametrize("method", ["vc-bml", "experts"])
def test_runs_of_the_first_format_still_predict_the_same(method):
    pixels = list((np.arange(5 * 16 * 16 * 3) ** 2 % 251).astype("u1").reshape(5, 16, 16, 3))
    adapted = TrainedRun(FIXTURES / f"{method}-1").adapt(pixels[:4], ["a", "a", "b", "b"])
    expected = json.loads((FIXTURES / f"{method}-1" / "expected.json").read_text())
    assert adapted.probabilities(pixels[4:])[0] == pytest.approx(expected, abs=1e-3)
