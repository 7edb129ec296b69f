"""A study's runs, under the names of its variants."""

from collections.abc import Sequence
from pathlib import Path

from everken.research.reports.layout import plain
from everken.research.reports.stream import describe
from everken.research.reports.stream_series import METHODS, pooled
from everken.research.runs.records import Record


def write_section(records: Sequence[Record], out: Path) -> str:
    parts = []
    for recipe in dict.fromkeys(study["recipe"] for study in records):
        studies = [study for study in records if study["recipe"] == recipe]
        labels = [METHODS.get(name, name) for study in studies for name in study["variants"]]
        series = pooled([run for study in studies for run in study["variants"].values()], labels)
        swept = studies[0]["settings"].get("sweep")
        parts += [f"# {plain(recipe)}", describe(series, out, recipe, swept)]
    return "\n\n".join(parts)
