"""Methods and backbones from outside the package, as the docs show them."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from everken import Classifier
from everken.errors import EverkenError
from everken.research.episodic.methods import find_method
from everken.research.recipes import plan_recipe
from everken.research.runs.execute import execute

DOCS = Path(__file__).parents[2] / "docs" / "papers"
BRIEF = ["train.steps=2", "test.episodes=2"]
LEARNER = """
from pydantic import Field
from everken.research.episodic.learners.pretrained import Pretrained
from everken.research.settings import Settings

class Penalty(Settings):
    weight: float = Field(0.0, ge=0, lt=100)
    layers: tuple[int, ...] = (0,)

class Own(Settings):
    penalty: Penalty = Penalty()

class Penalised(Pretrained):
    settings_type = Own

    def loss(self):
        figures = super().loss()
        return figures | {"loss": figures["loss"] + self.method_settings.penalty.weight}

LEARNER = Penalised
"""
BACKBONE = """
from torch import nn

def build(architecture):
    inputs = architecture["channels"] * architecture["size"] ** 2
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, architecture["widths"][0]))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(group, name, target):
        (folder := tmp_path / f"{name}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def train(out, *changes):
    return execute(plan_recipe("episodic-toy", None, [*BRIEF, *changes]), None, Path(out))


def test_the_reptile_tutorial(run, install):
    code, check = blocks("add-a-method.md", "python")
    assert len(code.splitlines()) < 40
    Path("reptile.py").write_text(code)
    exec(check)

    tuning, mistake = blocks("add-a-method.md", "console")
    small = "datasets=toy-red steps=2 width=4 size=16 test_tasks=2 turn_tasks=2 monitor_tasks=2"
    for command in re.findall(r"\$ everken (.*)", tuning):
        changes = [f"--set={change}" for change in small.split() if command.startswith("train")]
        assert run(*shlex.split(command), *changes).code == 0
    with open("report/table-1.csv", encoding="utf-8-sig") as file:
        rows = {row[""]: row for row in csv.DictReader(file)}
    result = json.loads(Path("runs/reptile/result.json").read_text())
    assert set(rows) == {"reptile.py", "FTML"}
    assert float(rows["reptile.py"]["Mean"]) == pytest.approx(100 * result["accuracy"], abs=0.051)
    assert result["chosen"] == [f"task_steps={result['runs'][0]['learner']['task_steps']}"]

    command, message = mistake.splitlines()
    assert message in run(*command.split()[2:]).err
    listing = " ".join(run("recipes", "stream", "--set=method=reptile.py").out.split())
    assert "task_steps 4 a whole number, above 0. Gradient steps on each training task." in listing
    install("everken.stream_methods", "reptile", "reptile:Reptile")
    assert (
        plan_recipe("stream", None, ["method=reptile", "task_steps=9"]).settings["task_steps"] == 9
    )


def test_the_head_tutorial_with_a_setting_of_its_own():
    for number, code in enumerate(blocks("add-a-head.md", "python")):
        Path(f"head{number}.py").write_text(code)
        assert train(f"run{number}", f"method=head{number}.py", "train.steps=40")["accuracy"] > 0.7
    train("flat", "method=head0.py", "scale=1e-9")
    assert json.loads(Path("flat/log.jsonl").read_text())["loss"] == pytest.approx(2.0794, abs=1e-4)


def test_an_episodic_learner_by_file_or_entry_point(install):
    Path("penalised.py").write_text(LEARNER)
    install("everken.episodic_methods", "penalised", "penalised")
    train("file", "method=penalised.py")
    train("named", "method=penalised", "penalty.weight=5", "penalty.layers=1,2")
    plain, more = (json.loads(Path(run, "log.jsonl").read_text()) for run in ("file", "named"))
    assert more["loss"] == pytest.approx(plain["loss"] + 5)
    with pytest.raises(EverkenError, match=r"penalty\.weight must be .* at least 0 and below 100"):
        train("bad", "method=penalised", "penalty.weight=100")


def test_a_backbone_from_a_file_reaches_the_classifier_only_once_installed(install, photos):
    Path("flat_net.py").write_text(BACKBONE)
    assert train("run", "backbone.name=flat_net.py")["dim"] == 16
    assert "1.weight" in load_file("run/encoder/weights.safetensors")
    with pytest.raises(EverkenError, match="no backbone 'flat_net'"):
        Classifier(encoder="run/encoder", device="torch-cpu").embed(photos)
    install("everken.backbones", "flat_net", "flat_net:build")
    assert Classifier(encoder="run/encoder", device="torch-cpu").embed(photos).shape == (18, 16)

    record = Path("run/encoder/encoder.json")
    record.write_text(record.read_text().replace('"flat_net"', '"flat_net.py"'))
    with pytest.raises(EverkenError, match=r"no backbone 'flat_net\.py'"):
        Classifier(encoder="run/encoder", device="torch-cpu").embed(photos)


@pytest.mark.parametrize(
    ("recipe", "code", "message"),
    [
        ("stream", None, "no method file at mine.py"),
        ("stream", "x = (", "mine.py: SyntaxError: .* line 1"),
        ("stream", "\nimport absent", "mine.py, line 2: ModuleNotFoundError"),
        ("stream", LEARNER, "must set LEARNER to a subclass of .*StreamLearner"),
        (
            "stream",
            "from everken.research.stream.learners.base import StreamLearner as LEARNER",
            "must define adapt, load_state_dict, observe, state_dict",
        ),
        ("omniglot", "", "has none of scores"),
        ("omniglot", LEARNER.replace("penalty:", "seed:"), "has a setting seed, as its recipe"),
        ("omniglot", LEARNER.replace("= Own", "= dict"), "settings_type of mine.py must derive"),
    ],
    ids=range(8),
)
def test_a_files_mistakes_are_named(recipe, code, message):
    if code is not None:
        Path("mine.py").write_text(code)
    with pytest.raises(EverkenError, match=message):
        plan_recipe(recipe, None, ["method=mine.py"])


def test_a_file_saved_on_windows_loads_and_an_edit_is_seen():
    for default in (1, 2):
        code = LEARNER.replace("(0,)", f"({default},)").replace("\n", "\r\n")
        Path("my method.py").write_bytes(code.encode("utf-8-sig"))
        found = find_method("my method.py")
        assert found.settings_type().penalty.layers == (default,)


def test_help_imports_neither_torch_nor_pydantic():
    code = "import sys, everken, everken.checks, everken.cli.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pydantic"} & set(modules)
