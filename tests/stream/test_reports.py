import numpy as np
import pytest

from everken.research.stream import timing
from everken.research.stream.plots import against_time, sweep
from everken.research.stream.series import Series, leaders, machines, pooled
from everken.research.stream.timing import Curve
from everken.research.studies.reporting import pool_studies, study_note


def test_a_curve_is_interpolated_in_log_time_and_never_extrapolated():
    curve = Curve(np.array([10.0, 1000.0, 2000.0]), np.array([0.5, 0.7, 0.65]))
    assert curve.accuracy_at(100) == pytest.approx(0.6)
    assert curve.seconds_to(0.6) == pytest.approx(100)
    assert curve.seconds_to(0.4) == 10
    assert curve.accuracy_at(9) is curve.accuracy_at(2001) is curve.seconds_to(0.71) is None


def test_runs_of_several_lengths_are_compared_at_equal_time(train, tmp_path):
    def lengths(method, second_order, *points):
        run = train(tmp_path / method, f"method={method}", "steps=1", f"{second_order=}".lower())
        return [
            run | {"settings": run["settings"] | {"steps": steps}, "seconds": s, "accuracy": a}
            for steps, (s, a) in enumerate(points, 1)
        ]

    runs = lengths("ftml", False, (100, 0.6))
    runs += lengths("bomvi", True, (1, 0.55), (10, 0.65), (1000, 0.75))
    text = timing.section(pooled(runs), tmp_path, "stream")
    assert "| BOMVI, second order | FTML | 10.0 | 3.2 |" in text  # √10 seconds of 100
    assert "| FTML | BOMVI, second order | not run | not reached |" in text
    assert (tmp_path / "stream-time-curves.png").exists()
    runs[0]["settings"]["split"] = "validation"
    assert timing.section(pooled(runs), tmp_path, "stream") == ""


def test_each_turns_leader_in_a_mixture_that_grows():
    run = {"settings": {"datasets": ["a", "b"]}, "shares": [[1.0], [1.0], [0.5, 0.5], [0.0, 1.0]]}
    assert leaders(run) == [(1, 1.0), (2, 0.75)]


def test_times_in_different_precisions_are_not_plotted_together(tmp_path):
    machine = {"processor": "EPYC", "gpu": None, "threads": 1, "ranks": 1}
    runs = [{"hardware": machine, "learner": {"precision": p}} for p in ("float32", "bfloat16")]
    group = [Series("FTML", [run | {"seconds": 9.0, "accuracy": 0.5}]) for run in runs]
    assert machines(group) == ["EPYC, 1 core, bfloat16", "EPYC, 1 core, float32"]
    assert against_time(group, tmp_path, "stream") == ""
    assert against_time(group[:1], tmp_path, "stream") == ""
    assert "stream-time.png" in against_time(group[:1] * 2, tmp_path, "stream")


def mixture_run(components, seed, **later):
    own = {"components": components, **later}
    settings = {"method": "vc-bml", "seed": seed, **own}
    return {"recipe": "stream", "settings": settings, "learner": own, "accuracy": 0.5}


def test_a_run_from_before_a_setting_existed_counts_as_having_its_default(tmp_path):
    runs = [mixture_run(count, 1, kl_in_responsibilities=True) for count in (1, 2, 6)]
    group = pooled([mixture_run(6, 0), *runs])
    assert [(series.label, len(series.runs)) for series in group] == [
        ("VC-BML, components=1", 1),
        ("VC-BML, components=2", 1),
        ("VC-BML, components=6", 2),
    ]
    assert "against components" in sweep(group, tmp_path, "stream")
    assert len(pooled([mixture_run(6, 0), mixture_run(6, 1, kl_in_responsibilities=False)])) == 2


def test_runs_that_differ_in_a_setting_that_only_some_record_get_different_labels():
    def labels(*runs):
        # The learner's record has every setting, and the run's only those that were set.
        runs = [run | {"learner": run["learner"] | {"kl_weight": 1.0}} for run in runs]
        return [series.label for series in pooled(runs)]

    no_prior = mixture_run(1, 0, kl_weight=0.0)
    assert labels(mixture_run(6, 0), mixture_run(1, 0), no_prior) == [
        "VC-BML",
        "VC-BML, components=1",
        "VC-BML, components=1, kl_weight=0.0",
    ]
    assert labels(no_prior, mixture_run(1, 0)) == ["VC-BML", "VC-BML, kl_weight=0.0"]
    others = [mixture_run(1, 0, kl_weight=0.0, width=width) for width in (8, 16)]
    assert len(set(labels(*others, mixture_run(1, 0, width=8)))) == 3


def test_second_order_is_named_once_and_hides_no_other_difference():
    first = mixture_run(6, 0, second_order=False, width=16)
    second, wide = (mixture_run(6, 0, second_order=True, width=width) for width in (16, 32))
    assert [series.label for series in pooled([second])] == ["VC-BML, second order"]
    assert [series.label for series in pooled([first, second, wide])] == [
        "VC-BML",
        "VC-BML, second order",
        "VC-BML, second order, width=32",
    ]


@pytest.mark.parametrize(
    ("recipe", "settings", "label"),
    [
        ("stream", {"told_sticks": 0.0}, "VC-BML"),
        ("stream", {"told_sticks": 1.0}, "VC-BML, told the data set"),
        ("stream", {"grow": True}, "VC-BML, growing"),
        ("stream-mixture-told", {"told_sticks": 100.0}, "VC-BML, mixture, told the data set"),
        ("stream-mixture-told", {"told_sticks": 0.0}, "VC-BML, mixture"),
        (
            "stream",
            {"method": "experts", "normalise_by": "support", "gate": "boundaries"},
            "Experts, given boundaries",
        ),
    ],
)
def test_a_lone_run_is_labelled_with_what_it_was_told(recipe, settings, label):
    (series,) = pooled([mixture_run(6, 0, **settings) | {"recipe": recipe}])
    assert series.label == label


def test_a_studys_seeds_are_pooled_and_its_data_sets_are_not():
    def study(data, seed, accuracy):
        return {
            "recipe": "heads",
            "scale": "small",
            "hardware": {"processor": f"CPU {seed}", "gpu": None, "threads": 1, "ranks": 1},
            "settings": {"episodes": 5},
            "extractors": {"gemcl": {"data": data, "seed": seed}},
            "cells": [{"accuracy": accuracy, "deviation": 0.5}],
        }

    both, one = pool_studies([study("a", 1, 0.9), study("b", 0, 0.1), study("a", 0, 0.7)])
    assert "seeds 0, 1; 5 test episodes; CPU 0, 1 core; CPU 1, 1 core." in study_note(both)
    assert both["cells"][0] == pytest.approx({"accuracy": 0.8, "deviation": 0.02**0.5})
    assert one["cells"] == [{"accuracy": 0.1, "deviation": 0.5}]
