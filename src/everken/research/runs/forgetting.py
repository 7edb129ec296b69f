"""The first class's accuracy as later classes arrive."""

from functools import partial

from everken.research.runs.folder import Run
from everken.research.runs.meta_testing import first_class_accuracies, summary
from everken.research.runs.records import Record
from everken.research.runs.studies import (
    Extractor,
    check_study,
    extractors,
    study_result,
    work_through,
)

check_settings = check_study


def _cell(extractor: Extractor, wanted: list[int]) -> Record:
    episodes = extractor.test()
    ways = episodes.sampler.shape.ways
    points = sorted({min(point, ways) for point in wanted})
    tuned = extractor.tune(extractor.own_head)
    results = summary(first_class_accuracies(tuned.head, episodes, points))
    return {"extractor": extractor.name, "points": points, "tuned": tuned.choices, **results}


def run_experiment(run: Run) -> Record:
    studied = extractors(run)
    cells = [partial(_cell, extractor, run.settings["points"]) for extractor in studied]
    return study_result(studied, work_through(run, cells))
