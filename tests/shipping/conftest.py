from pathlib import Path

import pytest

from everken import Classifier


@pytest.fixture(autouse=True)
def _toy_encoders(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "serve" / "toys")


@pytest.fixture
def overlapping(clusters):
    """Four classes, of which the best classifier gets about six in seven right."""
    return lambda shots, seed: clusters(4, shots, seed=seed, apart=0.55)


@pytest.fixture
def model(overlapping, tmp_path):
    (model := Classifier(tmp_path / "m.ken")).learn(*overlapping(200, 0))
    return model
