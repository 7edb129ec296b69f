"""What one would write without everken: nearest class mean over a float32 encoder.

plain_transformers.py teach dinov2|siglip2 MEANS.npz FOLDER COMMIT
plain_transformers.py predict dinov2|siglip2 MEANS.npz PHOTO COMMIT
plain_transformers.py teach text MEANS.npz TEXTS.csv COMMIT     (needs sentence-transformers)
"""

import csv
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

MODELS = {
    "dinov2": ("Dinov2Model", "facebook/dinov2-small"),
    "siglip2": ("SiglipVisionModel", "google/siglip2-base-patch16-224"),
    "text": (None, "sentence-transformers/all-MiniLM-L6-v2"),
}
job, encoder, store, source, revision = sys.argv[1:]
architecture, name = MODELS[encoder]
cached = {"revision": revision, "local_files_only": True}
torch.set_grad_enabled(False)


def load(paths):
    return processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")


def embed(batch):
    return torch.nn.functional.normalize(model(**batch).pooler_output).numpy()


def save_means(z, labels):
    names = np.unique(labels)
    np.savez(store, names=names, means=[z[np.array(labels) == name].mean(0) for name in names])


if encoder == "text":
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device="cpu", **cached)
else:
    processor = transformers.AutoImageProcessor.from_pretrained(name, **cached)
    model = getattr(transformers, architecture).from_pretrained(name, **cached).eval()

start = time.perf_counter()
if encoder == "text":
    with open(source, newline="", encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    save_means(model.encode(list(texts), batch_size=32), labels)
elif job == "teach":
    paths = sorted(Path(source).glob("*/*.jpg"))
    workers = min(4, os.cpu_count() // 2)
    loader = torch.utils.data.DataLoader(paths, 8, collate_fn=load, num_workers=workers)
    save_means(np.concatenate([*map(embed, loader)]), [path.parent.name for path in paths])
else:
    known = np.load(store)
    print(known["names"][np.linalg.norm(known["means"] - embed(load([source])), axis=1).argmin()])
print(time.perf_counter() - start)  # the seconds after start-up
