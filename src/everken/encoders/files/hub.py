"""Finding a pretrained model's files: in a folder, in the Hub's cache, or by downloading them."""

from contextlib import suppress
from pathlib import Path

from everken.encoders.files.pretrained import (
    CONFIG,
    MODULES,
    TOKENIZER,
    WEIGHTS,
    has_processor,
    read_json,
    weight_files,
)
from everken.encoders.presets import PRESETS
from everken.errors import EverkenError, option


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


def download_progress(short_name: str) -> tuple[int, int]:
    """The bytes of its weights that are on this machine, and their whole size."""
    from huggingface_hub import try_to_load_from_cache

    preset = PRESETS[short_name]
    config = try_to_load_from_cache(preset.name, CONFIG, revision=preset.revision)
    if isinstance(config, str):
        snapshot = Path(config).parent
        # The Hub's cache names a file after its hash, with a suffix until it is whole.
        for path in (snapshot / WEIGHTS, *snapshot.parents[1].glob(f"blobs/{preset.weights}*")):
            with suppress(OSError):
                return path.stat().st_size, preset.download_bytes
    return 0, preset.download_bytes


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
