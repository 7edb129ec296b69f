"""Remake a queue's reports from whichever of its results are there."""

from pathlib import Path

from everken.research.reports import write_report
from everken.research.reports.layout import percent, plain, table
from everken.research.reproduce.jobs import Job, Queue
from everken.research.reproduce.working import trial_result, winner
from everken.research.runs.records import Record
from everken.research.settings import Values

TRIALS_PAGE = "trials.md"


def write_reports(queue: Queue) -> list[Path]:
    pages = []
    for out, patterns in queue.reports.items():
        found = [sorted(queue.folder.glob(pattern)) for pattern in patterns]
        if found and found[0]:  # later patterns only add runs to compare with
            files = [file for matches in found for file in matches]
            pages.append(write_report(files, queue.folder / out, tables=False))
    tunings = dict.fromkeys(job.tuning for job in queue.jobs if job.tuning)
    if sections := [section for tuning in tunings if (section := _trials(queue, tuning))]:
        preface = (
            "Short runs, scored on validation classes. They choose settings, and are not results."
        )
        pages.append(queue.folder / TRIALS_PAGE)
        pages[-1].write_text("\n\n".join(["# Trials", preface, *sections]) + "\n", encoding="utf-8")
    return pages


def _trials(queue: Queue, tuning: str) -> str:
    trials = queue.trials(tuning)
    records = [trial_result(queue, job) for job in trials]
    if not any(records):
        return ""
    best = winner(queue, tuning) if all(records) else None
    first = trials[0]
    unchanged = "no change" if first.tuned else "the recipe's own"
    rows = [
        [number, _listed(job.trial) or unchanged, _outcome(record, job, best)]
        for number, (job, record) in enumerate(zip(trials, records, strict=True), 1)
    ]
    shared = f"Recipe {first.recipe} at scale {first.scale}, with {_listed(first.settings)}."
    if first.tuned:
        shared += f" Each trial starts from the settings chosen in {' and '.join(first.tuned)}."
    listing = table(["Trial", "Settings", "Validation accuracy, %"], rows)
    return "\n\n".join([f"## {plain(tuning)}", plain(shared), listing])


def _listed(settings: Values) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _outcome(record: Record | None, job: Job, best: Job | None) -> str:
    if record is None:
        return "not run"
    if record.get("diverged"):
        return "diverged"
    return percent(record["accuracy"]) + (", chosen" if job is best else "")
