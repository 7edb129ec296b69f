"""How tests/fixtures/release-0.1 was made. Run it only with that release installed.

python tests/released/record.py OUT
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import surface
import torch
from PIL import Image, ImageDraw
from transformers import Dinov2Config, Dinov2Model

from everken import Classifier
from everken.maths.gamma import Prior
from everken.nets.backbones import build_backbone
from everken.research.runs.encoder_folder import save_encoder
from everken.serve.app import create_app
from everken.serve.service import Service

rng = np.random.default_rng(0)


def draw(shape, path, mode="RGB", size=(40, 32)):
    paper = (255, 255, 255, 0) if mode == "RGBA" else tuple(rng.integers(200, 256, 3))
    image, (left, top) = Image.new(mode, size, paper), rng.integers(4, 12, 2)
    box = [left, top, left + rng.integers(10, 22), top + rng.integers(10, 18)]
    getattr(ImageDraw.Draw(image), shape)(box, fill=tuple(rng.integers(0, 150, 3)), width=2)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def make_inputs():
    for shape in ("ellipse", "rectangle", "line"):
        for number in range(6):
            draw(shape, f"photos/{shape}/{number}.png")
        draw(shape, f"queries/{shape}.png", "RGBA" if shape == "line" else "RGB", (36, 44))
    centres = 1.2 * rng.normal(size=(4, 8))
    numbers = np.repeat(range(4), [12, 9, 6, 1])
    labels = np.array(["007", "crème", "fruit/pear", "lone"])[numbers]
    np.savez("vectors.npz", embeddings=centres[numbers] + rng.normal(size=(28, 8)), labels=labels)
    np.savez("queries.npz", embeddings=np.vstack([centres, 3 * centres]) + rng.normal(size=(8, 8)))


def make_encoders():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = Dinov2Config(**sizes, image_size=28, patch_size=14, initializer_range=0.2)
    Dinov2Model(config).save_pretrained("backbone")
    preprocessing = {"crop_size": 28, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    Path("backbone/preprocessor_config.json").write_text(json.dumps(preprocessing))
    expert = {"name": "conv4-lean", "channels": 3, "widths": [4] * 4}
    architecture = {"name": "mixture", "expert": expert, "count": 2}
    save_encoder(
        "mixture",
        build_backbone(architecture).state_dict(),
        architecture=architecture,
        size=16,
        channels=3,
        dim=8,
        mean=[0.5] * 3,
        std=[0.5] * 3,
        prior=Prior(10.0, 0.01),
        head="experts",
        head_settings={"experts": 2, "tau": 3.0},
    )


def main():
    make_inputs()
    make_encoders()
    heads = ("pooled", "gemcl", "gemcl-map", "prototype")
    models = {head: ({"head": head}, "vectors.npz", "queries.npz") for head in heads}
    for name, settings in {
        "experts": {"encoder": "mixture"},
        "handwriting": {"encoder": "handwriting"},
        "backbone": {"encoder": "backbone"},
        "backbone-int8": {"encoder": "backbone", "int8": True},
        "hub": {"head": "prototype", "device": "torch-cpu"},
        "hub-int8": {"head": "prototype", "int8": True},
    }.items():
        models[name] = (settings, "photos", "queries")
    expected = {}
    for name, (settings, lesson, queries) in models.items():
        model = Classifier(f"{name}.ken", **settings)
        model.learn(lesson)
        expected[name] = {
            "info": model.info(),
            "examples": surface.plain(model.examples()),
            "answers": surface.answers(model, queries),
        }
    Classifier(encoder="handwriting").embed("photos", out="handwriting.npz")
    Classifier("hub-int8.ken").embed("queries", out="hub-int8-queries.npz")
    model = Classifier("pooled.ken")
    expected["results"] = {
        "evaluate": model.evaluate("vectors.npz").to_dict(),
        "audit": model.audit().to_dict(),
        "sets": [p.prediction_set for p in model.predict("queries.npz", coverage=0.9)],
    }
    app = create_app(Service(model, read_only=False, thumbnails=True))
    offered = {
        "python": surface.python(),
        "commands": surface.commands(),
        "routes": surface.routes(app),
    }
    for name, record in {"expected": expected, "surface": offered}.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
        Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    main()
