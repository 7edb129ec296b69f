"""The text side of an image-text model, which embeds descriptions beside photos."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from everken.encoders.runtimes.loading import load_pretrained
from everken.encoders.runtimes.torch_runtime import TorchRuntime
from everken.encoders.spec import TextSettings
from everken.encoders.text.tokens import PhraseTokenizer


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
        self.tokenize = PhraseTokenizer(name, folder, settings)
        self.padding = self.tokenize.padding
        self.runtime = TorchRuntime(_TextTower(load_pretrained(folder)[0]), "cpu")

    def __call__(self, phrase: str) -> np.ndarray:
        return self.runtime(self.tokenize(phrase)[None])[0]
