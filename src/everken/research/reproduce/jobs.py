"""Read a queue file into jobs: one for each run, in the order in which to do them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import product
from pathlib import Path

from everken.errors import EverkenError
from everken.registry import unknown
from everken.research.recipes.files import Table, merged, read_toml
from everken.research.runs.records import Record, as_record
from everken.research.runs.results import Results
from everken.research.settings import Values, flatten

TABLES = ("templates", "runs", "reports", "plots")
ENTRY_KEYS = {
    **dict.fromkeys(("result", "folder", "like", "recipe", "scale"), str),
    **dict.fromkeys(("set", "each"), dict),
    **dict.fromkeys(("trials", "tuned"), list),
}


@dataclass(frozen=True)
class Job:
    """One run. Its result is kept under `name`, beside the queue file."""

    name: str
    folder: str
    recipe: str
    scale: str | None
    settings: Values
    tuned: list[str]
    """The tunings whose winning settings it takes."""
    tuning: str | None = None
    """The tuning of which it is a trial, if any."""
    trial: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Queue:
    folder: Path
    jobs: list[Job]
    reports: dict[str, list[str]]
    """For each report's folder, patterns of the results that it shows."""
    plots: dict[str, list[str]] | None = None
    """For each report's folder, the plots to keep. None keeps them all."""

    @property
    def results(self) -> Results:
        return Results(self.folder)

    def result(self, job: Job) -> Record | None:
        record = self.results.get(job.name)
        return None if record is None else as_record(record, self.folder / job.name)

    def matching(self, patterns: Sequence[str]) -> list[Job]:
        return [job for job in self.jobs if any(fnmatch(job.name, one) for one in patterns)]

    def trials(self, tuning: str) -> list[Job]:
        return [job for job in self.jobs if job.tuning == tuning]


def read_queue(path: Path) -> Queue:
    document = read_toml(path)
    for key in document.keys() - set(TABLES):
        raise unknown(f"table in {path}:", key, TABLES)
    templates = document.get("templates", {})
    entries = [_filled(entry, templates, path) for entry in document.get("runs", [])]
    jobs = [job for entry in entries for job in _jobs(entry, path)]
    names: set[str] = set()
    tunings: set[str | None] = set()
    for job in jobs:
        if job.name in names:
            raise EverkenError(f"{path} has two runs whose result is {job.name}")
        for tuning in set(job.tuned) - tunings:
            raise EverkenError(
                f"{job.name} in {path} needs {tuning}, but no such trials precede it"
            )
        if job.tuning and job.settings.get("split") != "validation":
            raise EverkenError(
                f'the trials of {job.tuning} in {path} must set split = "validation"'
            )
        names.add(job.name)
        tunings.add(job.tuning)
    return Queue(path.parent, jobs, document.get("reports", {}), document.get("plots"))


def _filled(entry: Table, templates: Table, path: Path) -> Table:
    """The entry on top of the template that it is `like`."""
    if "like" in entry:
        if entry["like"] not in templates:
            raise unknown(f"template in {path}:", entry["like"], templates)
        entry = merged(templates[entry["like"]], entry)
    for key, value in entry.items():
        if key not in ENTRY_KEYS:
            raise unknown(f"key in {path}:", key, ENTRY_KEYS)
        if not isinstance(value, ENTRY_KEYS[key]):
            kind = {str: "text", dict: "a table", list: "a list"}[ENTRY_KEYS[key]]
            raise EverkenError(f"{key} in {path} must be {kind}, not {value!r}")
    if not {"result", "recipe"} <= entry.keys():
        raise EverkenError(f"every run in {path} needs a result and a recipe")
    return entry


def _jobs(entry: Table, path: Path) -> list[Job]:
    """A job for every combination of the values under `each`, and for every trial of each."""
    each, jobs = entry.get("each", {}), []
    if not all(isinstance(values, list) for values in each.values()):
        raise EverkenError(f"{entry['result']} in {path}: every key under `each` must be a list")
    for values in product(*each.values()):
        varied = dict(zip(each, values, strict=True))
        try:
            name, *tuned = (t.format(**varied) for t in (entry["result"], *entry.get("tuned", [])))
        except KeyError as error:
            raise EverkenError(f"{entry['result']} in {path}: `each` has no {error}") from error
        folder = entry.get("folder", name.replace("/", "-"))
        shared = entry["recipe"], entry.get("scale"), flatten(entry.get("set", {})) | varied, tuned
        if "trials" not in entry:
            jobs.append(Job(name, folder, *shared))
        for number, trial in enumerate(entry.get("trials", []), 1):
            jobs.append(
                Job(f"{name}-{number}", f"{folder}-{number}", *shared, name, flatten(trial))
            )
    return jobs
