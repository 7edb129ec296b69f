"""Learn new classes from a few examples, at any time, and forget none."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["UNKNOWN", "Classifier", "EverkenError", "EverkenWarning", "Modality", "Text", "prepare"]

# Both libraries report on their use unless told not to, and read these once, when they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from everken.classifier import Classifier
    from everken.embed.graph_inputs import prepare
    from everken.errors import EverkenError, EverkenWarning
    from everken.sources.items import Text
    from everken.sources.labels import UNKNOWN
    from everken.sources.modalities import Modality
else:
    # Loaded on first use, so that `everken --help` pays for none of them.
    _HOMES = {
        "Classifier": "everken.classifier",
        "EverkenError": "everken.errors",
        "EverkenWarning": "everken.errors",
        "Modality": "everken.sources.modalities",
        "Text": "everken.sources.items",
        "UNKNOWN": "everken.sources.labels",
        "prepare": "everken.embed.graph_inputs",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'everken' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
