"""Every head on every extractor (Tables 3 and 4), each tuned on that extractor's validation."""

from functools import partial

from everken.research.runs.folder import Run
from everken.research.runs.meta_testing import accuracies, summary
from everken.research.runs.records import Record
from everken.research.runs.studies import (
    Extractor,
    check_study,
    extractors,
    study_result,
    work_through,
)

check_settings = check_study


def _cell(extractor: Extractor, head: str) -> Record:
    tuned = extractor.tune(head)
    names = {"extractor": extractor.name, "head": head, "tuned": tuned.choices}
    return names | {"trials": tuned.trials} | summary(accuracies(tuned.head, extractor.test()))


def run_experiment(run: Run) -> Record:
    studied = extractors(run)
    cells = [partial(_cell, e, head) for e in studied for head in run.settings["heads"]]
    return study_result(studied, work_through(run, cells))
