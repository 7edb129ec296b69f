"""Downloading a model into the Hub's cache, so that an interrupted download resumes."""

import logging
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url, snapshot_download
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers

from everken.encoders.hub import CONFIG, INDEX, MODULES, PROCESSORS, WEIGHTS, part_of, read_json
from everken.encoders.presets import PRESETS
from everken.encoders.spec import file_hash
from everken.errors import EverkenError, cause, option

_SMALL_FILES = [
    *(CONFIG, *PROCESSORS, INDEX),
    *(MODULES, "sentence_bert_config.json", "config_sentence_transformers.json"),
    *(f"[0-9]_*/{CONFIG}", f"[0-9]_Dense/{WEIGHTS}"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
]


def download(name: str, revision: str | None) -> Path:
    """The weights come last, so a snapshot that has them has everything."""
    # Its retry notices would bury the one line that explains a failure.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        folder = Path(
            snapshot_download(
                name, revision=revision, allow_patterns=_SMALL_FILES, tqdm_class=_silent_bar()
            )
        )
        _download_weights(name, folder)
        return folder
    except EverkenError:
        raise
    except Exception as error:  # the Hub client passes on its HTTP library's errors as they are
        raise EverkenError(f"{name}: {_explained(error)}") from error


def _explained(error: Exception) -> str:
    if isinstance(error, errors.GatedRepoError) or isinstance(
        error.__cause__, errors.GatedRepoError
    ):
        return "this model is gated; accept its terms on its Hub page, then log in: hf auth login"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"no such encoder; choose {', '.join(PRESETS)}, handwriting, a folder or a Hub model "
            "(for a private one, log in: hf auth login)"
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"holds no {WEIGHTS}, and everken loads no pickles"
    return (
        "cannot download this encoder; check its name and the network, "
        f"or give a folder in {option('encoder')} ({cause(error)[:200]})"
    )


def _silent_bar() -> Any:
    from huggingface_hub.utils import tqdm

    class Silent(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

    return Silent


def _download_weights(name: str, folder: Path) -> None:
    index = read_json(folder / INDEX)
    # Only the last part of a name is kept, so that an index cannot point outside the folder.
    files = {Path(file).name for file in index["weight_map"].values()} if index else {WEIGHTS}
    missing = [file for file in sorted(files) if not (folder / file).exists()]
    urls = {file: hf_hub_url(name, file, revision=folder.name) for file in missing}
    remote = {file: get_hf_file_metadata(url) for file, url in urls.items()}
    if not remote:
        return
    total = sum(about.size or 0 for about in remote.values())
    parts = [part for file in remote if (part := part_of(folder / file)).exists()]
    done = sum(part.stat().st_size for part in parts)
    resuming = f", resuming at {done / 1e6:,.0f} MB" if done else ""
    print(f"Downloading {name} ({total / 1e6:,.0f} MB{resuming}), once.", file=sys.stderr)
    for file, about in remote.items():
        _resume(urls[file], folder / file, about.size, about.etag or "")


def _resume(url: str, target: Path, size: int | None, etag: str) -> None:
    """The Hub's own client starts again from nothing after an interruption."""
    part = part_of(target)
    with FileLock(part.with_suffix(".lock")):
        if target.exists():  # another process has just finished it
            return
        with part.open("ab") as file:
            if size and file.tell() > size:
                file.truncate(0)
            http_get(
                url,
                file,
                resume_size=part.stat().st_size,
                headers=build_hf_headers(),
                expected_size=size,
                displayed_filename=target.name,
            )
        is_sha256 = len(etag) == 64
        if is_sha256 and file_hash(part) != etag:
            part.unlink()
            raise OSError(f"{target.name} arrived damaged; try again")
        part.replace(target)
