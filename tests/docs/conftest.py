"""The files that the guides mention, with tiny encoders in place of the downloads."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

FRUITS = ["Avocado", "Banana", "Granny-Smith", "Kiwi", "Lemon", "Lime", "Mango", "Orange"]
FRUITS += ["Satsumas"]
TINY_TEXT_ENCODER = Path(__file__).parents[1] / "fixtures" / "sentences-v2"


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    import torch
    from transformers import SiglipConfig, SiglipModel

    folder = tmp_path_factory.mktemp("tiny-siglip")
    sizes = {"hidden_size": 16, "intermediate_size": 32}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 64, "max_position_embeddings": 12}
    vision = sizes | {"image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    SiglipModel(SiglipConfig(text_config=text, vision_config=vision)).save_pretrained(folder)
    processor = {
        "image_processor_type": "SiglipImageProcessor",
        "size": {"height": 32, "width": 32},
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    for file in TINY_TEXT_ENCODER.glob("tokenizer*"):
        shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="session")
def readers_files(tmp_path_factory):
    """Each fruit is a noisy colour. A photo in the pile has its fruit in its name."""
    folder, rng = tmp_path_factory.mktemp("readers-files"), np.random.default_rng(0)
    colours = {name: rng.uniform(0, 255, 3) for name in [*FRUITS, "Leek", "Pear"]}
    shows = {"new.jpg": "Lime", "lime.jpg": "Lime", "photo.jpg": "Lime", "leek.jpg": "Leek"}
    shows |= {"pear-1.jpg": "Pear", "pear-2.jpg": "Pear"}
    shows |= {"part-1.jpg": "Lime", "part-2.jpg": "Leek"}
    parts = {"good": "Lime", "checked/good": "Lime", "checked/bad": "Leek", "rejects": "Leek"}
    shows |= {f"{name}/{n}.jpg": fruit for name, fruit in parts.items() for n in range(12)}
    for fruit in FRUITS:
        for n in range(1, 6):
            names = ["photos/{}/{}.jpg", "test-photos/{}/{}.jpg", "pile/{}_{}.jpg"]
            shows |= {name.format(fruit, n): fruit for name in names}
    for name, fruit in shows.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.normal(colours[fruit], 25, (32, 32, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / name)
    tickets = ["text,label", "my card has not arrived,card_arrival", "top up,top_up"]
    filler = ["a", "photo", "of", "milk", "query", "hello"]

    def varied(rows):
        return [f"{' '.join(rng.choice(filler, 3))} {row}" for row in rows for _ in range(20)]

    lists = {name: [tickets[0], *varied(tickets[1:])] for name in ("last-week", "today")}
    lists |= {"tickets": tickets + varied(tickets[1:]), "off-topic": ["text", *varied(["smith"])]}
    for name, rows in lists.items():
        (folder / f"{name}.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture
def readers_folder(readers_files, tiny_siglip, tiny_encoder, tmp_path, monkeypatch):
    """The working folder. An encoder's folder in it wins over the download of the same name."""
    folder = shutil.copytree(readers_files, tmp_path / "reader")
    encoders = {"siglip2": tiny_siglip, "dinov2": tiny_encoder, "text": TINY_TEXT_ENCODER}
    encoders[TINY_TEXT_ENCODER.name] = TINY_TEXT_ENCODER  # where a published model looks for it
    for name, encoder in encoders.items():
        (folder / name).symlink_to(encoder)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    return folder
