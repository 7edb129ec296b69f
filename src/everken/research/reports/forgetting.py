"""The first class's accuracy as others arrive."""

from pathlib import Path

from everken.research.reports.curves import curve_section
from everken.research.runs.records import Record

MTLR_NOTE = (
    "MTLR runs at the rate that is best for all classes together{rate}. At a very low rate each "
    "row becomes the sum of its class's examples, which later classes hardly disturb. A flat line "
    "then shows that MTLR has stopped discriminating, not that gradient descent does not forget."
)


def _section(record: Record, out: Path, number: int) -> str:
    parts = [curve_section(record, out, number, "The first class", "Classes seen")]
    for cell in record["cells"]:
        if cell["extractor"] == "mtlr":
            rate = f", {cell['tuned']['rate']:g}" if "tuned" in cell else ""
            parts.append(MTLR_NOTE.format(rate=rate))
    return "\n\n".join(parts)


def write_section(records: list[Record], out: Path) -> str:
    return "\n\n".join(_section(record, out, number) for number, record in enumerate(records, 1))
