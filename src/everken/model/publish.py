"""Writing a model that gives the same answers, and holds none of the examples."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from everken.errors import Conflict, EverkenError, StorageError, cause, option, warn
from everken.files import replacing
from everken.inference.decide import evidence_of, has_sample, warn_if_silent
from everken.inference.fitted import FittedModel
from everken.model.card import card_path, with_card
from everken.model.hub import FILE_NAME, is_address
from everken.model.model import Model
from everken.model.published import store_fit
from everken.sources.labels import a_few
from everken.store.tables import Class

# Only what is listed here travels, so a new setting stays private until it is added.
_SETTINGS = ("head", "names", "identity", "columns", "requirement", "tuning")
_FEWEST_TO_HIDE = 3


def publish(model: Model, target: str, overwrite: bool) -> Path:
    """To the file `target` if that ends in .ken, and otherwise into that folder, with a card."""
    model.require_examples()
    if is_address(target):
        raise EverkenError(f"{target}: publish to a folder, and send that with `hf upload`")
    path = Path(target)
    is_folder = path.is_dir() or not (path.suffix.lower() == ".ken" or path.exists())
    if not path.absolute().parent.is_dir():
        raise EverkenError(f"{path.parent}: no such folder")
    file = path / FILE_NAME if is_folder else path
    fitted, public = without_examples(model)
    _check_destination(model, Model(file), overwrite)
    card = with_card(path, public, overwrite) if is_folder else None
    try:
        file.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise StorageError(f"{path}: {cause(error)}") from error
    public.database.copy_to(file, model.private_as)
    if card is not None:
        with replacing(card_path(path), model.private_as) as written:
            written.write(card.encode())
    caution(fitted)
    return file


def without_examples(model: Model) -> tuple[FittedModel, Model]:
    with model.reading() as old:
        fitted, classes = model.fitted(old), old.existing()
        settings = {name: old.settings[name] for name in _SETTINGS if name in old.settings}
        tuning = old.blob("tuning") if fitted.spec.tuning else None
    spec, public = fitted.spec, Model(None, model.name)
    if PurePath(spec.name).is_absolute():
        spec = replace(spec, name=f"./{PurePath(spec.name).name}")  # never taken for a Hub name
    with public.database.writing(fitted.revision) as new:
        for name, value in (settings | {"encoder": spec.to_json()}).items():
            new.set_setting(name, value)
        # A class without examples exists by its description, so it gets one that has no words.
        empty = [one.id for one in classes if not one.examples]
        blanks = dict(
            zip(empty, new.records.append("contents", [(None,) * 5] * len(empty)), strict=True)
        )
        new.put_classes([Class(c.id, c.label, c.examples, None, blanks.get(c.id)) for c in classes])
        new.set_blob("tuning", tuning)
        store_fit(new, fitted, evidence_of(fitted) if has_sample(fitted) else None)
    return fitted, public


def _check_destination(model: Model, target: Model, overwrite: bool) -> None:
    """Only what was published from this model is replaced unasked."""
    assert target.path is not None
    if target.is_same(model):
        raise Conflict(f"{target.name}: is the model itself, whose examples would be lost")
    if overwrite or not target.path.exists() or not target.path.stat().st_size:
        with suppress(StorageError):  # reading it settles any interrupted write
            target.revision()
        return
    with suppress(StorageError), target.reading() as old, model.reading() as new:
        if old.published and old.settings.get("identity") == new.settings.get("identity"):
            return
    raise Conflict(
        f"{target.name}: exists, and was not published from {model.name}; "
        f"name another file, or replace it with {option('overwrite')}"
    )


def warn_if_revealing(fitted: FittedModel) -> None:
    sizes = zip(fitted.labels, fitted.statistics.moments.count, strict=True)
    if small := [label for label, size in sizes if 0 < size < _FEWEST_TO_HIDE]:
        warn(f"the statistics of one or two examples give away their embeddings: {a_few(small)}")


def caution(fitted: FittedModel) -> None:
    warn_if_silent(fitted)
    warn_if_revealing(fitted)
    if PurePath(name := fitted.spec.name).is_absolute():
        warn(
            f"the encoder's path is not published; give its folder, {PurePath(name).name}, "
            f"in {option('encoder')} to use the model"
        )
