"""Writing a sorted pile out, as class folders or a table. Only new files are ever written."""

import itertools
import os
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

from everken.answers import writing
from everken.answers.order import Answer
from everken.answers.sheet import Sheet
from everken.errors import Conflict, StorageError, cause, require_extra, warn
from everken.files import restrict
from everken.pile.results import NEW_PREFIX, UNSURE, SortedItem, Sorting
from everken.sources.images import open_photo
from everken.sources.items import Media
from everken.sources.layouts.sorted_folders import MANIFEST, manifest_text
from everken.sources.locations import file_of, npz_row, read_location
from everken.sources.modalities import file_modality, modality_of
from everken.sources.vectors import read_npz

SHEET_NAME = "sorted.csv"
_LONGEST_NAME_BYTES = 200
# What Windows forbids in a name, and dots at the start, which hide a file or climb out of a folder.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]|^[. ]+|[. ]+$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_SET_ASIDE = re.compile(rf"{UNSURE}|{NEW_PREFIX}\d+", re.IGNORECASE)


def check_destination(out: str | os.PathLike[str]) -> None:
    """Refuse a destination that holds anything, before the pile is encoded."""
    out = Path(out)
    if _is_sheet(out):
        if os.path.lexists(out):
            raise Conflict(f"{out}: already exists, and sort never overwrites; name a new file")
        if out.suffix.lower() == ".parquet":
            require_extra(f"{out}: writing Parquet", "parquet")
    elif os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise Conflict(f"{out}: is in use, and sort never overwrites; name a new or empty folder")


def write_sorting(
    sorting: Sorting,
    out: str | os.PathLike[str],
    *,
    reads: str,
    link: bool = False,
    model: Path | None = None,
    answers: Sequence[Answer] = (),
) -> None:
    """Copy or link photos into folders under `out`, or write a table if `out` is named as one.

    Where there are no files to copy, as for texts and vectors, the folder gets one CSV. The
    result is no more readable than the file `model`. With `answers`, the sorting's items in their
    places, a pile that was a table comes back whole.
    """
    out, answers = Path(out), answers or list(map(Answer, sorting.items))
    check_destination(out)
    try:
        if _is_sheet(out):
            _write_sheet(answers, out, model)
        elif modality_of(reads).item is Media and (originals := _originals(sorting.items)):
            out.mkdir(parents=True, exist_ok=True)
            restrict(out, model)
            _write_folders(sorting, originals, out, link, reads)
        else:
            _write_sheet(answers, out / SHEET_NAME, model)
            warn(f"the pile has no files to copy, so the result is {out / SHEET_NAME}")
    except OSError as error:
        raise StorageError(f"{error.filename or out}: {cause(error)}") from error


def folder_names(labels: Iterable[str]) -> dict[str, PurePosixPath]:
    """A folder of its own for each label, below the destination on any file system.

    A label such as `fruit/apple`, which nested class folders teach, gets nested folders again.
    """
    folders: dict[str, PurePosixPath] = {}
    taken: set[str] = set()
    # Labels that can keep their spelling choose first.
    for label in sorted(labels, key=lambda label: (_safe_folder(label) != label, label)):
        name = next(name for name in _numbered(_safe_folder(label)) if _folded(name) not in taken)
        taken.add(_folded(name))
        folders[label] = PurePosixPath(name)
    return folders


def _is_sheet(out: Path) -> bool:
    return out.suffix.lower() in writing.SUFFIXES


def _write_sheet(answers: Sequence[Answer], path: Path, model: Path | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    headings = {place and tuple(place.table.headings) for _, place in answers}
    writing.write_file(Sheet(answers, whole=len(headings) == 1), path, model)


def _originals(items: list[SortedItem]) -> list[str] | None:
    """Each photo's location, unless one has none. A row of an .npz leads on to its photo."""
    locations_in = cache(lambda path: read_npz(Path(path)).locations)
    originals = []
    for location in (item.location for item in items):
        if row := npz_row(location or ""):
            listed = locations_in(row[0])
            location = listed[row[1]] if listed else None
        if location is None:
            return None
        originals.append(location)
    return originals


def _write_folders(
    sorting: Sorting, originals: list[str], out: Path, link: bool, reads: str
) -> None:
    of_class = folder_names(sorting.classes)
    for label, folder in of_class.items():
        if str(folder) != label:
            warn(f"{label!r} cannot be a folder's name, so {out / folder} stands for it")
    folders = [PurePosixPath(item.group or of_class[str(item.label)]) for item in sorting.items]
    meanings: dict[str, str | None] = {item.group: None for item in sorting.items if item.group}
    meanings |= {str(folder): label for label, folder in of_class.items() if str(folder) != label}
    with _removed_on_failure([out / top for top in {MANIFEST, *(f.parts[0] for f in folders)}]):
        if meanings:
            (out / MANIFEST).write_text(manifest_text(meanings), encoding="ascii")
        # Folders come first, so that no photo takes the name of one.
        for folder in set(folders):
            (out / folder).mkdir(parents=True, exist_ok=True)
        names: dict[tuple[PurePosixPath, str], Iterator[str]] = {}
        for item, original, folder in zip(sorting.items, originals, folders, strict=True):
            stem, suffix = _file_name(item.source, original, reads)
            spellings = names.setdefault((folder, stem + suffix), _numbered(stem, suffix))
            _place(original, (out / folder / name for name in spellings), link)


def _place(location: str, paths: Iterable[Path], link: bool) -> None:
    """Copy or link a photo to the first of `paths` that is free. Only a plain file has a link."""
    plain = file_of(location)
    for path in paths:
        with suppress(FileExistsError):
            if link and plain:
                path.symlink_to(plain)
                return
            with path.open("xb") as file:
                file.write(read_location(location))
            if plain:  # people order photos by date
                os.utime(path, ns=(plain.stat().st_atime_ns, plain.stat().st_mtime_ns))
            return


def _file_name(source: str, location: str, reads: str) -> tuple[str, str]:
    """A stem and a suffix. A table's row has no suffix, so its format gives it one."""
    name = PurePosixPath(source.replace("\\", "/")).name
    if file_modality(reads).has_suffix(name):
        stem, suffix = os.path.splitext(name)
        return _safe_name(stem), suffix
    with open_photo(read_location(location), source) as photo:
        return _safe_name(name), f".{str(photo.format).lower()}"


def _safe_folder(label: str) -> str:
    parts = label.split("/")
    name = label if all(part == _safe_name(part) for part in parts) else _safe_name(label)
    return f"_{name}" if _SET_ASIDE.fullmatch(name.split("/")[0]) else name


def _safe_name(name: str) -> str:
    name = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    name = name.rstrip(". ")
    return f"_{name}" if not name or _DEVICE.match(name) else name


def _numbered(stem: str, suffix: str = "") -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def _folded(name: str) -> str:
    """Names that are equal in this form are one name on macOS or Windows."""
    return unicodedata.normalize("NFC", name).casefold()


@contextmanager
def _removed_on_failure(paths: list[Path]) -> Iterator[None]:
    """Half a result would look whole, and would block the next attempt."""
    try:
        yield
    except BaseException:
        for path in paths:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise
