from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from everken.errors import EverkenError
from everken.research.runs.results import Results, read_runs


def result(accuracy):
    return {"format": 1, "settings": {"experiment": "toy"}, "accuracy": accuracy}


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*"))


def test_folding_keeps_every_figure_and_touches_only_the_results_named(tmp_path):
    results, kept = Results(tmp_path), {"a/x/1": 0.1 + 0.2, "a/2": 1e-300, "b/1": 1 / 3, "c": 1.0}
    for name, accuracy in kept.items():
        results.keep(name, result(accuracy))
    (tmp_path / "b" / "mine.json").write_text("{}")
    results.fold([*kept, "a/not-run"])
    assert files(tmp_path) == ["a.jsonl", "b", "b.jsonl", "b/mine.json", "c.jsonl"]
    assert {name: results.get(name)["accuracy"] for name in kept} == kept
    assert results.get("a/not-run") is None
    assert read_runs(tmp_path / "a.jsonl") == [result(1e-300), result(0.1 + 0.2)]


def test_a_newer_result_replaces_its_line(tmp_path):
    results = Results(tmp_path)
    for accuracy in (0.5, 0.75):
        results.keep("a/1", result(accuracy))
        assert results.get("a/1") == result(accuracy)
        results.fold(["a/1"])
        assert read_runs(tmp_path / "a.jsonl") == [result(accuracy)]


@pytest.mark.parametrize("step", ["replace", "unlink"])
def test_an_interrupted_fold_loses_nothing(tmp_path, monkeypatch, step):
    results, names = Results(tmp_path), ["a/0", "a/1", "a/2"]
    for number, name in enumerate(names):
        results.keep(name, result(number))
    results.fold(names[:1])

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, step, interrupt)
        results.fold(names)
    assert [results.get(name) for name in names] == [result(0), result(1), result(2)]
    results.fold(names)
    assert files(tmp_path) == ["a.jsonl"] and len(read_runs(tmp_path / "a.jsonl")) == 3


def test_workers_keep_and_fold_at_once(tmp_path):
    names = [f"a/{number:02}" for number in range(40)]

    def work(number):
        results = Results(tmp_path)
        results.keep(names[number], result(number))
        found = results.get(names[number])
        results.fold(names)
        return found

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == read_runs(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("line", "message"),
    [("<<<<<<< HEAD", "is not valid JSON"), ("{}", "needs a name"), ('{"name": "a/0"}', "needs a")],
)
def test_a_damaged_study_is_named_and_left_as_it_is(tmp_path, line, message):
    (study := tmp_path / "a.jsonl").write_text(text := f'{{"name": "a/0"}}\n{line}\n')
    (results := Results(tmp_path)).keep("a/1", result(1))
    with pytest.raises(EverkenError, match=f"line 2 of .*a.jsonl {message}"):
        results.fold(["a/1"])
    assert study.read_text() == text and results.get("a/1") == result(1)
