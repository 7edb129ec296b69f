"""Loading a transformers model from a folder, without pickles or the folder's own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars

from everken.encoders.files.pretrained import CONFIG, read_json
from everken.encoders.quiet import only_errors_from
from everken.errors import EverkenError, cause


@contextmanager
def loading(folder: Path | str, part: str) -> Iterator[None]:
    """Quietly, and with any failure in one line."""
    try:
        with only_errors_from("transformers"), _without_progress_bars():
            yield
    except EverkenError:
        raise
    except Exception as error:  # each architecture fails in its own way
        raise EverkenError(f"{folder}: transformers cannot {part} ({cause(error)})") from error


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """The switch in transformers throws the Hub client's too."""
    shown, hubs_hidden = (
        transformers.logging.is_progress_bar_enabled(),
        are_progress_bars_disabled(),
    )
    if not shown:
        yield
        return
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.enable_progress_bar()
        if hubs_hidden:
            disable_progress_bars()


def load_pretrained(folder: Path, *, exporting: bool = False) -> tuple[Any, bool]:
    """The model, and whether its pooler was trained (a classifier's ViT has none)."""
    is_t5 = read_json(folder / CONFIG).get("model_type") in ("t5", "mt5", "umt5")
    with loading(folder, "load it"):
        loader = transformers.AutoModelForTextEncoding if is_t5 else transformers.AutoModel
        model, report = loader.from_pretrained(
            folder,
            dtype=torch.float32,
            # Fused attention exports with a guard against NaN that costs a twentieth of the time.
            attn_implementation="eager" if exporting else None,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    if untrained := [key for key in missing if "pooler" not in key]:
        raise EverkenError(f"{folder}: its weights lack {untrained[0]}")
    return model.eval(), not missing
