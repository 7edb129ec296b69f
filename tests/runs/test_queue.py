import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest

from everken.errors import EverkenError
from everken.research.reports import write_report
from everken.research.reproduce.jobs import read_queue
from everken.research.reproduce.reporting import write_reports
from everken.research.reproduce.working import plan_job, trial_result, work_through

QUEUE = """
[[runs]]
result = "trials/ftml"
like = "tiny"
set.split = "validation"
trials = [{ inner_rate = 1e30 }, { inner_rate = 1e-9 }, { inner_rate = 0.3 }]

[[runs]]
result = "final/seed-{seed}"
like = "tiny"
tuned = ["trials/ftml"]
each.seed = [0, 1]

[templates.tiny]
recipe = "stream-toy"

[templates.tiny.set]
method = "ftml"
datasets = ["toy-red"]
steps = 1
width = 8
test_steps = 5
tests_per_turn = 1
test_tasks = 10
turn_tasks = 2
monitor_tasks = 2

[reports]
report = ["final/*.json"]
waiting = ["later/*.json", "final/*.json"]
"""


def queue_of(folder, text=QUEUE):
    (folder / "queue.toml").write_text(text)
    return read_queue(folder / "queue.toml")


def test_winners_reach_their_runs_and_finished_runs_are_skipped(tmp_path):
    queue = queue_of(tmp_path)

    def work(runs, *only):
        return {j.name: why for j, why in work_through(queue, None, tmp_path / runs, only or "*")}

    assert work("first", "trials/ftml-[12]", "final/seed-0") == {
        "trials/ftml-1": None,
        "trials/ftml-2": None,
        "final/seed-0": "it needs trials/ftml, which has done 2 of 3 trials",
    }
    # As on another machine, which has the results but none of the runs' folders.
    assert list(work("second")) == ["trials/ftml-3", "final/seed-0", "final/seed-1"]
    assert work("third") == {}
    finals = [json.loads((tmp_path / f"final/seed-{seed}.json").read_text()) for seed in (0, 1)]
    assert [(r["settings"]["inner_rate"], r["settings"]["split"]) for r in finals] == [
        (0.3, "test")
    ] * 2

    report, trials = (page.read_text(encoding="utf-8") for page in write_reports(queue))
    first, second = (100 * record["accuracy"] for record in finals)
    assert f"{(first + second) / 2:.1f} ± {abs(first - second) / 2**0.5:.1f}" in report
    assert "| 1 | inner_rate=1e+30 | diverged |" in trials
    assert trials.rstrip().endswith(", chosen |")
    assert not (tmp_path / "waiting").exists()

    # The reports have folded the results, which still count as done.
    assert not list(tmp_path.glob("final/*")) and work("fourth") == {}
    page = write_report([tmp_path / "final.jsonl"], tmp_path / "asked")
    assert page.read_text(encoding="utf-8") == report

    plots = re.findall(r"\]\((.+\.png)\)", report)
    assert plots
    for shown in (plots, []):
        page, _ = write_reports(queue_of(tmp_path, f"{QUEUE}[plots]\nreport = {shown}"))
        assert page.read_text(encoding="utf-8").count("![") == len(shown)
        assert {file.name for file in page.parent.iterdir()} == {"report.md", *shown}

    changed = queue_of(tmp_path, QUEUE.replace("0.3", "0.4"))
    with pytest.raises(EverkenError, match="other settings than its trial now has"):
        write_reports(changed)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('set.split = "validation"', "", 'must set split = "validation"'),
        ('["trials/ftml"]', '["trials/maml"]', "no such trials precede it"),
        ("seed-{seed}", "seed", "two runs whose result is final/seed"),
        ("seed-{seed}", "seed-{sed}", "`each` has no 'sed'"),
        ("[0, 1]", "0", "must be a list"),
        ("tuned =", "tune =", "nearest is 'tuned'"),
        ("templates.tiny", "templates.tin", "nearest is 'tin'"),
    ],
)
def test_a_queues_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(EverkenError, match=message):
        queue_of(tmp_path, QUEUE.replace(old, new))


@pytest.fixture(scope="module")
def committed(request):
    results = request.config.rootpath / "results"
    return {page: read_queue(results / page / "queue.toml") for page in ("gemcl", "stream")}


@pytest.mark.parametrize("page", ["gemcl", "stream"])
def test_the_committed_queue_plans_and_agrees_with_its_trials(committed, page):
    queue = committed[page]

    def kind(job):
        method = job.settings.get("method") if job.recipe.startswith("stream") else None
        return job.recipe, job.scale, method, frozenset(job.settings | job.trial)

    for job in {kind(job): job for job in queue.jobs}.values():
        plan_job(job, {tuning: queue.trials(tuning)[-1] for tuning in job.tuned})
    for job in queue.jobs:
        if job.tuning:
            trial_result(queue, job)


@pytest.mark.parametrize(
    ("page", "family"),
    [
        ("stream", "trials/"),
        ("stream", "medium-trials/"),
        ("gemcl", "trials/omniglot-28/"),
        ("gemcl", "trials/mini-imagenet/"),
    ],
)
def test_methods_that_are_compared_get_as_many_trials(committed, page, family):
    counts = Counter(job.tuning for job in committed[page].jobs if job.tuning)
    assert len({count for name, count in counts.items() if name.startswith(family)}) == 1


def test_trials_that_start_from_a_winner_say_so(committed, tmp_path):
    for name in ("trials.jsonl", "medium-trials.jsonl"):
        shutil.copy(committed["stream"].folder / name, tmp_path)
    (page,) = write_reports(replace(committed["stream"], folder=tmp_path, reports={}))
    section = page.read_text(encoding="utf-8").split("## medium-trials/vc-bml")[1]
    assert "starts from the settings chosen in trials/vc-bml." in section
    assert "| 1 | no change |" in section


def test_in_a_study_a_winner_tunes_its_own_method_alone(committed):
    queue = committed["gemcl"]
    job = next(job for job in queue.jobs if job.recipe == "rates")
    plan = plan_job(job, {tuning: queue.trials(tuning)[-1] for tuning in job.tuned})
    rates = {name: run.settings["train"]["inner_rate"] for name, run in plan.variants.items()}
    assert rates == {"gemcl": 0.01, "pglr": 1.0, "mtlr": 0.001, "pretrained": 0.01}
