"""Every head on every extractor (Tables 3 and 4), each tuned on that extractor's validation."""

from functools import partial
from pathlib import Path
from statistics import fmean

from everken.research.episodic import published
from everken.research.episodic.meta_testing import accuracies, summary
from everken.research.episodic.wording import title
from everken.research.experiments import Experiment
from everken.research.reports.layout import percent, table
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.studies.extractors import (
    Extractor,
    Heads,
    StudySettings,
    extractors,
    study_result,
)
from everken.research.studies.reporting import beside, beside_published, each_study, subject


class HeadsSettings(StudySettings):
    heads: Heads


def _cell(extractor: Extractor, head: str) -> Record:
    tuned = extractor.tune(head)
    names = {"extractor": extractor.name, "head": head, "tuned": tuned.choices}
    return names | {"trials": tuned.trials} | summary(accuracies(tuned.head, extractor.test()))


def run_experiment(run: Run[HeadsSettings]) -> Record:
    studied = extractors(run)
    cells = [partial(_cell, e, head) for e in studied for head in run.settings.heads]
    return study_result(run, studied, cells)


def _section(record: Record, out: Path, number: int) -> str:
    (data, key), heads = subject(record), record["settings"]["heads"]
    cells = {(cell["extractor"], cell["head"]): cell for cell in record["cells"]}
    names = list(record["extractors"])
    rows = [
        [title(name), *(beside(cells[name, h], published.head_on(key, name, h)) for h in heads)]
        for name in names
    ]
    means = [fmean(cells[name, head]["accuracy"] for name in names) for head in heads]
    listing = table(["Extractor", *map(title, heads)], [*rows, ["Mean", *map(percent, means)]])
    return beside_published(f"Heads on extractors: {data}", listing, record)


EXPERIMENT = Experiment(HeadsSettings, run_experiment, each_study(_section))
