import csv
import warnings
from pathlib import Path

import pytest

from everken import Classifier, Text

WORDS = {"billing": "charged invoice refund", "login": "password code locked"}


@pytest.fixture(autouse=True)
def _toy_encoders(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "serve" / "toys")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    """`m.ken`, which knows each class by three words among a little noise."""
    model = Classifier("m.ken", encoder="words", names=False)
    with warnings.catch_warnings(action="ignore"):
        model.learn([Text(f"{WORDS[c]} {WORDS[c]} n{n}", c) for c in WORDS for n in range(20)])
    return model


@pytest.fixture
def ticket():
    return lambda label: f"{WORDS[label]} {WORDS[label]}"


@pytest.fixture
def save():
    def save(name, rows, **how):
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, **how).writerows(rows)
        return name

    return save
