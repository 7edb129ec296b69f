"""Fold a queue's results into their studies' files, and remake its reports from them."""

import re
from fnmatch import fnmatch
from pathlib import Path

from everken.research.reports import report_text
from everken.research.reports.layout import percent, plain, table
from everken.research.reproduce.jobs import Job, Queue
from everken.research.reproduce.working import trial_result, winner
from everken.research.runs.records import Record
from everken.research.settings import Values

TRIALS_PAGE = "trials.md"
PLOT = re.compile(r"\n\n!\[.*\]\((.+\.png)\)")


def write_reports(queue: Queue) -> list[Path]:
    queue.results.fold(job.name for job in queue.jobs)
    results = {f"{job.name}.json": result for job in queue.jobs if (result := queue.result(job))}
    pages = []
    for out, patterns in queue.reports.items():
        found = [[name for name in sorted(results) if fnmatch(name, one)] for one in patterns]
        if found and found[0]:  # later patterns only add runs to compare with
            shown = [results[name] for names in found for name in names]
            pages.append(_write_report(queue, out, shown))
    tunings = dict.fromkeys(job.tuning for job in queue.jobs if job.tuning)
    if sections := [section for tuning in tunings if (section := _trials(queue, tuning))]:
        preface = (
            "Short runs, scored on validation classes. They choose settings, and are not results."
        )
        pages.append(queue.folder / TRIALS_PAGE)
        pages[-1].write_text("\n\n".join(["# Trials", preface, *sections]) + "\n", encoding="utf-8")
    return pages


def _write_report(queue: Queue, out: str, results: list[Record]) -> Path:
    folder = queue.folder / out

    def kept(plot: re.Match[str]) -> str:
        if queue.plots is None or plot[1] in queue.plots.get(out, []):
            return plot[0]
        (folder / plot[1]).unlink(missing_ok=True)
        return ""

    page = folder / "report.md"
    page.write_text(PLOT.sub(kept, report_text(results, folder)), encoding="utf-8")
    return page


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
