"""`check`: say whether a model file is sound, and on request replace it with a repaired one."""

import shutil

from everken.classifier.checking import rebuild_statistics, require_sound
from everken.classifier.model import Model
from everken.classifier.results import Checkup
from everken.errors import Damaged, counted
from everken.files import drafting
from everken.store.database import Database
from everken.store.leftovers import beside
from everken.store.salvage import Losses, salvage
from everken.store.version1 import reseal


def check(model: Model, repair: bool) -> Checkup:
    try:
        model.require_spec()
        with model.reading() as tables:
            require_sound(tables)
            scrub = tables.settings.get("scrub")
    except Damaged as problem:
        if not repair or model.path is None:
            raise
        found, losses = problem.finding, _repair(model)
        with model.reading() as tables:
            return Checkup(tables.total(), len(tables.counts()), found, _in_words(losses))
    if scrub:
        model.scrub(scrub)
    return Checkup(tables.total(), len(tables.counts()))


def _repair(model: Model) -> Losses:
    assert model.path is not None
    with model.database.salvaging() as old, drafting(model.path) as draft:
        with Database(draft, model.name).writing() as tables:
            losses = salvage(old, tables)
            rebuild_statistics(tables)
            reseal(tables)
        if any(losses):
            shutil.copy2(model.path, beside(model.path, "damaged"))
    return losses


def _in_words(losses: Losses) -> list[str]:
    lost = {
        counted(losses.examples, "example"): losses.examples,
        f"the labels of {counted(losses.labels, 'class')}, now named recovered-N": losses.labels,
        counted(losses.descriptions, "description"): losses.descriptions,
        "the history of changes": losses.history,
    }
    return [what for what, any_lost in lost.items() if any_lost]
