"""What one would write without everken: the nearest class mean over a float32 encoder.

plain_transformers.py dinov2|siglip2 MEANS.npz PHOTO COMMIT
"""

import sys

import numpy as np
import torch
import transformers
from PIL import Image

MODELS = {
    "dinov2": ("Dinov2Model", "facebook/dinov2-small"),
    "siglip2": ("SiglipVisionModel", "google/siglip2-base-patch16-224"),
}
encoder, means, photo, revision = sys.argv[1:]
architecture, name = MODELS[encoder]
cached = {"revision": revision, "local_files_only": True}
torch.set_grad_enabled(False)

processor = transformers.AutoImageProcessor.from_pretrained(name, **cached)
model = getattr(transformers, architecture).from_pretrained(name, **cached).eval()
output = model(**processor(Image.open(photo).convert("RGB"), return_tensors="pt"))
z, known = torch.nn.functional.normalize(output.pooler_output).numpy(), np.load(means)
print(known["names"][np.linalg.norm(known["means"] - z, axis=1).argmin()])
