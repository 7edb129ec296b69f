"""A stream of few-shot tasks whose source shifts from one data set to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.research.compute.randomness import generator
from everken.research.data.augment import Augmentation, warp
from everken.research.data.images import ImageSet

Schedule = Literal["sequence", "replay", "blend", "joint"]
PLAIN = Augmentation()


@dataclass(frozen=True)
class Examples:
    """The same number of labelled images for each of T tasks."""

    images: Tensor  # uint8 [T, N, C, H, W]
    labels: Tensor  # [T, N], from 0 to ways - 1
    ways: int

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, tasks: Tensor | slice) -> "Examples":
        return Examples(self.images[tasks], self.labels[tasks], self.ways)

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.images.to(device), self.labels.to(device), self.ways)


@dataclass(frozen=True)
class Tasks:
    """All that a learner is shown. Nothing in it says which data set a task came from."""

    support: Examples
    query: Examples

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, tasks: Tensor | slice) -> "Tasks":
        return Tasks(self.support[tasks], self.query[tasks])

    def to(self, device: torch.device) -> "Tasks":
        return Tasks(self.support.to(device), self.query.to(device))


def as_tasks(drawn: Sequence[Tensor], shots: int) -> Tasks:
    """Split episodes, each `[ways, shots + queries, C, H, W]`, into support and query."""
    images = torch.stack(list(drawn))

    def examples(part: Tensor) -> Examples:
        tasks, ways, each = part.shape[:3]
        labels = torch.arange(ways, device=part.device).repeat_interleave(each)
        return Examples(part.flatten(1, 2), labels.expand(tasks, -1), ways)

    return Tasks(examples(images[:, :, :shots]), examples(images[:, :, shots:]))


class TaskSource:
    """Tasks from one split of one data set. A task is decided by its keys alone."""

    def __init__(
        self, images: ImageSet, shape: EpisodeShape, what: str, augmentation: Augmentation = PLAIN
    ) -> None:
        self.images, self.shape, self.augmentation = images, shape, augmentation
        self.sampler = EpisodeSampler(images.counts, shape, what, augmentation.variants)

    def episode(self, *keys: int | str) -> Tensor:
        rng = generator(*keys, device=self.images.pixels.device)
        classes, rows = self.sampler.draw(rng)
        pixels = self.images.pixels[rows]
        if not self.augmentation.moves_pixels:
            return pixels
        variants = (classes // self.images.classes).repeat_interleave(rows.shape[1])
        moved = warp(pixels.flatten(0, 1).float(), self.augmentation.draw(variants, rng))
        return moved.round().byte().view_as(pixels)

    def tasks(self, numbers: range, *keys: int | str) -> Tasks:
        return as_tasks([self.episode(*keys, number) for number in numbers], self.shape.shots)


@dataclass(frozen=True)
class Stream:
    """`sources` take turns of `steps` steps, and a step is `batch` tasks."""

    sources: Sequence[TaskSource]
    schedule: Schedule
    steps: int
    batch: int
    seed: int

    def __len__(self) -> int:
        return self.steps * len(self.sources)

    def tasks(self, step: int) -> Tasks:
        odds = torch.from_numpy(source_odds(self.schedule, step, self.steps, len(self.sources)))
        chosen = odds.multinomial(self.batch, True, generator=generator(self.seed, "source", step))
        episodes = [
            self.sources[source].episode(self.seed, "train", step, task)
            for task, source in enumerate(chosen.tolist())
        ]
        return as_tasks(episodes, self.sources[0].shape.shots)


def source_odds(schedule: Schedule, step: int, steps: int, sources: int) -> np.ndarray:
    """The chance that a task at `step` comes from each source, each of which lasts `steps`.

    A blend fades from the middle of one source's turn to the middle of the next one's.
    """
    places = np.arange(sources)
    if schedule == "blend":
        position = np.clip((step + 0.5) / steps - 0.5, 0, sources - 1)
        return np.asarray(np.maximum(0, 1 - np.abs(places - position)))
    turn = step // steps
    allowed = {"sequence": places == turn, "replay": places <= turn, "joint": places >= 0}[schedule]
    return np.asarray(allowed / allowed.sum())
