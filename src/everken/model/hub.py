"""Opening a published model by its address on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from everken.errors import EverkenError, cause
from everken.model.model import Model

FILE_NAME = "model.ken"
# A `Path` keeps only one of the two slashes, and on Windows turns them round.
_ADDRESS = re.compile(r"hf:/+(?P<repository>[^@]*)(?:@(?P<revision>.+))?")


def is_address(path: str | os.PathLike[str]) -> bool:
    return bool(_ADDRESS.fullmatch(Path(path).as_posix()))


def model_at(path: Path | None) -> Model:
    """The model in this file or in memory, or the download of `hf://OWNER/NAME[@REVISION]`."""
    if path is None or not (address := _ADDRESS.fullmatch(path.as_posix())):
        return Model(path)
    name = "hf://" + address[0].removeprefix("hf:").lstrip("/")
    if address["repository"].count("/") != 1:
        raise EverkenError(f"{name}: a model on the Hub is named hf://OWNER/NAME")
    model = Model(_download(name, address["repository"], address["revision"]), name)
    with model.reading() as tables:
        if not tables.published:  # any other could be changed, inside the Hub's cache
            raise EverkenError(f"{name}: its {FILE_NAME} was not written by `publish`")
    return model


def _download(name: str, repository: str, revision: str | None) -> Path:
    """The newest copy or, without a connection, the one in the Hub's cache."""
    from huggingface_hub import errors, hf_hub_download

    from everken.encoders.quiet import only_errors_from

    try:
        with only_errors_from("huggingface_hub"):
            return Path(hf_hub_download(repository, FILE_NAME, revision=revision))
    except errors.RepositoryNotFoundError as error:
        problem = "no such model; for a private one, give a token that may read it: hf auth login"
        raise EverkenError(f"{name}: {problem}") from error
    except errors.RevisionNotFoundError as error:
        raise EverkenError(f"{name}: no such revision") from error
    except errors.RemoteEntryNotFoundError as error:
        raise EverkenError(f"{name}: holds no {FILE_NAME}, which `publish` writes") from error
    except Exception as error:  # the Hub client passes on its HTTP library's errors as they are
        reason = cause(error.__cause__ or error)[:200]
        raise EverkenError(f"{name}: cannot download this model ({reason})") from error
