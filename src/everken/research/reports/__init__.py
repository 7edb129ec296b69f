"""Tables and plots from run records. Each kind of experiment writes its own section."""

from collections.abc import Sequence
from pathlib import Path

from everken.research.experiments import find_experiment
from everken.research.reports.layout import percent, plain, table
from everken.research.reports.tables import write_tables
from everken.research.runs.records import SWEEP, Record
from everken.research.runs.results import read_runs


def write_report(runs: Sequence[Path], out: Path) -> Path:
    """Write `report.md`, its plots, and its tables as LaTeX and CSV. Returns the page's path."""
    text = report_text([result for path in runs for result in read_runs(path)], out)
    (page := out / "report.md").write_text(text, encoding="utf-8")
    write_tables(text, out)
    return page


def report_text(results: Sequence[Record], out: Path) -> str:
    """The report in Markdown. Its plots are drawn into `out`."""
    by_kind: dict[str, list[Record]] = {}
    for result in results:
        for record in result["runs"] if result["settings"]["experiment"] == SWEEP else [result]:
            by_kind.setdefault(record["settings"]["experiment"], []).append(record)
    writers = {kind: find_experiment(kind).report for kind in by_kind}
    out.mkdir(parents=True, exist_ok=True)
    sections = [writers[kind](records, out).strip() for kind, records in by_kind.items()]
    sections += [_sweep(result) for result in results if result.get("chosen")]
    return "\n\n".join(["# Results", *sections]) + "\n"


def _sweep(record: Record) -> str:
    rows = [
        [
            ", ".join(trial["settings"]),
            percent(trial["accuracy"], trial["deviation"]) if "deviation" in trial else "diverged",
            percent(record["accuracy"], record["deviation"])
            * (trial["settings"] == record["chosen"]),
        ]
        for trial in record["trials"]
    ]
    heading = f"Sweep of {record['runs'][0]['settings']['method']} on {record['recipe']}"
    seeds = ", ".join(map(str, record["seeds"]))
    note = f"Only the best on validation was tested. ± is the deviation over the seeds: {seeds}."
    listing = table(["Settings", "Validation, %", "Test, %"], rows)
    return f"## {plain(heading)}\n\n{listing}\n\n{note}"
