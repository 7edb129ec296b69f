"""The four estimators of the prior (Table 1), and the variances that they fit (Figure 1)."""

from functools import partial
from pathlib import Path
from typing import get_args

import torch

from everken.maths.gamma import DEAD_VARIANCE
from everken.research.episodic import published
from everken.research.episodic.meta_testing import accuracies, summary
from everken.research.episodic.settings import Estimator
from everken.research.episodic.wording import title
from everken.research.experiments import Experiment
from everken.research.reports.layout import new_plot, save_plot, table
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.studies.extractors import Extractor, StudySettings, extractors, study_result
from everken.research.studies.reporting import beside, beside_published, each_study


def _cell(extractor: Extractor, estimator: str) -> Record:
    tuned = extractor.tune("gemcl", estimator=estimator)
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
    cells = [partial(_cell, e, name) for e in studied for name in get_args(Estimator)]
    variances = {extractor.name: _histogram(extractor) for extractor in studied}
    return study_result(run, studied, cells) | {"variances": variances}


def _section(record: Record, out: Path, number: int) -> str:
    figure, (axes,) = new_plot(width=7)
    rows = []
    for name, about in record["extractors"].items():
        key = published.comparable(about["data"], about["ways"], about["shots"])
        figures = published.PRIORS.get((key, about["size"]), published.PRIORS.get((key, 84)))
        cells = [cell for cell in record["cells"] if cell["extractor"] == name]
        label = f"{title(about['data'])}, {about['size']} px, {about['backbone']}"
        variances = record["variances"][name]
        texts = [beside(cell, figures[i] if figures else None) for i, cell in enumerate(cells)]
        rows.append([label, *texts, f"{variances['dead']:.1%}"])
        shares = [100 * share for share in variances["shares"]]
        axes.stairs(shares, variances["log10_edges"], label=label, linewidth=1.8)
    axes.set(xlabel="log10 variance within a training class (dead features at −7)", ylabel="%")
    axes.legend(frameon=False)
    header = ["Extractor", "Naive", "Mean of variances", "Filtering", "Scaling", "Dead variances"]
    plot = save_plot(figure, out, f"variances-{number}", "Variances within classes")
    return beside_published("Estimators of the prior", table(header, rows), record) + f"\n\n{plot}"


EXPERIMENT = Experiment(StudySettings, run_experiment, each_study(_section))
