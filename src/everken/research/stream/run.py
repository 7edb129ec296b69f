"""Train a method on a stream of data sets, and test it on all of them along the way."""

from pathlib import Path
from typing import Any

import numpy as np

from everken.research.compute.device import work_seconds
from everken.research.data.datasets import load_dataset
from everken.research.data.stream import TaskSource
from everken.research.experiments import Experiment
from everken.research.runs import checkpoint
from everken.research.runs.folder import Run
from everken.research.runs.loop import train_steps
from everken.research.runs.records import Record
from everken.research.stream import setup
from everken.research.stream.learners import find_method
from everken.research.stream.learners.base import Diagnostics, Rng
from everken.research.stream.learners.gradient import GradientSettings
from everken.research.stream.report import write_section
from everken.research.stream.scoring import estimate, score
from everken.research.stream.settings import StreamSettings
from everken.research.stream.toy import TOY
from everken.research.stream.trained import continue_from

SHARE_BINS = 20  # to a data set's turn
DETECTIONS = ("detected", "false_alarms")


class StreamRun:
    def __init__(self, run: Run[StreamSettings]) -> None:
        settings = run.settings
        self.run, self.settings, self.order = run, settings, settings.datasets
        self.learner = setup.build_learner(run)
        self.continues = bool(settings.start_from)
        if self.continues and not run.read(checkpoint.FILE):
            continue_from(Path(settings.start_from), self.learner, settings.method)
        names = dict.fromkeys(self.order)
        datasets = {name: load_dataset(name, run.data, settings.size, 3) for name in names}
        self.stream = setup.build_stream(run, datasets)
        split, shape = settings.split, settings.task_shape
        self.tests = {
            name: TaskSource(getattr(splits, split), shape, f"{name}: {split}")
            for name, splits in datasets.items()
        }
        self.turn_settings = setup.turn_settings(run)

    def complete(self) -> Record:
        notes = train_steps(self.run, self.learner, len(self.stream), self.step).notes
        record = self.summarise(notes)
        if totals := notes.get("detections"):
            record["boundaries"] = {n: round(totals[n] / totals["steps"], 4) for n in DETECTIONS}
        images = {name: source.images for name, source in self.tests.items()}
        record |= self.learner.final_figures(images, self.settings.task_shape)
        if self.run.ranks.writes:
            about = {"datasets": self.order, "accuracy": record["accuracy"]}
            self.learner.export(self.run.folder / "encoder", about)
        return record

    def step(self, index: int, notes: dict[str, Any]) -> Diagnostics:
        steps, rng = self.settings.steps, Rng((self.settings.seed, "step", index))
        self.learner.settings = self.turn_settings[index // steps]
        if index == 0:
            notes.update(seconds=0.0, tests=[], shares=[])
            self.test(0, notes)
        began = work_seconds(self.run.device)
        if index % (self.settings.stage_steps or steps) == 0 and (index or self.continues):
            self.learner.begin_stage(rng.at("stage"))
        figures = self.learner.observe(self.stream.tasks(index), rng)
        notes["seconds"] += work_seconds(self.run.device) - began
        self.note_shares(index, figures, notes["shares"])
        self.note_detections(figures, notes)
        points = self.settings.tests_per_turn
        if (index + 1) * points // steps > index * points // steps:
            figures |= self.test(index + 1, notes)
        return figures

    def note_shares(self, index: int, figures: Diagnostics, bins: list[list[float]]) -> None:
        shares = [value for name, value in figures.items() if name.startswith("share/")]
        steps = self.settings.steps
        if len(bins) <= index * min(SHARE_BINS, steps) // steps:
            bins.append([])
        bins[-1] += [0.0] * (len(shares) - len(bins[-1]))
        for component, share in enumerate(shares):
            bins[-1][component] += share

    def note_detections(self, figures: Diagnostics, notes: dict[str, Any]) -> None:
        """Sum how often a method that looks for task boundaries finds true and false ones."""
        if "detected" in figures:
            totals = notes.setdefault("detections", dict.fromkeys(("steps", *DETECTIONS), 0))
            totals["steps"] += 1
            for name in DETECTIONS:
                totals[name] += figures[name]

    def test(self, done: int, notes: dict[str, Any]) -> Diagnostics:
        settings = self.settings
        turns, rest = divmod(done, settings.steps)
        tasks = dict.fromkeys(self.tests, settings.monitor_tasks)
        if done == len(self.stream):
            tasks = dict.fromkeys(self.tests, settings.test_tasks)
        elif turns and not rest:
            tasks[self.order[turns - 1]] = settings.turn_tasks
        scores = {name: score(self.learner, self.tests[name], n) for name, n in tasks.items()}
        notes["tests"].append({"step": done, "seconds": notes["seconds"], "scores": scores})
        return {f"accuracy/{name}": float(np.mean(s["accuracy"])) for name, s in scores.items()}

    def summarise(self, notes: dict[str, Any]) -> Record:
        steps, brief = self.settings.steps, self.settings.monitor_tasks
        # turns[t] is after t turns, so turns[0] is the learner as it started.
        turns = [test["scores"] for test in notes["tests"] if test["step"] % steps == 0]
        final = turns[-1]

        def change(name: str, before: int, after: int) -> list[float]:
            pairs = zip(
                turns[before][name]["accuracy"], turns[after][name]["accuracy"], strict=False
            )
            return estimate([[later - earlier for earlier, later in pairs]])

        def mean_of(scores: Record, kind: str = "accuracy") -> list[float]:
            return estimate([found[kind] for found in scores.values()])

        last_turn = {name: turn + 1 for turn, name in enumerate(self.order)}
        return {
            "accuracy": mean_of(final)[0],
            "interval": mean_of(final)[1],
            "seconds": round(notes["seconds"], 1),
            "weightings": {kind: mean_of(final, kind) for kind in ("equal", "leak")},
            "turns": [
                {name: estimate([found["accuracy"]]) for name, found in scores.items()}
                for scores in turns[1:]
            ],
            "turn_means": [mean_of(scores) for scores in turns[1:]],
            "forgetting": {
                name: change(name, -1, turn)
                for name, turn in last_turn.items()
                if turn < len(self.order)
            },
            "forward_transfer": {
                name: change(name, 0, self.order.index(name)) for name in list(self.tests)[1:]
            },
            "curve": [
                {
                    "step": test["step"],
                    "seconds": round(test["seconds"], 1),
                    "accuracy": [
                        round(float(np.mean(found["accuracy"][:brief])), 4)
                        for found in test["scores"].values()
                    ],
                }
                for test in notes["tests"]
            ],
            "shares": [[round(x / (sum(b) or 1), 2) for x in b] for b in notes["shares"] if b],
            "test_weights": {
                name: [round(weight, 3) for weight in found["weights"]]
                for name, found in final.items()
            },
            "learner": self.learner.settings.model_dump(mode="json"),
        }


def run_experiment(run: Run[StreamSettings]) -> Record:
    return StreamRun(run).complete()


EXPERIMENT = Experiment(
    StreamSettings,
    run_experiment,
    write_section,
    find_method,
    GradientSettings,
    TOY,
    setup.scheduled_settings,
)
