"""Do a queue's jobs, skipping those whose result is there, and passing on tuning's winners."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from everken.errors import EverkenError
from everken.research.recipes import as_overrides, plan_recipe
from everken.research.reproduce.jobs import Job, Queue
from everken.research.runs.records import Plan, Record, read_result
from everken.research.settings import Values, flatten


def work_through(
    queue: Queue, data: Path | None, runs: Path, only: Sequence[str] = ("*",)
) -> Iterator[tuple[Job, str | None]]:
    """Try each unfinished job that matches a pattern. Yields it, with why it failed, if it did."""
    for job in queue.matching(only):
        if queue.result(job):
            continue
        try:
            _complete(queue, job, data, runs / job.folder)
        except EverkenError as error:
            yield job, str(error)
        else:
            yield job, None


def _complete(queue: Queue, job: Job, data: Path | None, out: Path) -> None:
    # Listing a queue needs no torch.
    from everken.research.runs.execute import execute
    from everken.research.runs.loop import Diverged

    plan = plan_job(job, {tuning: winner(queue, tuning) for tuning in job.tuned})
    try:
        execute(plan, data, out)
    except Diverged:
        if not job.tuning:
            raise
        # A trial that diverges has lost, and must not hold up the runs that await the winner.
        result = {"accuracy": 0.0, "diverged": True, "settings": plan.settings}
    else:
        result = read_result(out)
    queue.results.keep(job.name, result)


def trial_result(queue: Queue, job: Job) -> Record | None:
    record = queue.result(job)
    if record and not (job.settings | job.trial).items() <= flatten(record["settings"]).items():
        raise EverkenError(
            f"{job.name} in {queue.folder} has other settings than its trial now has: delete it"
        )
    return record


def winner(queue: Queue, tuning: str) -> Job:
    """The trial with the best validation accuracy; among equals, the first."""
    trials = queue.trials(tuning)
    scores = [record["accuracy"] for job in trials if (record := trial_result(queue, job))]
    if len(scores) < len(trials):
        raise EverkenError(
            f"it needs {tuning}, which has done {len(scores)} of {len(trials)} trials"
        )
    return trials[scores.index(max(scores))]


def plan_job(job: Job, winners: dict[str, Job]) -> Plan:
    """The job's own settings win over tuned ones. In a study, a winner tunes its method's run."""
    own = job.settings | job.trial
    variants = _plan(job, own).variants
    tuned: Values = {}
    for trial in winners.values():
        method = trial.settings.get("method")
        if not variants:
            tuned |= trial.trial
        elif method in variants:
            tuned |= {f"variants.{method}.{key}": value for key, value in trial.trial.items()}
    return _plan(job, tuned | own)


def _plan(job: Job, settings: Values) -> Plan:
    return plan_recipe(job.recipe, job.scale, as_overrides(settings))
