"""A large model updates its fit and calibration after a change, to those of a fresh start."""

import numpy as np
import pytest

from everken import Classifier
from everken.encoders.presets import PRESETS
from everken.heads.base import Hints
from everken.inference import fitted, held_out
from everken.maths import whitening
from everken.maths.patched import Patched, carried_over
from everken.maths.whitening import signed_factors

pytestmark = pytest.mark.filterwarnings("ignore::everken.EverkenWarning")


def answers(model, queries):
    predictions = model.predict(queries, coverage=0.8)
    labels = [[c.label for c in p.top] + p.prediction_set for p in predictions]
    return labels, [[p.familiarity or 0, *(c.probability for c in p.top)] for p in predictions]


@pytest.mark.parametrize("names", [False, True])
@pytest.mark.parametrize(("float32_from", "tolerance"), [(2**20, 1e-8), (0, 2e-4)])
def test_updates_give_the_answers_of_a_fresh_start(
    monkeypatch, tmp_path, toys, names, float32_from, tolerance
):
    # A sample of about 120 makes this model large, and shrinks as classes arrive.
    monkeypatch.setattr(held_out, "_SCORES_TO_CALIBRATE", 120 * 200)
    monkeypatch.setattr(whitening, "_LARGE", float32_from)
    if names:  # these settings bring in every term
        hints = Hints(settings=PRESETS["text"].head_settings)
        monkeypatch.setattr(fitted, "hints_of", lambda spec: hints)
    model, dim = (Classifier(encoder="words"), 5) if names else (Classifier(), 24)
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(220, dim)) + 3
    centres[:, :5] += 3 * toys["words"](None).encode(list(map(str, range(220))))

    def teach(*classes):
        model.learn(centres[list(classes)] + rng.normal(size=(len(classes), dim)), classes)

    queries, updated = centres[::9] + rng.normal(size=(25, dim)), 0
    teach(*np.repeat(np.arange(200), rng.integers(1, 12, 200)))
    changes = [
        *(lambda c=c: teach(*[c] * (c % 6 + 1)) for c in range(200, 206)),
        lambda: teach(*rng.integers(200, size=20)),
        lambda: model.relabel(model.examples("7")[0].id, "8"),
        lambda: model.rename("11", "215"),
        lambda: model.rename("12", "13", merge=True),
        lambda: model.undo(3),
        lambda: (teach(210, 210), teach(5)),
        lambda: model.learn(1e4 * centres[3], "3"),  # needs taming, and so a fresh fit
        lambda: model.undo(),
        lambda: teach(211, 211, 211),
        lambda: model.forget(label="20"),
    ]
    if names:
        changes += [lambda: model.describe("30", "216"), lambda: model.describe(["217", "218"])]
    for change in changes:
        before, answered = model._model.fitted(), answers(model, queries)
        earlier = before.judge(queries)
        change()
        labels, figures = answers(model, queries)
        model.save(tmp_path / "m.ken")
        updated += all(one["fit"].updates for one in model._model.fitted().memory.values())
        fresh_labels, fresh_figures = answers(Classifier(tmp_path / "m.ken"), queries)
        assert labels == fresh_labels and figures != answered[1]
        np.testing.assert_allclose(figures, fresh_figures, atol=tolerance)
        np.testing.assert_array_equal(before.judge(queries)[0], earlier[0])  # still being served
    assert updated >= 10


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


def test_patched_rows_are_a_plain_arrays_and_keep_their_ids_until_they_change():
    rng = np.random.default_rng(0)
    rows = Patched.of(plain := rng.normal(size=(40, 3)))
    for _ in range(20):
        sources = rng.permutation(np.append(rng.permutation(len(plain))[2:], [-1] * 3))
        before, fresh = rows, rng.normal(size=(3, 3))
        rows, plain = carried_over(rows, sources, fresh), carried_over(plain, sources, fresh)
        np.testing.assert_array_equal(rows[:], plain)
        np.testing.assert_allclose(rows.totals.T, [plain.sum(axis=1), (plain**2).sum(axis=1)])
        np.testing.assert_array_equal(rows.ids == before.ids[sources], sources >= 0)
