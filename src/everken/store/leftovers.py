"""What everken keeps outside a model file, and must clear when the model forgets."""

import os
from collections.abc import Collection
from pathlib import Path

from everken.errors import StorageError, cause
from everken.files import remove_stale_drafts
from everken.store.cache import EmbeddingCache
from everken.store.ids import ID_DIGITS, example_id

_PICTURE_FOLDERS = ("thumbnails", "inbox")


def beside(model: Path, ending: str) -> Path:
    """`MODEL.ending`, beside the file itself where `model` is a link."""
    return Path(f"{os.path.realpath(model)}.{ending}")


def forget_outside(model: Path | None, digests: Collection[bytes]) -> None:
    """Erase these contents' cached embeddings and pictures."""
    ids = set(map(example_id, digests))
    try:
        EmbeddingCache.shared().forget(digests)
        # Release 0.1 wrote beside a link, where later ones write beside the file.
        for name in {str(model), os.path.realpath(model)} if model else ():
            EmbeddingCache(Path(f"{name}.pending")).clear()
            Path(f"{name}.damaged").unlink(missing_ok=True)
            for folder in _PICTURE_FOLDERS:
                for path in Path(f"{name}.{folder}").glob("*"):
                    if path.name.lstrip(".")[:ID_DIGITS] in ids:
                        path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{error.filename}: cannot erase it ({cause(error)})") from error


def remove_drafts(model: Path | None) -> None:
    """A `save` that was killed leaves a whole copy, under the name of wherever it was going."""
    for folder in {model.parent, Path(os.path.realpath(model)).parent} if model else ():
        remove_stale_drafts(folder)
        for draft in folder.glob(f".*.ken.{'[0-9a-f]' * 32}"):  # as release 0.1 named them
            draft.unlink(missing_ok=True)
