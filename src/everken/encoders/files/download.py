"""Downloading a model into the Hub's cache, with the Hub's own client."""

import re
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatch
from http.client import responses
from pathlib import Path
from typing import Any

from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, model_info
from huggingface_hub.utils import tqdm

from everken.encoders.files.cache import remembered_hash
from everken.encoders.files.pretrained import CONFIG, OTHER_FILES, WEIGHTS
from everken.encoders.presets import BUNDLED, PRESETS, find_preset
from everken.encoders.quiet import only_errors_from
from everken.errors import EverkenError, cause, option

_WEIGHTS_NAME = re.compile(r"model[\w.-]*\.safetensors")
_BUSY = (429, 500, 502, 503, 504)
_PAUSES = (1, 2, 4, 8)


class _NoBar(tqdm):
    """Only the weights are worth a progress bar."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def download(name: str, revision: str | None) -> Path:
    """The folder of a snapshot that has every file that everken reads."""
    try:
        # Its retry notices would bury the one line that explains a failure.
        with only_errors_from("huggingface_hub"):
            folder = _fetch(name, revision, CONFIG).parent
            _complete(name, folder)
        return folder
    except EverkenError:
        raise
    except Exception as error:  # the Hub client passes on its HTTP library's errors as they are
        raise EverkenError(f"{name}: {_explained(name, error)}") from error


def _complete(name: str, folder: Path) -> None:
    commit = folder.name
    missing = {
        file: get_hf_file_metadata(hf_hub_url(name, file, revision=commit), retry_on_errors=True)
        for file in _files(name, commit)
        if not (folder / file).exists()
    }
    if missing:
        size = sum(about.size or 0 for about in missing.values())
        print(f"Downloading {name} ({max(1, size / 1e6):,.0f} MB), once.", file=sys.stderr)
    for file, about in missing.items():
        path = _fetch(name, commit, file)
        # The client compares only sizes, and would keep a damaged file for good.
        is_sha256 = len(about.etag or "") == 64
        if is_sha256 and remembered_hash(path) != about.etag:
            path.resolve().unlink()
            path.unlink(missing_ok=True)
            raise OSError(f"{file} arrived damaged")


def _files(name: str, commit: str) -> list[str]:
    """The main weights come last, so a snapshot that has them has everything."""
    if (preset := find_preset(name)) and preset.revision == commit:
        return [*preset.other_files, WEIGHTS]
    about = _patiently(lambda: model_info(name, revision=commit))
    listed = sorted(file.rfilename for file in about.siblings or [])
    # Fingerprints cover every such file, so variants such as model.fp16.safetensors come too.
    weights = sorted(filter(_WEIGHTS_NAME.fullmatch, listed), key=lambda file: file.count("."))
    if not weights:
        raise EverkenError(f"{name}: holds no {WEIGHTS}, and everken loads no pickles")
    others = [file for file in listed if any(fnmatch(file, kind) for kind in OTHER_FILES)]
    return [*others, *reversed(weights)]


def _fetch(name: str, revision: str | None, file: str) -> Path:
    bar = None if _WEIGHTS_NAME.fullmatch(file) else _NoBar
    return Path(_patiently(lambda: hf_hub_download(name, file, revision=revision, tqdm_class=bar)))


def _patiently(request: Callable[[], Any]) -> Any:
    """The client waits out a busy Hub, except for a listing and at the start of a transfer."""
    for seconds in _PAUSES:
        try:
            return request()
        except errors.HfHubHTTPError as error:
            if error.response.status_code not in _BUSY:
                raise
        time.sleep(seconds)
    return request()


def _explained(name: str, error: BaseException) -> str:
    if isinstance(error, errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    if isinstance(error, errors.GatedRepoError):
        return "this model is gated; accept its terms on its Hub page, then log in: hf auth login"
    unknown = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
    if (unknown or "/" not in name) and not find_preset(name):
        return (
            f"no such encoder; choose {', '.join([*PRESETS, *BUNDLED])}, a folder or a Hub model "
            "(for a private one, give a token that may read it: hf auth login)"
        )
    return (
        f"cannot download this encoder ({_cause(error)}); "
        f"try again, or give {option('encoder')} a folder that holds it{_smaller_ones(name)}"
    )


def _cause(error: BaseException) -> str:
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"the Hub has no {Path(error.response.url.path).name} for it"
    if not isinstance(error, errors.HfHubHTTPError):
        return cause(error)[:200]
    status = error.response.status_code
    answer = f"the Hub answered {status} {responses.get(status, '')}".strip()
    if status in (401, 403):
        return f"{answer}; check the token in HF_TOKEN, or the one from `hf auth login`"
    return answer


def _smaller_ones(name: str) -> str:
    """Only the photo encoders come in several sizes."""
    if not ((preset := find_preset(name)) and preset.backbone):
        return ""
    smaller = [
        f"{short} ({one.download_bytes / 1e6:,.0f} MB)"
        for short, one in PRESETS.items()
        if one.backbone and one.download_bytes < preset.download_bytes
    ]
    choices = " or ".join([*smaller, "handwriting2 (bundled, for characters and symbols)"])
    return f"; a new model can take a smaller one, {choices}"
