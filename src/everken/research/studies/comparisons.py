"""A recipe's variants side by side. The first gives the headline accuracy."""

from functools import partial
from pathlib import Path

from everken.research.episodic.report import compare_runs
from everken.research.experiments import Experiment
from everken.research.reports.layout import plain
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.settings import CommonSettings
from everken.research.stream.report import describe
from everken.research.stream.series import METHODS, pooled
from everken.research.studies.extractors import variants_of


class ComparisonSettings(CommonSettings):
    base: str = ""
    """The recipe that each variant changes, unless it has a `base` of its own."""


class StreamStudySettings(ComparisonSettings):
    sweep: str = ""
    """The setting to plot the final accuracy against."""


def compare(protocol: str, key: str, run: Run) -> Record:
    results = {name: variant.result() for name, variant in variants_of(run, protocol).items()}
    return {"accuracy": next(iter(results.values()))["accuracy"], key: results}


def _episodic_report(records: list[Record], out: Path) -> str:
    runs: dict[str, list[Record]] = {}
    for record in records:
        runs.setdefault(record["recipe"], []).extend(record["runs"].values())
    return "\n\n".join(compare_runs(group, out, recipe) for recipe, group in runs.items())


def _stream_report(records: list[Record], out: Path) -> str:
    parts = []
    for recipe in dict.fromkeys(study["recipe"] for study in records):
        studies = [study for study in records if study["recipe"] == recipe]
        labels = [METHODS.get(name, name) for study in studies for name in study["variants"]]
        series = pooled([run for study in studies for run in study["variants"].values()], labels)
        swept = studies[0]["settings"].get("sweep")
        parts += [f"# {plain(recipe)}", describe(series, out, recipe, swept)]
    return "\n\n".join(parts)


EPISODIC = Experiment(ComparisonSettings, partial(compare, "episodic", "runs"), _episodic_report)
STREAM = Experiment(StreamStudySettings, partial(compare, "stream", "variants"), _stream_report)
