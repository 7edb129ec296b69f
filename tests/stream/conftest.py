import numpy as np
import pytest
from PIL import Image

from everken.nets.episodes import EpisodeShape
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import TaskSource
from everken.research.data.toys import toy_images
from everken.research.recipes import plan_recipe
from everken.research.runs.execute import execute
from everken.research.stream.learners import find_method
from everken.research.stream.learners.base import Rng

TINY = ("steps=3", "batch=2", "width=4", "tests_per_turn=1", "datasets=toy-red,toy-green")
FEW_TESTS = ("test_tasks=2", "turn_tasks=2", "monitor_tasks=2")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def toy():
    """`toy(number)` is a batch of 3-way tasks of 16 pixels."""
    sources = {
        name: TaskSource(toy_images(f"toy-{name}", "train", 16), EpisodeShape(3, 3, 4), name)
        for name in ("red", "green", "blue")
    }
    return lambda number, name="red", tasks=3: sources[name].tasks(range(tasks), number)


@pytest.fixture(scope="session")
def build():
    def build(method, ranks=None, **changes):
        learner = find_method(method)
        wanted = {"width": 4, "size": 16, "ways": 3, "precision": "float64", "components": 2}
        wanted |= {"samples": 2, "inner_steps": 1, "test_steps": 1, "cool_down": 1}
        known = learner.settings_type.model_fields
        settings = {key: value for key, value in (wanted | changes).items() if key in known}
        return learner(learner.settings_type(**settings), Rng(("init",)), ranks or Ranks())

    return build


@pytest.fixture(scope="session")
def train():
    def train(out, *changes, data=None):
        return execute(plan_recipe("stream-toy", None, [*TINY, *FEW_TESTS, *changes]), data, out)

    return train


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """`red/` and `blue/`, each holding 15 class folders of 8 toy images."""
    root = tmp_path_factory.mktemp("photos")
    for name in ("red", "blue"):
        images = toy_images(f"toy-{name}", "train", 16)
        for label in range(15):
            (folder := root / name / f"{name} {label:02}").mkdir(parents=True)
            for number, pixels in enumerate(images.of_class(label)[:8]):
                Image.fromarray(np.moveaxis(pixels.numpy(), 0, -1)).save(folder / f"{number}.png")
    return root
