"""The four estimators of the prior (Table 1), and the variances that they fit (Figure 1)."""

from functools import partial

import torch

from everken.maths.gamma import DEAD_VARIANCE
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
from everken.research.runs.tuning import ESTIMATORS

check_settings = check_study


def _cell(extractor: Extractor, estimator: str) -> Record:
    tuned = extractor.tune("gemcl", prior={"estimator": estimator})
    return {
        "extractor": extractor.name,
        "estimator": estimator,
        "tuned": tuned.choices,
        "trials": tuned.trials,
        "prior": tuned.options.prior._asdict(),
        **summary(accuracies(tuned.head, extractor.test())),
    }


def _histogram(extractor: Extractor) -> Record:
    variances = extractor.features.trained.variances.flatten()
    edges = torch.linspace(-7, 3, 51)
    counts = torch.histogram(variances.log10().clamp(-7, 3), edges).hist
    return {
        "log10_edges": edges.double().round(decimals=1).tolist(),
        "shares": (counts.double() / len(variances)).round(decimals=5).tolist(),
        "dead": float((variances <= DEAD_VARIANCE).double().mean()),
    }


def run_experiment(run: Run) -> Record:
    studied = extractors(run)
    cells = work_through(run, [partial(_cell, e, name) for e in studied for name in ESTIMATORS])
    return study_result(studied, cells) | {"variances": {e.name: _histogram(e) for e in studied}}
