"""The keys of a stream recipe. Each method has more, in its `settings_type`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from everken.nets.episodes import EpisodeShape
from everken.research.data.stream import Schedule
from everken.research.settings import AtLeastTwo, RunSettings, Settings
from everken.research.stream.learners import find_method


class Wide(Settings):
    ways: NonNegativeInt
    """Train on wider, augmented episodes than the test's tasks. 0 does not."""
    shots: PositiveInt
    queries: PositiveInt
    jitter: float = Field(ge=0)
    crop: float = Field(gt=0)
    flip: bool


class StreamSettings(RunSettings):
    datasets: Annotated[list[str], Field(min_length=1)]
    """Benchmarks or folders, in order. One may return."""
    schedule: Schedule
    """blend fades each into the next; replay draws from all so far; joint from all."""
    steps: PositiveInt
    """Outer steps for each data set."""
    batch: PositiveInt
    """Tasks in a step."""
    stage_steps: NonNegativeInt
    """End a stage every so many steps; 0 ends it with each data set."""
    paper_schedule: bool = False
    """Replace inner_steps, inner_rate and outer_rate with the supplement's, for each data set."""
    outer_rates: list[PositiveFloat] = Field(default=[])
    """An outer rate for each data set's turn, in place of any other."""
    start_from: str
    """A finished run to carry on from."""
    ways: AtLeastTwo
    shots: PositiveInt
    queries: PositiveInt
    size: int = Field(ge=16)
    test_tasks: AtLeastTwo
    """For each data set, at the end of the stream."""
    turn_tasks: AtLeastTwo
    """The first of those, for a data set whose turn has just ended."""
    monitor_tasks: AtLeastTwo
    """The first of those, at every other point."""
    tests_per_turn: PositiveInt
    precision: Literal["auto", "float32", "bfloat16", "float64"]
    wide: Wide

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.monitor_tasks <= self.turn_tasks <= self.test_tasks:
            raise ValueError("monitor_tasks, turn_tasks and test_tasks must rise in that order")
        if self.outer_rates and len(self.outer_rates) != len(self.datasets):
            raise ValueError(f"outer_rates needs one rate for each of {len(self.datasets)} turns")
        if self.wide.ways and not find_method(self.method).any_ways:
            raise ValueError("wide.ways needs a method that takes any ways, such as experts")
        return self

    @property
    def task_shape(self) -> EpisodeShape:
        return EpisodeShape(self.ways, self.shots, self.queries)
