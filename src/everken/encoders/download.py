"""Downloading a model into the Hub's cache, so that an interrupted download resumes."""

import logging
import re
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url, model_info, snapshot_download
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, tqdm

from everken.encoders.hub import (
    CONFIG,
    INDEX,
    MODULES,
    PROCESSORS,
    TOKENIZER,
    WEIGHTS,
    part_of,
    weight_files,
)
from everken.encoders.portable import BUNDLED
from everken.encoders.presets import PRESETS
from everken.encoders.spec import file_hash
from everken.errors import EverkenError, cause, option

_SETTINGS = [
    *(CONFIG, *PROCESSORS, INDEX),
    *(MODULES, "sentence_bert_config.json", "config_sentence_transformers.json"),
    *(f"[0-9]_*/{CONFIG}", "tokenizer_config.json"),
]
_SMALLER_PARTS = [TOKENIZER, f"[0-9]_Dense/{WEIGHTS}"]
_WEIGHTS_NAME = re.compile(r"model[\w.-]*\.safetensors")


class _NoBar(tqdm):
    """Only the weights are worth a progress bar."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def download(name: str, revision: str | None) -> Path:
    """The weights come last, so a snapshot that has them has everything."""
    # Its retry notices would bury the one line that explains a failure.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        folder = _fetch(name, revision, _SETTINGS)
        commit = folder.name
        urls = {
            path: hf_hub_url(name, path.name, revision=commit) for path in _missing(name, folder)
        }
        remote = {path: get_hf_file_metadata(url) for path, url in urls.items()}
        if remote:
            _announce(name, {path: about.size or 0 for path, about in remote.items()})
        _fetch(name, commit, _SMALLER_PARTS)
        for path, about in remote.items():
            _resume(urls[path], path, about.size, about.etag or "")
        return folder
    except EverkenError:
        raise
    except Exception as error:  # the Hub client passes on its HTTP library's errors as they are
        raise EverkenError(f"{name}: {_explained(name, error)}") from error


def _fetch(name: str, revision: str | None, patterns: list[str]) -> Path:
    return Path(
        snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=_NoBar)
    )


def _missing(name: str, folder: Path) -> list[Path]:
    """Fingerprints cover every such file, so variants are fetched too, ahead of the main ones."""
    listed = [file.rfilename for file in model_info(name, revision=folder.name).siblings or []]
    paths = [folder / file for file in sorted(filter(_WEIGHTS_NAME.fullmatch, listed))]
    if not paths:
        raise EverkenError(f"{name}: holds no {WEIGHTS}, and everken loads no pickles")
    main = weight_files(folder)
    return sorted((path for path in paths if not path.exists()), key=main.__contains__)


def _announce(name: str, sizes: dict[Path, int]) -> None:
    done = sum(part_of(path).stat().st_size for path in sizes if part_of(path).exists())
    resuming = f", resuming at {done / 1e6:,.0f} MB" if done else ""
    total = sum(sizes.values())
    print(f"Downloading {name} ({total / 1e6:,.0f} MB{resuming}), once.", file=sys.stderr)


def _explained(name: str, error: Exception) -> str:
    if any(isinstance(one, errors.GatedRepoError) for one in (error, error.__cause__)):
        return "this model is gated; accept its terms on its Hub page, then log in: hf auth login"
    unknown = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
    if unknown or "/" not in name:
        return (
            f"no such encoder; choose {', '.join([*PRESETS, *BUNDLED])}, a folder or a Hub model "
            "(for a private one, log in: hf auth login)"
        )
    return (
        "cannot download this encoder; check its name and the network, "
        f"or give a folder in {option('encoder')} ({cause(error)[:200]})"
    )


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
