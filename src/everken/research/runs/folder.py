"""A run's folder. The first rank alone touches it, and passes on what it reads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import torch
from filelock import FileLock, Timeout

from everken.errors import EverkenError, warn
from everken.research.compute.ranks import Ranks
from everken.research.experiments import Experiment, find_experiment
from everken.research.runs import records, resuming
from everken.research.runs.records import Plan, Record
from everken.research.settings import CommonSettings, read_settings

S = TypeVar("S", bound=CommonSettings)


@dataclass
class Run(Generic[S]):
    """What an experiment is given. `variants` are the finished runs that its recipe asked for."""

    folder: Path
    plan: Plan
    data: Path | None = None
    ranks: Ranks = field(default_factory=Ranks)
    variants: dict[str, "Run"] = field(default_factory=dict)
    parent: "Run | None" = None
    pause_at: int | None = None
    """A step before which to stop, to check resuming."""
    _held: ExitStack = field(default_factory=ExitStack)
    _started: bool = False
    _fingerprint: str | None = None

    @property
    def experiment(self) -> Experiment:
        return find_experiment(self.plan.settings["experiment"])

    @cached_property
    def settings(self) -> S:
        return cast(S, read_settings(self.experiment.settings, self.plan.settings))

    @cached_property
    def method(self) -> Any:
        return self.experiment.methods and self.experiment.methods(self.plan.settings["method"])

    @cached_property
    def method_settings(self) -> Any:
        return read_settings(self.method.settings_type, self.plan.settings)

    @property
    def device(self) -> torch.device:
        return self.ranks.device

    def read(self, name: str) -> bytes:
        """A file of the run, on every rank. Empty if there is none."""
        path = self.folder / name
        return self.ranks.broadcast(
            path.read_bytes() if self.ranks.writes and path.is_file() else b""
        )

    def record(self, name: str) -> Record | None:
        data = self.read(name)
        return records.parse_record(data, self.folder / name) if data else None

    def result(self) -> Record:
        record = self.record("result.json")
        if record is None:
            raise EverkenError(f"{self.folder} has not finished")
        return record

    def take_up_folder(self) -> None:
        """Adopt the settings of the run that the folder holds. Refuse any other contents."""
        earlier = self.record("run.json")
        if earlier is None:
            taken = self.folder.is_file() or any(
                not entry.name.startswith((".", "run.json")) for entry in self.folder.glob("*")
            )
            if self.ranks.broadcast(b"taken" if taken else b""):
                raise EverkenError(f"{self.folder} exists and is not a run: choose another --out")
            return
        if conflicts := resuming.conflicting_keys(self.plan, earlier):
            changes = resuming.describe_changes(conflicts, self.plan, earlier)
            raise EverkenError(
                f"{self.folder} was started with other settings: {changes}. "
                "Repeat them, or choose another --out"
            )
        if changed := resuming.changed_keys(self.plan, earlier):
            if self.ranks.writes:
                changes = resuming.describe_changes(changed, self.plan, earlier)
                warn(
                    f"{self.folder} keeps the settings that it was started with, though the recipe "
                    f"gives others: {changes}. For those, choose another --out"
                )
            self.plan = resuming.recorded_plan(self.plan, earlier)

    def check_data(self, fingerprint: str) -> None:
        """Refuse to resume on other data. The same data may have moved."""
        self._fingerprint = fingerprint
        earlier = self.record("run.json") or {}
        if earlier.get("fingerprint") not in (None, fingerprint):
            raise EverkenError(
                f"{self.folder} was started on other classes or images than {self.data} now "
                "holds. Restore them, or choose another --out"
            )

    def start(self) -> None:
        """Create and lock the folder. Until then, a refused run leaves nothing behind."""
        if self._started or not self.ranks.writes:
            return
        if self.parent:
            self.parent.start()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._held.enter_context(FileLock(self.folder / ".lock", timeout=0))
        except Timeout:
            raise EverkenError(f"another process is running {self.folder}") from None
        if not (self.folder / "run.json").exists():
            data = self.data and str(self.data.resolve())
            identity: Record = {"identity": self.plan.flat_settings(), "data": data}
            identity["fingerprint"] = self._fingerprint
            records.write_record(self.folder / "run.json", self._describe() | identity)
        self._started = True

    def finish(self, figures: Record) -> Record:
        self.start()
        result = figures | self._describe()
        if self.ranks.writes:
            records.write_record(self.folder / "result.json", result)
        return self.result()

    @contextmanager
    def opened(self) -> Iterator["Run"]:
        with self._held:
            self.take_up_folder()
            yield self

    def _describe(self) -> Record:
        plan, machine = self.plan, records.describe_machine(self.device, self.ranks.count)
        return {"recipe": plan.recipe, "scale": plan.scale, "settings": plan.settings, **machine}
