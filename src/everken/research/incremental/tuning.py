"""What both protocols on a frozen encoder do: choose a method's settings, then score it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from everken.research.compute.state import Tree
from everken.research.runs.folder import Run
from everken.research.runs.loop import train_steps
from everken.research.runs.records import Record
from everken.research.settings import RunSettings, Settings, Values, flatten, read_settings


class FrozenSettings(RunSettings):
    data: str
    """A benchmark's name, or a path from --data, where `.` is --data itself."""
    encoder: str
    """As for `everken learn --encoder`. Empty is dinov2 for photos, and text for text."""
    tune: bool
    """Choose the method's settings on validation. Those that you set stay as they are."""


def trials_of(run: Run[Any]) -> list[Values]:
    """The method's trials without the keys that the user has set. Empty if no choice is left."""
    fixed, trials = flatten(run.plan.settings), []
    for trial in run.method.trials if run.settings.tune else ():
        if (free := {key: trial[key] for key in trial if key not in fixed}) not in trials:
            trials.append(free)
    return trials if len(trials) > 1 else []


@dataclass(frozen=True)
class Outcome:
    cells: list[Record]
    figures: Record
    """The method's settings as given and as tuned, every trial's accuracy, and the time taken."""


def tune_then_score(
    run: Run[Any],
    validate: Callable[[Settings], float],
    cells: Sequence[Callable[[Settings], Record]],
) -> Outcome:
    """One resumable step for each trial, and then for each cell. Among equals the first wins."""
    trials = trials_of(run)

    def settings_with(trial: Values) -> Settings:
        return read_settings(run.method.settings_type, flatten(run.plan.settings) | trial)

    def winner(accuracies: list[float]) -> Values:
        return trials[accuracies.index(max(accuracies))] if trials else {}

    def step(index: int, notes: dict[str, Any]) -> dict[str, float]:
        accuracies, done = notes.setdefault("trials", []), notes.setdefault("cells", [])
        if index < len(trials):
            accuracies.append(validate(settings_with(trials[index])))
            return {"validation": accuracies[-1]}
        done.append(cells[index - len(trials)](settings_with(winner(accuracies))))
        return {"accuracy": done[-1]["accuracy"]}

    progress = train_steps(run, _NoWeights(), len(trials) + len(cells), step)
    accuracies = progress.notes["trials"]
    figures = {
        "source": _source_name(run),
        "given": run.method_settings.model_dump(mode="json", exclude_unset=True),
        "tuned": winner(accuracies),
        "trials": [t | {"accuracy": round(a, 5)} for t, a in zip(trials, accuracies, strict=True)],
        "seconds": round(progress.seconds, 1),
    }
    return Outcome(progress.notes["cells"], figures)


def _source_name(run: Run[Any]) -> str:
    return run.data.resolve().name if run.data and run.settings.data == "." else run.settings.data


class _NoWeights:
    def state_dict(self) -> Tree:
        return {}

    def load_state_dict(self, state: Tree) -> None:
        pass
