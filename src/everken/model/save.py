"""Saving a copy of a model, over nothing but an earlier copy of it."""

from contextlib import suppress
from pathlib import Path

from everken.errors import Conflict, Damaged, StorageError, option
from everken.model.model import Model
from everken.store.lineage import is_earlier_state


def save(model: Model, path: Path, overwrite: bool = False) -> None:
    model.require_spec()
    if (target := Model(path)).is_same(model):
        return
    if overwrite:
        with suppress(StorageError):  # reading it settles any interrupted write
            target.revision()
    elif problem := _loss_in_replacing(target, model):
        raise Conflict(f"{path}: {problem}; name a new file, or use {option('overwrite')}")
    model.database.copy_to(path, model.private_as)
    model.keep_fit(target)


def _loss_in_replacing(target: Model, model: Model) -> str | None:
    try:
        if (theirs := target.spec()) is None:
            return None
    except Damaged:
        return "is damaged, and may be another model"
    except StorageError as error:
        return str(error).removeprefix(f"{target.name}: ")
    if theirs.untuned().fingerprint == model.require_spec().untuned().fingerprint:
        with model.reading() as new, target.reading() as old:
            if is_earlier_state(old, new):
                return None
    return "is another model, or has changes that this one lacks"
