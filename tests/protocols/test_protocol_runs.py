"""Whole runs of both protocols, on made-up embeddings and a few photos."""

import numpy as np
import pytest
import torch
from PIL import Image

from everken import Classifier
from everken.checks import check_learner
from everken.errors import EverkenError
from everken.research.checking import two_ranks
from everken.research.incremental.examples import divide
from everken.research.incremental.methods import METHODS
from everken.research.recipes import as_overrides, plan_recipe
from everken.research.reports import write_report
from everken.research.runs.execute import execute
from everken.research.runs.records import read_result

QUICK = {"ranpac": {"width": 100}, "fine-tuning": {"steps": 10}, "replay": {"steps": 10}}
SPY = """
import torch
from everken.research.incremental import IncrementalLearner, grid
from everken.research.settings import Settings

CALLS = []

class SpySettings(Settings):
    sign: int = 0
    other: int = 0

class LEARNER(IncrementalLearner):
    settings_type = SpySettings
    trials = grid(sign=[1, -1], other=[1, 2])

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.z, self.y = torch.empty(0, context.dim), torch.empty(0, dtype=torch.int64)
        self.asked, self.sizes = [], []
        CALLS.append(self)

    def learn(self, z, y):
        self.z, self.y = torch.cat([self.z, z]), torch.cat([self.y, y])
        self.sizes.append(len(y))

    def scores(self, z):
        self.asked.append(z)
        means = torch.stack([self.z[self.y == label].mean(dim=0) for label in self.y.unique()])
        return self.settings.sign * torch.cdist(z, means)
"""


def train(out, recipe="incremental-toy", source=None, **settings):
    return execute(plan_recipe(recipe, None, as_overrides(settings)), source, out)


@pytest.fixture
def spy(tmp_path):
    (file := tmp_path / "spy.py").write_text(SPY)
    return str(file), METHODS.load(str(file)).CALLS


@pytest.fixture
def numbered(tmp_path):
    """20 classes of 12 rows, which give their class in 10 × [0] and their place in [1]."""
    y, place = np.divmod(np.arange(240), 12)
    file = tmp_path / "rows.npz"
    np.savez(file, embeddings=np.stack([10.0 * y, place / 128], 1), labels=[f"c{n:02}" for n in y])
    return file


def rows_of(z):
    return set((12 * z[:, 0] / 10 + 128 * z[:, 1]).int().tolist())


@pytest.mark.parametrize("method", [*METHODS.names(), "gemcl", "prototype"])
def test_every_method_passes_the_public_check(method):
    check_learner(method, "incremental", QUICK.get(method, {}))


@pytest.mark.parametrize(
    ("scores", "promise"),
    [
        ("torch.rand(len(z), self.y.max() + 1)", "resume exactly"),
        ("torch.zeros(len(z), self.y.max() + 1)", "learn"),
        ("torch.eye(n := self.y.max() + 1).repeat_interleave(len(z) // n, 0)", "ignore query"),
        ("torch.zeros(len(z), 1)", "one column a class"),
    ],
)
def test_the_check_names_a_broken_promise(tmp_path, scores, promise):
    (file := tmp_path / "broken.py").write_text(
        SPY.replace("self.settings.sign * torch.cdist(z, means)", scores)
    )
    with pytest.raises(EverkenError, match=promise):
        check_learner(str(file), "incremental")


def test_trials_see_validation_examples_and_only_the_winner_sees_the_test(tmp_path, spy, numbered):
    method, calls = spy
    result = train(
        tmp_path / "run", "incremental-few-shot", numbered, method=method, other=7,
        base_classes=10, stages=2, shots=3, validation_examples=1, test_examples=4, orders=2,
    )  # fmt: skip
    assert result["trials"] == [{"sign": 1, "accuracy": 0.0}, {"sign": -1, "accuracy": 1.0}]
    assert result["accuracy"] == 1 and result["stage_sizes"] == [10, 5, 5]
    assert [(one.settings.sign, one.settings.other) for one in calls] == [(1, 7)] + [(-1, 7)] * 3
    assert all(learner.sizes == [70, 15, 15] for learner in calls)
    taught = rows_of(torch.cat([learner.z for learner in calls]))
    validation, test = (
        rows_of(torch.cat([z for learner in some for z in learner.asked]))
        for some in (calls[:2], calls[2:])
    )
    assert (len(validation), len(test)) == (20, 80)
    assert not taught & (validation | test) and not validation & test
    assert {row % 12 for row in test} == set(range(12))  # not just each class's last rows
    assert [len(z) for z in calls[-1].asked] == [40, 60, 80]
    assert set(calls[2].z[:70, 0].tolist()) != set(calls[3].z[:70, 0].tolist())


def test_few_shot_tasks_keep_classes_and_examples_apart(tmp_path, spy, numbered):
    method, calls = spy
    shape = {"ways": 3, "shots": 2, "queries": 4, "tasks": 9, "validation_tasks": 2, "other": 0}
    result = train(tmp_path / "run", "few-shot", numbered, method=method, **shape)
    assert result["tuned"] == {"sign": -1} and len(calls) == 2 * 2 + 9
    tuned_on, tested_on = (
        {*np.concatenate([c.z[:, 0] for c in p])} for p in (calls[:4], calls[4:])
    )
    assert len(tested_on) == 4 and not tuned_on & tested_on
    for learner in calls:
        assert learner.y.bincount().tolist() == [2, 2, 2]
        assert len({*map(tuple, [*learner.z.tolist(), *learner.asked[0].tolist()])}) == 3 * (2 + 4)


def test_the_interval_covers_another_seeds_mean_and_ranks_agree(tmp_path):
    settings = {"data": "toy", "method": "nearest-mean", "shots": 1, "tasks": 60, "tune": False}
    one, other = (train(tmp_path / str(n), "few-shot", seed=n, **settings) for n in (0, 1))
    assert one["interval"] == pytest.approx(1.96 * one["deviation"] / 60**0.5)
    assert 0 < abs(one["accuracy"] - other["accuracy"]) < 2 * one["interval"]
    first, _ = two_ranks(plan_recipe("few-shot", None, as_overrides(settings)), tmp_path)
    assert read_result(first)["accuracy"] == one["accuracy"]
    page = write_report([tmp_path / "0"], tmp_path / "report").read_text()
    assert f"| {100 * one['accuracy']:.1f} ± {100 * one['interval']:.1f} |" in page


def test_a_folder_of_photos_scores_as_the_classifier_does(tmp_path):
    rng = np.random.default_rng(0)
    for label in "abcd":
        pattern = rng.random((7, 7))
        for split, number in np.ndindex(2, 4):
            folder = tmp_path / "photos" / ("train", "test")[split] / label
            folder.mkdir(parents=True, exist_ok=True)
            pixels = pattern + rng.normal(size=(7, 7)) / 4 > 0.5
            Image.fromarray(pixels).resize((28, 28)).save(folder / f"{number}.png")
    result = train(
        tmp_path / "run", "incremental", tmp_path / "photos", encoder="handwriting", stages=2
    )
    model = Classifier(encoder="handwriting")
    model.learn(tmp_path / "photos" / "train")
    assert result["examples"] == {"train": 16, "test": 16}
    assert result["accuracy"] == model.evaluate(tmp_path / "photos" / "test").accuracy


def test_the_report_pools_orders_and_seeds(tmp_path):
    folders = [tmp_path / str(seed) for seed in (0, 1)]
    runs = [train(folder, seed=seed, shots=2, orders=2) for seed, folder in enumerate(folders)]
    finals = [order["accuracy"] for run in runs for order in run["orders"]]
    page = write_report(folders, tmp_path / "report").read_text()
    assert len({tuple(order["curve"]) for run in runs for order in run["orders"]}) == 4
    mean, deviation = 100 * np.mean(finals), 100 * np.std(finals, ddof=1)
    assert f"| everken | {mean:.1f} ± {deviation:.1f} |" in page


def test_a_sources_own_splits_are_kept():
    splits = {"train": {"a": list(range(10))}, "test": {"a": [20, 21, 22]}}
    assert divide(splits, validation=5, test=2) == {
        "train": {"a": list(range(8))},
        "validation": {"a": [8, 9]},
        "test": {"a": [20, 21]},
    }


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("incremental", {"stages": 21}, "20 classes cannot fill 21 stages"),
        ("incremental-few-shot", {}, "after 60 base classes"),
        ("incremental", {"method": "ranpak"}, "the nearest is 'ranpac'"),
        ("few-shot", {}, "Lower ways, shots or queries"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(tmp_path, numbered, recipe, settings, message):
    with pytest.raises(EverkenError, match=message):
        train(tmp_path / "run", recipe, numbered, **settings)
    assert not (tmp_path / "run").exists()
