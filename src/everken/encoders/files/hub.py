"""Finding a pretrained model's files: in a folder, in the Hub's cache, or by downloading them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from everken.encoders.files.cache import remembered
from everken.encoders.spec import file_hash, fingerprint_of
from everken.errors import EverkenError, cause, option

CONFIG, MODULES, TOKENIZER = "config.json", "modules.json", "tokenizer.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_SLOW_TO_HASH = 200_000_000


def existing_folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise EverkenError(
            f"{name}: no such encoder folder; if it has moved, give it in {option('encoder')}"
        )
    return Path(name)


def locate(name: str, revision: str | None = None, *, with_tokenizer: bool = False) -> Path:
    """The model's folder, downloaded unless it is already on this machine."""
    is_path = Path(name).is_absolute() or name.startswith(".") or name.count("/") > 1
    if is_path or (revision is None and Path(name).is_dir()):
        return existing_folder(name)
    cached = _cached(name, revision)
    if cached and ((cached / TOKENIZER).exists() or not with_tokenizer):
        return cached
    from everken.encoders.files.download import download

    return download(name, cached.name if cached else revision)


def revision_of(name: str, folder: Path) -> str | None:
    """The Hub's cache names each snapshot after its commit."""
    return None if Path(name) == folder else folder.name


def bytes_downloaded(name: str, revision: str, sha256: str) -> int:
    """How much of a model's weights is on this machine. It asks nothing of the network."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, CONFIG, revision=revision)
    if isinstance(config, str):
        snapshot = Path(config).parent
        # The Hub's cache names a file after its hash, with a suffix until it is whole.
        for path in (snapshot / WEIGHTS, *snapshot.parents[1].glob(f"blobs/{sha256}*")):
            with suppress(OSError):
                return path.stat().st_size
    return 0


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, CONFIG, revision=revision)
    except ValueError:  # not a valid name, which `download` explains
        return None
    if isinstance(config, str) and _is_whole(Path(config).parent):
        return Path(config).parent
    return None


def _is_whole(folder: Path) -> bool:
    """Another program may have fetched only some of the files."""
    needed = weight_files(folder)
    if (folder / MODULES).exists() and not has_processor(folder):
        modules = read_json(folder / MODULES)
        needed += [folder / m["path"] / CONFIG for m in modules if m["type"].endswith("Pooling")]
    elif not has_processor(folder):
        return False
    return all(path.exists() for path in needed)


def weight_files(folder: Path) -> list[Path]:
    """Those that a whole snapshot has. An index cannot point outside the folder."""
    index = read_json(folder / INDEX)
    names = {Path(file).name for file in index["weight_map"].values()} if index else {WEIGHTS}
    return [folder / name for name in sorted(names)]


def has_processor(folder: Path) -> bool:
    """timm keeps its preprocessing in the model's own configuration."""
    named = any((folder / name).exists() for name in PROCESSORS)
    return named or "pretrained_cfg" in read_json(folder / CONFIG)


def read_json(path: Path) -> Any:
    """An empty dictionary if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise EverkenError(f"{path}: cannot be read ({cause(error)})") from error


def weight_hashes(name: str, folder: Path) -> list[str]:
    weights = sorted(folder.glob("model*.safetensors"))
    if not weights:
        raise EverkenError(f"{name}: holds no model.safetensors, and everken loads no pickles")
    try:
        return [remembered_hash(path) for path in weights]
    except OSError as error:
        raise EverkenError(f"{error.filename}: {cause(error)}") from error


def remembered_hash(path: Path) -> str:
    """A gigabyte takes seconds to hash, so that is done again only once the file has changed."""
    stat = path.stat()
    if stat.st_size < _SLOW_TO_HASH:
        return file_hash(path)
    stamp = (str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return remembered("hashes", fingerprint_of(*stamp), lambda: file_hash(path))
