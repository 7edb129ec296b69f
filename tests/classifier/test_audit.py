import shlex

import numpy as np
import pytest

from everken import Classifier, Text
from everken.errors import EverkenWarning
from everken.maths.moments import moments_of
from everken.maths.scales import scale_warning

pytestmark = pytest.mark.filterwarnings("ignore::everken.errors.EverkenWarning")


def taught(z, labels):
    model = Classifier()
    model.learn(z, labels)
    return model


def test_wrong_labels_are_told_from_hard_examples(clusters):
    z, labels = clusters(20, 15, dim=32, apart=0.75)
    clean = taught(z, labels).audit()
    assert len(clean.suspects) <= 3 < 10 <= len(clean.hard)
    swapped = np.arange(0, 300, 20)
    labels[swapped] = labels[(swapped + 150) % 300]
    suspects = {one.source for one in taught(z, labels).audit().suspects}
    assert len(suspects & {f"input[{row}]" for row in swapped}) >= 11


def test_a_blatant_mistake_stands_out_in_a_small_model(clusters):
    z, labels = clusters(2, 6, apart=5)
    labels[0] = "c1"
    (suspect,) = taught(z, labels).audit().suspects
    assert (suspect.source, suspect.reason) == ("input[0]", "label")
    assert suspect.action.arguments == {"example": suspect.id, "label": "c0"}


def test_all_the_fixes_together_leave_every_class_an_example(clusters):
    z, labels = clusters(6, 10, dim=32, apart=3)
    model = taught(z, labels)
    model.learn(np.stack([z[0] + 0.01, z[15] + 0.01]), "strays")
    model.learn([np.full(32, 4.0), np.full(32, 4.01)], ["milk", "other milk"])
    found = model.audit()
    assert {"milk", "other milk"} in [{d.first.label, d.second.label} for d in found.duplicates]
    for action in (finding.action for finding in found.duplicates + found.suspects):
        example = action.arguments.get("example")
        if example in {one.id for one in model.examples()}:
            model.forget(examples=[example])
    assert {"milk", "other milk", "strays"} <= set(model.classes)


def test_a_dismissed_finding_stays_away(clusters):
    model = taught(*clusters(3, 2))
    first, *others = model.audit().needs_more
    model.dismiss(first.id)
    found = model.audit(top=1)
    assert found.needs_more == others[:1]
    assert (found.totals["needs_more"], found.dismissed) == (2, 1)


@pytest.mark.parametrize("factor", [20, 1e3, 1e9])
def test_one_badly_scaled_row_is_named_and_harms_little(clusters, factor):
    z, labels = clusters(20, 10, dim=32)
    queries, _ = clusters(20, 10, dim=32, seed=1)
    before = np.mean([p.probability for p in taught(z, labels).predict(queries)])
    z[5] *= factor
    with pytest.warns(EverkenWarning, match=r"input\[5\].*usual length"):
        model = taught(z, labels)
    assert np.mean([p.probability for p in model.predict(queries)]) > before - 0.12
    found = model.audit()
    assert (found.suspects[0].source, found.suspects[0].reason) == ("input[5]", "scale")
    assert (found.suspects[0].action.verb, found.duplicates) == ("forget", [])


@pytest.mark.parametrize("head", ["pooled", "gemcl"])
def test_huge_rows_do_not_make_calibration_depend_on_order(clusters, head):
    z, labels = clusters(5, 12, dim=8)
    z[:8] *= 10.0 ** np.arange(2, 10)[:, None]
    answers = []
    for seed in (0, 1):
        model = Classifier(head=head)
        for part in np.array_split(np.random.default_rng(seed).permutation(60), 6):
            model.learn(z[part], labels[part])
        answers.append([(p.probability, p.familiarity or 0) for p in model.predict(z[12:])])
    np.testing.assert_allclose(*answers, atol=1e-6)


def test_scale_warnings(clusters):
    z, labels = clusters(4, 10)
    sources, before = list(map(str, range(40))), moments_of(z, np.arange(40) // 10, 4)
    assert scale_warning(None, z, labels, sources) is None
    assert "usual length" in scale_warning(before, z[:1] / 50, labels[:1], sources)
    z[:, 3] = np.random.default_rng(1).normal(0, 1e4, 40)
    assert scale_warning(None, z, labels, sources).startswith("feature 3 ")


def joins(found):
    return [(pair.first, pair.second) for pair in found.confused if pair.action.verb == "rename"]


@pytest.mark.parametrize("apart", [0.8, 2])
@pytest.mark.parametrize("classes", [2, 3, 5, 12])
def test_a_swap_among_five_examples_a_class_is_found_and_joins_nothing(clusters, classes, apart):
    called = []
    for seed in range(10):
        z, labels = clusters(classes, 5, dim=64, apart=apart, seed=seed)
        assert taught(z, labels).audit().suspects == []
        labels[[0, 5]] = labels[[5, 0]]
        found = taught(z, labels).audit()
        assert joins(found) == []
        called += [one.source for one in found.suspects]
    assert set(called) == {"input[0]", "input[5]"} and len(called) >= 18


def test_two_classes_whose_labels_are_half_mixed_up_are_not_joined(clusters):
    for seed in range(10):
        z, labels = clusters(2, 12, dim=64, apart=2, seed=seed)
        labels[6:18] = labels[6:18][::-1]
        assert joins(taught(z, labels).audit()) == []


# Five examples under each name are too few to be sure, so no join is offered.
@pytest.mark.parametrize(
    ("classes", "shots", "dim", "least"), [(1, 5, 64, 0), (4, 10, 64, 16), (3, 30, 2, 16)]
)
def test_one_class_under_two_names_is_joined(clusters, classes, shots, dim, least):
    offers = 0
    for seed in range(20):
        z, labels = clusters(classes, 2 * shots, dim=dim, apart=8, seed=seed)
        labels[:shots] = "c9"
        if joins(found := taught(z, labels).audit()):
            assert (joins(found), found.suspects) == ([("c0", "c9")], [])
            offers += 1
    assert offers >= least if least else not offers


def test_classes_that_their_names_tell_apart_are_not_joined(toys):
    apple, boat = (Classifier(encoder="words").embed([Text(name)])[0] for name in ("apple", "boat"))
    axis = (apple - boat) / np.linalg.norm(apple - boat)
    z = np.random.default_rng(0).normal(size=(60, 5))
    z += (np.repeat([0.01, -0.01], 30) - z @ axis)[:, None] * axis
    for names, expected in ((False, [("apple", "boat")]), (True, [])):
        model = Classifier(encoder="words", names=names)
        model.learn(z, np.repeat(["apple", "boat"], 30))
        assert len((found := model.audit()).confused) == 1 and joins(found) == expected


def test_the_printed_audit_speaks_of_one_class_only_where_it_offers_to_join(
    clusters, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    z, labels = clusters(3, 30, dim=32, apart=3)
    z[60:] += z[30:60].mean(axis=0) - z[60:].mean(axis=0) + 0.45  # a look-alike of c1
    labels[:15] = "-c"
    Classifier("-m.ken").learn(z, labels)
    lines = run("audit", "./-m.ken").out.split("Easily confused\n")[1].splitlines()
    assert "'-c' and 'c0'" in lines[0] and "look like one class" in lines[0]
    assert "'c1' and 'c2'" in lines[2] and "one class" not in lines[2]
    assert run(*shlex.split(lines[1])[1:]).code == 0
    assert Classifier("-m.ken").classes == {"-c": 30, "c1": 30, "c2": 30}
