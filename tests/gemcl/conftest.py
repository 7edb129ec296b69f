import numpy as np
import pytest
from PIL import Image

from everken.research.data.datasets import load_dataset
from everken.research.episodic.run import build_learner
from everken.research.recipes import plan_recipe
from everken.research.runs.execute import execute
from everken.research.runs.folder import Run

TINY = """
extends = "episodic-toy"
checkpoint_seconds = 0.0
log_every = 1
data.name = "."
train.steps = 6
test.episodes = 6
"""


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """Classes that differ only in a faint red pattern, under random green and blue bands."""
    root = tmp_path_factory.mktemp("classes")
    rng = np.random.default_rng(0)
    for label in range(40):
        (root / f"class {label}").mkdir()
        pattern = rng.uniform(78, 178, (4, 4))
        for index in range(8):
            pixels = np.tile(rng.uniform(0, 255, (2, 1, 1, 3)), (1, 2, 4, 1)).reshape(4, 4, 3)
            pixels[..., 0] = pattern + rng.normal(0, 2, (4, 4))
            Image.fromarray(pixels.astype(np.uint8)).save(root / f"class {label}" / f"{index}.png")
    return root


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVERKEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.toml"
    path.write_text(TINY)
    return path


@pytest.fixture(scope="session")
def train(classes, tiny):
    def run(out, *changes, recipe=tiny, data=classes):
        return execute(plan_recipe(str(recipe), "small", changes), data, out)

    return run


@pytest.fixture(scope="session")
def learner_of(classes, tiny):
    def build(*changes):
        run = Run(classes, plan_recipe(str(tiny), "small", changes))
        splits = load_dataset(".", classes, run.settings.data.size, 3)
        return build_learner(run, splits.train, splits.validation)

    return build


@pytest.fixture
def interrupt(monkeypatch):
    """Make the next run stop, as Ctrl-C would, just before the given step."""
    from everken.research.episodic.learners.base import EpisodicLearner

    def arrange(at):
        original = EpisodicLearner.step

        def step(self, index):
            if index == at:
                monkeypatch.setattr(EpisodicLearner, "step", original)
                raise KeyboardInterrupt
            return original(self, index)

        monkeypatch.setattr(EpisodicLearner, "step", step)

    return arrange
