"""`check`: say whether a model file is sound, and on request repair it."""

from pathlib import Path

from everken.encoders import remove_graphs
from everken.errors import Damaged, counted
from everken.files import replacing
from everken.model import tuning
from everken.model.edit import Edit
from everken.model.model import Model
from everken.model.verify import dim_of, rebuild_statistics, require_sound, spec_of
from everken.model.windows import choose_windows
from everken.results import Checkup
from everken.store.database import write_pages
from everken.store.leftovers import free_damaged_name
from everken.store.salvage import Losses, salvage


def check(model: Model, repair: bool) -> Checkup:
    try:
        model.require_spec()
        with model.reading() as tables:
            require_sound(tables)
            scrub = tables.settings.get("scrub")
            sound = Checkup(tables.total(), len(tables.counts()))
    except Damaged as problem:
        if not repair or model.path is None:
            raise
        found, (losses, kept) = problem.finding, _repair(model, model.path)
        with model.reading() as tables:
            return Checkup(tables.total(), len(tables.counts()), found, _in_words(losses), kept)
    if scrub:
        model.scrub(scrub)
    return sound


def _repair(model: Model, path: Path) -> tuple[Losses, str | None]:
    """What was lost and, if anything was, where the damaged file is kept."""
    with model.database.rebuilding() as (damaged, old, new):
        with new.writing() as tables:
            losses = salvage(old, tables)
            edit = Edit(tables, dim_of(tables), None)
            if not tuning.is_whole(tables):
                if (spec := spec_of(tables)) and spec.tuning:
                    remove_graphs(spec)  # or no later forget would know of them
                tuning.erase(edit)
                losses = losses._replace(tuning=True)
            rebuild_statistics(tables)
            if next(tables.windowed(), None):
                edit = Edit(tables, dim_of(tables), None)
                edit.ledger.change_embeddings()
                choose_windows(edit)
                edit.ledger.close()
            tables.reseal()
        if not any(losses):
            return losses, None
        with replacing(kept := free_damaged_name(path), like=path) as file:
            write_pages(damaged, file, kept, compact=False)
        return losses, str(kept)


def _in_words(losses: Losses) -> list[str]:
    lost = {
        counted(losses.examples, "example"): losses.examples,
        f"the labels of {counted(losses.labels, 'class')}, now named recovered-N": losses.labels,
        counted(losses.descriptions, "description"): losses.descriptions,
        "the history of changes": losses.history,
        "the tuning": losses.tuning,
        "the windows of some long examples": losses.windows,
    }
    return [what for what, any_lost in lost.items() if any_lost]
