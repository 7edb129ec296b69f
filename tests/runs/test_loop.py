import json
import shutil
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from everken.errors import EverkenError
from everken.research.recipes import plan_recipe
from everken.research.reports import write_report
from everken.research.runs.checkpoint import FILE, parse_checkpoint
from everken.research.runs.execute import execute
from everken.research.runs.folder import Run
from everken.research.runs.loop import train_steps
from everken.research.runs.records import read_result


class Counter:
    """Adds each step's index to a total, and may go wrong at one of them."""

    def __init__(self, bad_loss=None, bad_weight=None):
        self.total, self.bad_loss, self.bad_weight = torch.zeros(()), bad_loss, bad_weight

    def step(self, index, notes):
        self.total += float("inf") if index == self.bad_weight else index
        notes["steps"] = notes.get("steps", 0) + 1
        return {"loss": float("nan") if index == self.bad_loss else index}

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


def count(folder, counter, *changes):
    plan = plan_recipe("toy", None, ["checkpoint_seconds=0", "log_every=1", *changes])
    with Run(folder, plan).opened() as run:
        return train_steps(run, counter, 5, counter.step)


@pytest.mark.parametrize("fault", [{"bad_loss": 3}, {"bad_weight": 3}])
def test_a_non_finite_step_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, fault):
    with pytest.raises(EverkenError, match="not finite at step 4; the checkpoint of step 3"):
        count(tmp_path, Counter(**fault))
    state, progress = parse_checkpoint((tmp_path / FILE).read_bytes(), tmp_path)
    assert (float(state["total"]), progress.step) == (3, 3)


def test_resuming_mends_both_logs(tmp_path):
    with pytest.raises(EverkenError):
        count(tmp_path, Counter(bad_weight=3))
    with (tmp_path / "log.jsonl").open("a") as log:
        log.write('{"step": 5, "lo')
    counter = Counter()
    assert count(tmp_path, counter).notes == {"steps": 5}
    assert counter.total == 10
    lines = (tmp_path / "log.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == [{"step": n + 1, "loss": n} for n in range(5)]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert {event.step: event.value for event in events} == {n + 1: n for n in range(5)}


def test_a_run_records_how_it_was_made(tmp_path):
    count(tmp_path, Counter(), "seed=4")
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["settings"]["seed"] == 4
    assert record["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert record["hardware"]["processor"]


def test_other_settings_are_refused_by_name(tmp_path):
    count(tmp_path, Counter())
    with pytest.raises(EverkenError, match=r"threshold was 0\.9 and is now 0\.5"):
        count(tmp_path, Counter(), "threshold=0.5")


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(EverkenError, match="is not a run"):
        count(tmp_path, Counter())
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


def test_a_run_in_progress_is_not_started_twice(tmp_path):
    with Run(tmp_path, plan_recipe("toy")).opened() as first:
        first.start()
        with pytest.raises(EverkenError, match="another process"):
            count(tmp_path, Counter())
        with pytest.raises(EverkenError, match="has not finished"):
            read_result(tmp_path)


def test_a_damaged_checkpoint_is_named(tmp_path):
    count(tmp_path, Counter())
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:20])
    with pytest.raises(EverkenError, match="is damaged"):
        count(tmp_path, Counter())


@pytest.fixture
def first_format(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run-v1", tmp_path / "run")


def test_a_run_of_the_first_format_reports_and_resumes(first_format, tmp_path):
    from everken.research.episodic.embeddings import load_features

    record = read_result(first_format)
    assert "| GeMCL |" in write_report([first_format], tmp_path).read_text(encoding="utf-8")
    plan = plan_recipe(str(first_format / "recipe.toml"))
    assert execute(plan, None, first_format) == record
    assert load_features(Run(first_format, plan)).test.z.shape[1] == record["dim"]
    state, progress = parse_checkpoint((first_format / FILE).read_bytes(), first_format)
    assert progress.step == 2
    assert "model/backbone.0.weight" in state


def test_newer_formats_are_refused(first_format):
    for name in ("result.json", FILE):
        content = (first_format / name).read_bytes()
        for old in (b'"format": 1', rb"\"format\": 1"):
            content = content.replace(old, old[:-1] + b"2")
        (first_format / name).write_bytes(content)
    with pytest.raises(EverkenError, match="newer everken"):
        read_result(first_format)
    with pytest.raises(EverkenError, match="newer everken"):
        parse_checkpoint((first_format / FILE).read_bytes(), first_format)
