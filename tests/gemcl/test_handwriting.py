import json
from importlib.resources import files

import pytest

from everken import Classifier
from everken.sources import read_source

each_encoder = pytest.mark.parametrize("name", ["handwriting", "handwriting2"])


@each_encoder
def test_the_encoder_is_small_and_its_card_gives_its_accuracy(name):
    folder = files("everken.encoders") / name
    assert sum(len(file.read_bytes()) for file in folder.iterdir()) < 1_000_000
    about = json.loads((folder / "encoder.json").read_text())["about"]
    assert f"{100 * about['accuracy']:.1f}" in (folder / "README.md").read_text(encoding="utf-8")


@each_encoder
def test_it_learns_unseen_characters(data, name):
    drawings = {}
    for item in read_source(data / "omniglot" / "test-00000-of-00001.parquet"):
        drawings.setdefault(item.label, []).append(item)
    chosen = sorted(drawings)[::30]
    model = Classifier(encoder=name)
    model.learn([item for label in chosen for item in drawings[label][:5]])
    asked = [item for label in chosen for item in drawings[label][5:]]
    right = [a.label == item.label for a, item in zip(model.predict(asked), asked, strict=True)]
    assert sum(right) / len(right) > 0.96
