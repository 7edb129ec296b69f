"""Use a stream run after training: load it, show it more tasks, adapt it and predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from everken.errors import EverkenError
from everken.research.compute.device import pick_device
from everken.research.compute.ranks import Ranks
from everken.research.data.decoding import load_images
from everken.research.data.stream import Examples, Tasks, TaskSource
from everken.research.runs import checkpoint
from everken.research.runs.folder import Run
from everken.research.runs.records import Plan, read_result
from everken.research.stream import setup
from everken.research.stream.learners.base import Diagnostics, Predictor, Rng, StreamLearner
from everken.research.stream.settings import StreamSettings
from everken.sources import read_source
from everken.sources.folders import photo_item
from everken.sources.images import decode, to_pixels
from everken.sources.items import Media
from everken.sources.labels import clean_label

AnyPhoto = Path | str | np.ndarray | Media
"""A photo's file, or its uint8 pixels `[H, W]` or `[H, W, 3]`."""


@dataclass(frozen=True)
class Adapted:
    """A classifier for the `labels` of one support set."""

    labels: list[str]
    predictor: Predictor
    size: int

    def probabilities(
        self, photos: Sequence[AnyPhoto], *, transductive: bool = False
    ) -> np.ndarray:
        """`[photos, labels]`. Unless `transductive`, no row depends on the other photos."""
        if not len(photos):
            return np.empty((0, len(self.labels)))
        if transductive and len(photos) < 2:
            raise EverkenError("normalising by the queries needs at least two of them")
        opinions = self.predictor(_pixels(photos, self.size)[None], transductive=transductive)
        return opinions.mix()[0].exp().cpu().numpy()

    def predict(self, photos: Sequence[AnyPhoto], *, transductive: bool = False) -> list[str]:
        best = self.probabilities(photos, transductive=transductive).argmax(1)
        return [self.labels[number] for number in best]


class TrainedRun:
    """A finished stream run. Nothing done to it changes the run's folder."""

    def __init__(self, folder: Path | str, device: str = "auto") -> None:
        run = _finished_run(Path(folder), Ranks(device=pick_device(device)))
        self.settings, self.learner = run.settings, setup.build_learner(run)
        self.learner.settings = setup.turn_settings(run)[-1]
        self._steps = _load_state(run.folder, self.learner)

    def observe(self, tasks: Tasks) -> Diagnostics:
        """Take one more outer step."""
        self._steps += 1
        return self.learner.observe(tasks, self._rng())

    def begin_stage(self) -> None:
        self.learner.begin_stage(self._rng().at("stage"))

    def tasks(self, folder: Path | str, steps: int) -> Iterator[Tasks]:
        """`steps` batches of tasks, shaped as in training, from all the classes of `folder`."""
        images = load_images(Path(folder), self.settings.size, 3)
        source = TaskSource(images, self.settings.task_shape, f"{folder}: training")
        batch, keys = self.settings.batch, self._rng().path
        return (source.tasks(range(batch), *keys, step) for step in range(steps))

    def adapt(self, photos: Sequence[AnyPhoto], labels: Sequence[str]) -> Adapted:
        """Fit a few labelled photos. Classes may have different numbers of them."""
        if len(photos) != len(labels):
            raise EverkenError(f"{len(photos)} photos were given with {len(labels)} labels")
        cleaned = [clean_label(label) for label in labels]
        numbers = {name: number for number, name in enumerate(sorted(set(cleaned)))}
        if len(numbers) < 2:
            raise EverkenError(
                f"a support set needs at least two classes, but this one has {len(numbers)}"
            )
        self.learner.check_support(len(numbers), len(photos))
        size, classes = self.settings.size, torch.tensor([numbers[name] for name in cleaned])
        support = Examples(_pixels(photos, size)[None], classes[None], len(numbers))
        return Adapted(list(numbers), self.learner.adapt(support, Rng(("adapt",))), size)

    def adapt_to(self, source: Path | str) -> Adapted:
        """`adapt` to a folder of class folders, a CSV list or a Parquet file."""
        items = list(read_source(source))
        if unlabelled := next((item for item in items if item.label is None), None):
            raise EverkenError(f"{unlabelled.source} has no class: put each in its own folder")
        return self.adapt(items, [str(item.label) for item in items])

    def _rng(self) -> Rng:
        return Rng((self.settings.seed, "later", self._steps))


def continue_from(folder: Path, learner: StreamLearner[Any], method: str) -> None:
    """Give a new run's `learner` all that the run in `folder` learnt."""
    earlier = _finished_run(folder, learner.ranks)
    then = dict(earlier.method_settings, method=earlier.settings.method)
    now = dict(learner.settings, method=method)
    for key in ("method", *learner.shaping):
        if then.get(key) != now.get(key):
            raise EverkenError(
                f"{folder} has {key} = {then.get(key)}, so a run that starts from it cannot "
                f"have {now.get(key)}"
            )
    _load_state(folder, learner)


def _finished_run(folder: Path, ranks: Ranks) -> Run[StreamSettings]:
    result = read_result(folder)
    if result["settings"]["experiment"] != "stream":
        raise EverkenError(f"{folder} is not a run of one method on a stream")
    # In bfloat16 an answer would vary in its third digit with the size of its batch.
    exact = result["settings"] | {"precision": "float32"}
    return Run(folder, Plan(result["recipe"], result["scale"], exact), ranks=ranks)


def _load_state(folder: Path, learner: StreamLearner[Any]) -> int:
    path = folder / checkpoint.FILE
    if not path.is_file():
        raise EverkenError(f"{folder} is not a run's folder with its {checkpoint.FILE}")
    state, progress = checkpoint.parse_checkpoint(path.read_bytes(), path)
    learner.load_state_dict({name: value.to(learner.device) for name, value in state.items()})
    return progress.step


def _pixels(photos: Sequence[AnyPhoto], size: int) -> Tensor:
    squares = [to_pixels(_image(photo, size), size) for photo in photos]
    return torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2)


def _image(photo: AnyPhoto, size: int) -> Image.Image:
    if not isinstance(photo, np.ndarray):
        item = photo if isinstance(photo, Media) else photo_item(Path(photo))
        return decode(item.load(), item.source, size)
    if photo.dtype != np.uint8 or photo.ndim < 2 or photo.shape[2:] not in ((), (3,)):
        raise EverkenError(
            f"pixels must be uint8 [H, W] or [H, W, 3], not {photo.dtype} {list(photo.shape)}"
        )
    return Image.fromarray(photo)
