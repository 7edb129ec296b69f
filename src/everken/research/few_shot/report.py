"""For each data set, encoder and shape of task, a table of the methods."""

from pathlib import Path
from statistics import fmean

from everken.research.incremental.report import method_rows
from everken.research.reports.layout import percent, plain, table
from everken.research.reports.seeds import seed_list
from everken.research.runs.records import Record


def write_section(records: list[Record], out: Path) -> str:
    settings: dict[str, list[Record]] = {}
    for record in records:
        settings.setdefault(_setting(record), []).append(record)
    parts = ["## Few-shot classification", "Accuracy in per cent, ± its 95% interval over tasks."]
    for heading, alike in sorted(settings.items()):
        rows = [
            [method, _accuracy(runs), seed_list(runs), len(runs[0]["trials"]), choices]
            for method, choices, runs in method_rows(alike)
        ]
        header = ["Method", "Accuracy", "Seeds", "Trials", "Settings"]
        parts += [f"### {plain(heading)}", table(header, rows)]
    return "\n\n".join(parts)


def _setting(record: Record) -> str:
    settings = record["settings"]
    return (
        f"{record['source']} with {record['encoder']}, {settings['ways']}-way {settings['shots']}"
        f"-shot: {settings['tasks']} tasks with {settings['queries']} queries a class, from "
        f"{record['examples']:,} examples of {record['classes']} "
        f"{settings.get('split', 'test')} classes"
    )


def _accuracy(runs: list[Record]) -> str:
    """Each seed draws its own tasks, so several narrow the interval."""
    interval = (fmean(run["interval"] ** 2 for run in runs) / len(runs)) ** 0.5
    return percent(fmean(run["accuracy"] for run in runs), interval)
