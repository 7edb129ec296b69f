import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from everken import Classifier, EverkenError
from everken.checks import check_head
from everken.heads import prototype
from everken.heads.base import Hints, Scored, head_names
from everken.maths.gamma import Prior

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "extend.md"


@pytest.mark.parametrize("name", head_names())
def test_every_built_in_head_passes(name):
    check_head(name, Hints(Prior(10.0, 10.0), {"experts": 2, "tau": 3.0}))


def spoiled(change):
    def fit(statistics, hints):
        scorer = prototype.fit(statistics, hints)
        return lambda z: Scored(*change(*map(np.asarray, scorer(z)), statistics))

    return SimpleNamespace(fit=fit, __name__="spoiled")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda s, t, _: (-s, t), "learn"),
        (lambda s, t, _: (s, -t), "less typical"),
        (lambda s, t, _: (s - s.mean(), t), "batch"),
        (lambda s, t, _: (s + 0.01 * np.arange(s.shape[1]), t), "order"),
        (lambda s, t, _: (s.T, t), "N, C"),
        (lambda s, t, stats: (s, t + stats.moments.count.__imul__(2)[0]), "alone"),
    ],
)
def test_a_broken_promise_is_named(change, complaint):
    with pytest.raises(EverkenError, match=complaint):
        check_head(spoiled(change))


def test_the_manuals_head_is_found_by_entry_point(tmp_path, monkeypatch, clusters):
    (tmp_path / "nearest.py").write_text(
        re.search("```python\n(.*?)```", PAGE.read_text(), re.S)[1]
    )
    (installed := tmp_path / "nearest-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: nearest\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[everken.heads]\nnearest = nearest\nbad = nil\n")
    monkeypatch.syspath_prepend(tmp_path)
    check_head("nearest")
    model = Classifier(head="nearest")
    model.learn(*clusters(3, 8, apart=3))
    assert model.evaluate(*clusters(3, 8, seed=1, apart=3)).accuracy == 1
    with pytest.raises(EverkenError, match="'bad' cannot be loaded from nil"):
        model.set_head("bad")
    del sys.modules["nearest"]


def test_a_head_that_the_encoder_cannot_serve_is_refused_at_once(clusters):
    model = Classifier()
    model.learn(*clusters(3, 4))
    with pytest.raises(EverkenError, match="experts"):
        model.set_head("experts")
    with pytest.raises(EverkenError, match="experts"):
        Classifier(head="experts").learn(*clusters(3, 4))
    assert model.info()["head"] == "pooled" and model.predict(np.ones(16))
