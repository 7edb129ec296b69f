"""The text side of an image-text model, which embeds descriptions beside photos."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from everken.encoders import hub
from everken.encoders.pretrained import load_pretrained
from everken.encoders.spec import TextSettings
from everken.encoders.tokens import TextTokenizer, read_tokenizer
from everken.encoders.torch_runtime import TorchRuntime
from everken.errors import EverkenError


class _TextTower(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        del model.vision_model
        self.model = model

    def forward(self, input_ids: Tensor) -> Tensor:
        z = self.model.get_text_features(input_ids=input_ids).pooler_output
        if hasattr(self.model, "visual_projection"):
            # CLIP scores t·(W x). Photos are stored as x, so the text becomes Wᵀt.
            z = z @ self.model.visual_projection.weight
        return torch.nn.functional.normalize(z)


class TextSide:
    """It runs in torch on the CPU: a class is described once, and converting would not pay."""

    def __init__(self, name: str, folder: Path, settings: TextSettings) -> None:
        self.settings = settings
        self.tokenize = TextTokenizer(name, read_tokenizer(folder), settings)
        self.padding = self._padding_token(folder) if settings.padded else None
        self.runtime = TorchRuntime(_TextTower(load_pretrained(folder)[0]), "cpu")

    def _padding_token(self, folder: Path) -> int:
        token = hub.read_json(folder / "tokenizer_config.json").get("pad_token") or "<pad>"
        token = token["content"] if isinstance(token, dict) else token
        if (number := self.tokenize.tokenizer.token_to_id(token)) is None:
            raise EverkenError(f"{folder}: its tokenizer has no padding token")
        return number

    def __call__(self, phrase: str) -> np.ndarray:
        tokens = self.tokenize(phrase, f"the description {phrase[:40]!r}")
        if self.padding is not None:
            missing = self.settings.max_tokens - len(tokens)
            tokens = np.pad(tokens, (0, missing), constant_values=self.padding)
        return self.runtime(tokens[None])[0]
