"""Rates tuned for a continual stream or for shuffled epochs, and tested in both (Table 5)."""

from functools import cache, partial

from everken.research.learners.methods import find_head
from everken.research.runs.folder import Run
from everken.research.runs.meta_testing import accuracies, summary
from everken.research.runs.records import Record
from everken.research.runs.studies import check_study, extractors, study_result, work_through
from everken.research.runs.tuning import Tuned

check_settings = check_study

MODES = ("continual", "iid")


def run_experiment(run: Run) -> Record:
    studied = {extractor.name: extractor for extractor in extractors(run)}

    def epochs(head: str, mode: str) -> int:
        # A second pass would only count a closed-form head's examples twice.
        return 0 if mode == "continual" else run.settings["epochs"] if find_head(head).rates else 1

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
    return study_result(list(studied.values()), work_through(run, cells))
