"""Finding a pretrained model's files: in a folder, in the Hub's cache, or by downloading them."""

from contextlib import suppress
from pathlib import Path

from everken.encoders.files.pretrained import CONFIG, TOKENIZER, WEIGHTS, is_whole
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
    snapshot = _snapshot(name, revision)
    cached = snapshot if snapshot and is_whole(snapshot) else None
    if cached and ((cached / TOKENIZER).exists() or not with_tokenizer):
        return cached
    from everken.encoders.files.download import download

    return download(name, cached.name if cached else revision)


def revision_of(name: str, folder: Path) -> str | None:
    """The Hub's cache names each snapshot after its commit."""
    return None if Path(name) == folder else folder.name


def download_progress(short_name: str) -> tuple[int, int]:
    """The bytes of its weights that are on this machine, and their whole size."""
    preset = PRESETS[short_name]
    if snapshot := _snapshot(preset.name, preset.revision):
        # The Hub's cache names a file after its hash, with a suffix until it is whole.
        for path in (snapshot / WEIGHTS, *snapshot.parents[1].glob(f"blobs/{preset.weights}*")):
            with suppress(OSError):
                return path.stat().st_size, preset.download_bytes
    return 0, preset.download_bytes


def _snapshot(name: str, revision: str | None) -> Path | None:
    """Its folder in the Hub's cache, whole or not. It asks nothing of the network."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, CONFIG, revision=revision)
    except ValueError:  # not a valid name, which `download` explains
        return None
    return Path(config).parent if isinstance(config, str) else None
