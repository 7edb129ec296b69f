"""Tables and plots from run records. Each kind of experiment has the module of its name."""

from collections.abc import Sequence
from pathlib import Path

from everken.research.compute.lookup import find_module
from everken.research.reports.seeds import pool_studies
from everken.research.runs.records import Record, read_result


def write_report(runs: Sequence[Path], out: Path) -> Path:
    """Write `report.md` and its plots into `out`, and return the former's path."""
    by_kind: dict[str, list[Record]] = {}
    for run in runs:
        record = read_result(run)
        by_kind.setdefault(record["settings"]["experiment"], []).append(record)
    for kind, records in by_kind.items():
        if "extractors" in records[0]:
            by_kind[kind] = pool_studies(records)
    writers = {kind: find_module(__name__, kind, "write_section", "report") for kind in by_kind}
    out.mkdir(parents=True, exist_ok=True)
    sections = [writers[kind].write_section(records, out) for kind, records in by_kind.items()]
    page = out / "report.md"
    text = "\n\n".join(["# Results", *(section.strip() for section in sections)])
    page.write_text(text + "\n", encoding="utf-8")
    return page
