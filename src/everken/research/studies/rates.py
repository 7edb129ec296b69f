"""Rates tuned for a continual stream or for shuffled epochs, and tested in both (Table 5)."""

from functools import cache, partial
from pathlib import Path

from pydantic import PositiveInt

from everken.research.episodic import published
from everken.research.episodic.meta_testing import accuracies, summary
from everken.research.episodic.methods import find_episode_head
from everken.research.episodic.tuning import Tuned
from everken.research.episodic.wording import title
from everken.research.experiments import Experiment
from everken.research.reports.layout import table
from everken.research.runs.folder import Run
from everken.research.runs.records import Record
from everken.research.studies.extractors import StudySettings, extractors, study_result
from everken.research.studies.reporting import beside, beside_published, each_study, subject

MODES = {"continual": "continual", "iid": "i.i.d."}


class RatesSettings(StudySettings):
    epochs: PositiveInt
    """Of the i.i.d. mode."""


def run_experiment(run: Run[RatesSettings]) -> Record:
    studied = {extractor.name: extractor for extractor in extractors(run)}

    def epochs(head: str, mode: str) -> int:
        # A second pass would only count a closed-form head's examples twice.
        return (
            0
            if mode == "continual"
            else run.settings.epochs
            if find_episode_head(head).rates
            else 1
        )

    @cache
    def tuned_for(name: str, head: str, mode: str) -> Tuned:
        return studied[name].tune(head, epochs(head, mode))

    def cell(name: str, head: str, tuning: str, mode: str) -> Record:
        tuned = tuned_for(name, head, tuning)
        results = accuracies(tuned.head, studied[name].test(), epochs(head, mode))
        names = {"extractor": name, "head": head, "tuning": tuning, "mode": mode}
        return names | {"tuned": tuned.choices, "trials": tuned.trials} | summary(results)

    own = {name: e.own_head for name, e in studied.items() if name != "pretrained"}
    pairs = [("pretrained", head) for head in own.values() if "pretrained" in studied]
    cells = [
        partial(cell, name, head, tuning, mode)
        for name, head in [*pairs, *own.items()]
        for tuning in MODES
        for mode in MODES
    ]
    return study_result(run, list(studied.values()), cells)


def _section(record: Record, out: Path, number: int) -> str:
    data, key = subject(record)
    rows: dict[tuple[str, str], list[str]] = {}
    for cell in record["cells"]:
        pair = cell["extractor"], cell["head"]
        figures, row = published.RATES.get(key, {}).get(pair), rows.setdefault(pair, [])
        row.append(beside(cell, figures[len(row)] if figures else None))
    modes = [f"Tuned {a}, tested {b}" for a in MODES.values() for b in MODES.values()]
    lines = [[*map(title, pair), *row] for pair, row in rows.items()]
    listing = table(["Extractor", "Head", *modes], lines)
    return beside_published(f"Rate tuning: {data}", listing, record)


EXPERIMENT = Experiment(RatesSettings, run_experiment, each_study(_section))
