import json

import numpy as np
import pytest

from everken import UNKNOWN, Classifier, EverkenError, EverkenWarning, Text


@pytest.fixture
def model(clusters, tmp_path):
    (model := Classifier(tmp_path / "m.ken")).learn(*clusters(6, 40, dim=32, apart=2.0))
    return model


@pytest.mark.parametrize(("seed", "shots"), [(1, 3), (2, 20), (3, 20), (4, 200)])
def test_more_of_the_same_is_no_drift(model, clusters, seed, shots):
    found = model.drift(clusters(6, shots, dim=32, seed=seed, apart=2.0)[0])
    assert (found.count, found.drifted) == (6 * shots, False)


def test_a_moved_class_and_a_new_one_are_named_also_by_a_published_model(
    model, clusters, tmp_path, run
):
    z, labels = clusters(7, 40, dim=32, seed=1, apart=2.0)
    z[labels == "c2"] += 0.6
    model.publish(public := tmp_path / "public.ken")
    for one in (model, Classifier(public)):
        found = one.drift(z)
        assert found.drifted and found.less_familiar and found.unknown > 1 / 7
        assert found.new_groups[0].count == 40
        assert {
            int(e.source.strip("]").rpartition("[")[2]) // 40 for e in found.new_groups[0].examples
        } == {6}
        assert [moved.label for moved in found.moved] == ["c2"]
        assert found.moved[0].shift == pytest.approx(0.6, abs=0.15)
    np.savez(pile := tmp_path / "pile.npz", embeddings=z)
    assert "1 class moved" in run("drift", model.path, pile).out
    assert json.loads(run("drift", public, pile, "--format=json").out)["drifted"]


def test_it_refuses_what_it_cannot_judge(model, clusters):
    with pytest.raises(EverkenError, match="was taught every item"):
        model.drift(clusters(6, 40, dim=32, apart=2.0)[0])
    (tiny := Classifier()).learn(np.eye(2), ["a", "b"])
    with pytest.raises(EverkenError, match="too few"):
        tiny.drift([[0.5, 0.5]])


def test_unknown_items_move_no_class(model):
    found = model.drift(4 * np.random.default_rng(0).normal(size=(60, 32)))
    assert (found.unknown, found.less_familiar, found.moved) == (1, True, [])


def test_strangers_are_usual_only_as_far_as_a_sample_has_them(model, clusters):
    def traffic(seed):
        z, labels = clusters(6, 50, dim=32, seed=seed, apart=2.0)
        strays = 4 * np.random.default_rng(seed).normal(size=(100, 32))
        return np.vstack([z, strays]), [*labels, *[UNKNOWN] * 100]

    model.learn(traffic(1)[0][300:], UNKNOWN)
    assert model.require(0.9).answered > 0.9
    found = model.drift(traffic(2)[0])
    assert found.usual_unknown < 0.06 and found.less_familiar
    assert model.require(0.9, *traffic(3)).answered < 0.76
    found = model.drift(traffic(2)[0])
    assert found.usual_unknown >= 0.25 and not found.less_familiar


def test_a_row_that_cannot_be_read_is_left_out(tmp_path):
    model = Classifier(encoder="words")
    model.learn([Text(f"{word} {word} {n}", word) for word in ("card", "fee") for n in range(20)])
    (pile := tmp_path / "pile.csv").write_text("id,text\n1,card card new\n2,\n3,fee fee new\n")
    with pytest.warns(EverkenWarning, match="left out 1 row"):
        assert model.drift(pile).count == 2
