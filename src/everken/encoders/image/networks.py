"""The torch modules of photo encoders."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from everken.encoders.runtimes.loading import load_pretrained
from everken.encoders.spec import Preprocessing

MEAN, UNMASKED = "mean", "class token, unmasked"


class Normalised(nn.Module):
    """uint8 [N, size, size, channels] to float32 [N, D]."""

    def __init__(self, backbone: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.backbone, self.bgr = backbone, preprocessing.bgr
        self.mean = nn.Buffer(torch.tensor(preprocessing.mean, dtype=torch.float32))
        self.std = nn.Buffer(torch.tensor(preprocessing.std, dtype=torch.float32))

    def forward(self, pixels: Tensor) -> Tensor:
        x = pixels.float().flip(-1) if self.bgr else pixels.float()
        return self.backbone(((x / 255 - self.mean) / self.std).permute(0, 3, 1, 2))


class Pooled(nn.Module):
    """One unit-length vector per photo from a transformers model's vision side."""

    def __init__(self, model: Any, has_pooler: bool, pooling: str | None) -> None:
        super().__init__()
        self.model = getattr(model, "vision_model", model)
        self.has_pooler, self.pooling = has_pooler, pooling
        if self.model.config.model_type == "dinov2":
            # Only the class token is read, so the last block's MLP need not see the patches.
            last = self.model.encoder.layer[-1].mlp
            last.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])
        if pooling == UNMASKED:
            self.model.embeddings.random_masking = lambda tokens, noise=None: (tokens, None, None)

    def output(self, x: Tensor) -> Any:
        if self.model.config.model_type != "siglip2_vision_model":
            return self.model(pixel_values=x)
        # NaFlex takes a photo already cut into patches, with the shape of their grid.
        patches = as_patches(x, self.model.config.patch_size)
        side = x.shape[-1] // self.model.config.patch_size
        mask = torch.ones(patches.shape[:2], dtype=torch.int32, device=x.device)
        grid = torch.full((x.shape[0], 2), side, device=x.device)
        return self.model(patches, mask, grid)

    def forward(self, x: Tensor) -> Tensor:
        output = self.output(x)
        z = output.get("pooler_output") if self.has_pooler else None
        if z is None:
            hidden = output.last_hidden_state
            if hidden.ndim == 4:
                z = hidden.mean((2, 3))
            else:
                z = hidden.mean(1) if self.pooling == MEAN else hidden[:, 0]
        return nn.functional.normalize(z.flatten(1))


class TextTower(nn.Module):
    """The text side of an image-text model, which embeds descriptions beside photos."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = load_pretrained(folder)[0]
        del self.model.vision_model

    def forward(self, input_ids: Tensor) -> Tensor:
        z = self.model.get_text_features(input_ids=input_ids).pooler_output
        if hasattr(self.model, "visual_projection"):
            # CLIP scores t·(W x). Photos are stored as x, so the text becomes Wᵀt.
            z = z @ self.model.visual_projection.weight
        return nn.functional.normalize(z)


def as_patches(x: Tensor, patch: int) -> Tensor:
    """[N, C, H, W] to [N, patches, patch × patch × C], row by row."""
    count, channels, height, width = x.shape
    grid = x.reshape(count, channels, height // patch, patch, width // patch, patch)
    return grid.permute(0, 2, 4, 3, 5, 1).reshape(count, -1, patch * patch * channels)
