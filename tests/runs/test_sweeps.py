import csv
import json
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everken.errors import EverkenError
from everken.research.reports import write_report
from everken.research.reports.layout import percent, table
from everken.research.reports.tables import write_tables
from everken.research.sweeps import sweep

BRIEF = ["method=ftml", "datasets=toy-red", "steps=1", "width=4", "tests_per_turn=1"]
BRIEF += ["test_tasks=4", "turn_tasks=2", "monitor_tasks=2"]


def results(folder):
    return [json.loads(file.read_text()) for file in sorted(folder.glob("**/seed-*/result.json"))]


def test_the_best_on_validation_alone_is_tested_and_a_sweep_can_grow(tmp_path):
    def run(rates, seeds):
        changes = [*BRIEF, "seed=7"]
        return sweep("stream-toy", None, changes, [f"inner_rate={rates}"], seeds, None, tmp_path)

    run("1e-9", 1)
    first = tmp_path / "validation" / "inner_rate=1e-9" / "seed-7" / "result.json"
    written = first.stat().st_mtime_ns
    result = run("1e30, 1e-9,0.3", 2)
    assert first.stat().st_mtime_ns == written
    assert {r["settings"]["split"] for r in results(tmp_path / "validation")} == {"validation"}
    assert result["chosen"] == ("inner_rate=0.3",)
    tested = [r["accuracy"] for r in results(tmp_path / "test" / "inner_rate=0.3")]
    assert (result["accuracy"], result["deviation"]) == (fmean(tested), stdev(tested))
    assert result["seeds"] == [7, 8]
    assert len(results(tmp_path / "test")) == 3  # and the first sweep's one
    page = write_report([tmp_path], tmp_path / "report").read_text(encoding="utf-8")
    assert "| inner_rate=1e30 | diverged |  |" in page


def test_seeds_alone_repeat_the_run(run, tmp_path):
    changes = [f"--set={change}" for change in BRIEF]
    assert (
        " over 2 seeds" in run("train", "stream-toy", *changes, "--seeds=2", "--out", tmp_path).out
    )
    assert [r["settings"]["seed"] for r in results(tmp_path / "test")] == [0, 1]
    assert not (tmp_path / "validation").exists()


@pytest.mark.parametrize(
    ("recipe", "text", "message"),
    [
        ("stream", "inner_rate", "takes key=a,b,c"),
        ("stream", "inner_rate=0.1,fast", "must be a number, above 0, not 'fast'"),
        ("stream", "iner_rate=1,2", "nearest is 'inner_rate'"),
        ("stream", "seed=1,2", "use --seeds"),
        ("omniglot", "backbone.widths=[8,8],[8,0]", r"each a whole number, above 0, not \[8, 0\]"),
        ("heads", "train.rate=1,2", "is a study"),
    ],
)
def test_a_mistake_is_refused_before_any_training(tmp_path, recipe, text, message):
    with pytest.raises(EverkenError, match=message):
        sweep(recipe, None, [], [text], 1, None, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_another_folders_result_is_left_alone(tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(EverkenError, match="is not a sweep"):
        sweep("stream-toy", None, BRIEF, [], 2, None, tmp_path)


def exported(folder, rows):
    write_tables("## 5% of a_b\n\n" + table(["Method", "Accuracy"], rows), folder)
    with (folder / "table-1.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file)), (folder / "table-1.tex").read_text(encoding="utf-8")


def test_tables_keep_numbers_as_numbers_and_text_as_text(tmp_path):
    rows = [["=a&b|c.py", "-1.5 ± 0.4 (86.9)"], [r"[x]\input{y}", "diverged"]]
    cells, latex = exported(tmp_path, rows)
    assert cells == [
        ["Method", "Accuracy", "Accuracy deviation", "Accuracy published"],
        ["'=a&b|c.py", "-1.5", "0.4", "86.9"],
        [r"[x]\input{y}", "diverged", "", ""],
    ]
    assert r"\caption{5\% of a\_b}" in latex
    assert r"=a\&b$|$c.py & -1.5 $\pm$ 0.4 (86.9) \\" in latex
    assert r"{[}x{]}\textbackslash{}input\{y\} & diverged \\" in latex


def test_a_loss_that_rounds_to_zero_has_no_sign():
    assert [percent(-0.0004, 0.003), percent(-0.0006)] == ["0.0 ± 0.3", "-0.1"]


@given(st.text(r'|\ ,"*`<é#', max_size=8))
def test_any_name_comes_back_from_the_csv(tmp_path_factory, text):
    name = " ".join(f"a{text}".split())
    cells, _ = exported(tmp_path_factory.getbasetemp(), [[name, ""], ["", "1"]])
    assert cells[1:] == [[name, ""], ["", "1"]]
