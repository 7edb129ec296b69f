"""A large model updates its fit and calibration after a change, to those of a fresh start."""

import numpy as np
import pytest

from everken import Classifier
from everken.heads import pooled, pooled_shortlist
from everken.heads.base import Hints
from everken.heads.pooled_updates import Updatable
from everken.inference import calibrate as held_out
from everken.inference import fitted, scoring
from everken.maths import calibration, whitening
from everken.maths.low_rank import signed_factors
from everken.maths.moments import statistics_of, take

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


def answers(model, queries):
    predictions = model.predict(queries, coverage=0.8)
    labels = [[c.label for c in p.top] + p.prediction_set for p in predictions]
    return labels, [[p.familiarity, *(c.probability for c in p.top)] for p in predictions]


@pytest.mark.parametrize(
    ("length", "float32_from", "tolerance"), [(25, 2**20, 1e-8), (60, 0, 2e-4), (999, 2**20, 1e-8)]
)
def test_updates_give_the_answers_of_a_fresh_start(
    monkeypatch, tmp_path, length, float32_from, tolerance
):
    # A sample of about 120 makes this model large, and shrinks as classes arrive.
    monkeypatch.setattr(held_out, "_SCORES_PER_BLOCK", 60 * 200)
    monkeypatch.setattr(scoring, "_SCORES_PER_PIECE", 2**12)
    for module in (calibration, pooled_shortlist):
        monkeypatch.setattr(module, "RIVALS", 20)
    monkeypatch.setattr(pooled_shortlist, "_LENGTH", length)
    monkeypatch.setattr(whitening, "_LARGE", float32_from)
    updates, next_panel = [], fitted.next_panel
    monkeypatch.setattr(
        fitted, "next_panel", lambda *given: updates.append(next_panel(*given)) or updates[-1]
    )
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(220, 24)) + 3

    def teach(*classes):
        model.learn(centres[list(classes)] + rng.normal(size=(len(classes), 24)), classes)

    model, queries = Classifier(), centres[::9] + rng.normal(size=(25, 24))
    teach(*np.repeat(np.arange(200), rng.integers(1, 12, 200)))
    changes = [
        *(lambda c=c: teach(*[c] * (c % 6 + 1)) for c in range(200, 206)),
        lambda: teach(*rng.integers(200, size=20)),
        lambda: model.relabel(model.examples("7")[0].id, "8"),
        lambda: model.rename("11", "last"),
        lambda: model.rename("12", "13", merge=True),
        lambda: model.undo(3),
        lambda: (teach(210, 210), teach(5)),
        lambda: model.learn(1e4 * centres[3], "3"),  # needs taming, and so a fresh fit
        lambda: model.undo(),
        lambda: teach(211, 211, 211),
    ]
    for change in changes:
        before, answered = model._model.fitted(), answers(model, queries)
        earlier = before.judge(queries)
        change()
        labels, figures = answers(model, queries)
        model.save(tmp_path / "m.ken")
        with monkeypatch.context() as plain:
            plain.setattr(fitted.FittedModel, "_is_large", lambda self: False)
            fresh_labels, fresh_figures = answers(Classifier(tmp_path / "m.ken"), queries)
        assert labels == fresh_labels and figures != answered[1]
        np.testing.assert_allclose(figures, fresh_figures, atol=tolerance)
        np.testing.assert_array_equal(before.judge(queries)[0], earlier[0])  # still being served
    assert sum(panel is not None for panel in updates) >= 11


def test_a_change_by_another_process_is_read_afresh(tmp_path, clusters):
    z, labels = clusters(3, 8)
    one, other = Classifier(tmp_path / "m.ken"), Classifier(tmp_path / "m.ken")
    one.learn(z, labels)
    one.predict(z)
    other.forget(z[0])
    other.learn(z[0] + 1, labels[0])  # the same counts, with other moments
    one.learn(z[1] + 1, "new")
    assert answers(one, z) == answers(Classifier(tmp_path / "m.ken"), z)


@pytest.mark.parametrize("rank", [0, 5, 40, 70])
def test_signed_factors_give_back_a_matrix_of_low_rank(rank):
    rows = np.random.default_rng(rank).normal(size=(rank, 90))
    matrix = (rows.T * (-1) ** np.arange(rank)) @ rows
    if rank == 70:
        assert signed_factors(matrix, 1e-9) is None
    else:
        found, signs = signed_factors(matrix, 1e-9)
        assert len(found) == rank
        np.testing.assert_allclose((found.T * signs) @ found, matrix, atol=1e-9)


def test_a_shortlists_ceilings_bound_every_class_outside_it():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(90), rng.integers(2, 6, 90))
    z = (
        rng.normal(size=(90, 12))[y]
        + rng.normal(size=(len(y), 12)) * rng.uniform(0.5, 2, 90)[y, None]
    )
    asked, own = rng.normal(size=(40, 12)), np.arange(40)

    def taught(classes):
        return statistics_of(z[y < classes], y[y < classes], classes, scatter=True)

    head = Updatable.of(pooled.fit(taught(80), Hints()), taught(80))
    listed = pooled_shortlist.shortlist(head.scorer, head.scorer.queries(asked), own, 10)
    for classes in range(81, 86):
        (moments, scatter), sources = taught(classes), np.append(np.arange(classes - 1), -1)
        before, (head, update) = head.scorer, head.after(sources, take(moments, [-1]), scatter)
        queries = head.scorer.queries(asked)
        listed = pooled_shortlist.advanced(listed, before, head.scorer, queries, sources, update)
        products = queries.whitened @ head.scorer.rows.T
        np.testing.assert_allclose(listed.products, np.take_along_axis(products, listed.columns, 1))
        for values, ceiling in zip(
            head.scorer.criteria(queries, products), listed.ceilings.T, strict=True
        ):
            np.put_along_axis(values, listed.columns, -np.inf, 1)
            assert (values.max(axis=1) <= ceiling).all()
