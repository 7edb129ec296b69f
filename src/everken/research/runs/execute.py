"""Carry out a plan: its variants first, then its own experiment."""

import json
import os
from contextlib import AbstractContextManager
from pathlib import Path

from everken.errors import EverkenError
from everken.research.compute.device import keep_freed_memory, pick_device
from everken.research.compute.ranks import Ranks, join_ranks
from everken.research.runs.folder import Run
from everken.research.runs.records import Plan, Record
from everken.research.runs.resuming import recorded_identity


def execute(plan: Plan, data: Path | None, out: Path) -> Record:
    """Run or resume `plan` in the folder `out`, and return its result."""
    with joined(plan) as ranks:
        return complete(Run(out, plan, data, ranks))


def joined(plan: Plan) -> AbstractContextManager[Ranks]:
    """This process among torchrun's, on the plan's device."""
    keep_freed_memory()
    return join_ranks(pick_device(plan.settings["device"]))


def complete(run: Run) -> Record:
    with run.opened():
        if finished := run.record("result.json"):
            _check_same_source(run)
            return finished
        for name, plan in run.plan.variants.items():
            folder = _variant_folder(run, name, plan)
            run.variants[name] = Run(folder, plan, run.data, run.ranks, parent=run)
            complete(run.variants[name])
        return run.finish(run.experiment.run(run))


def _check_same_source(run: Run) -> None:
    """One data set's finished result must not pass for another's."""
    source = (run.record("run.json") or {}).get("data")
    if run.parent is None and run.data and source and source != str(run.data.resolve()):
        raise EverkenError(
            f"{run.folder} has finished, on the data in {source} and not {run.data}: "
            "choose another --out"
        )


def _variant_folder(run: Run, name: str, plan: Plan) -> Path:
    """A finished run with the same settings beside this one or inside those, else a new one."""
    folder = run.folder / name
    if run.ranks.writes and not folder.exists():
        beside = run.folder.absolute().parent
        results = sorted([*beside.glob("*/result.json"), *beside.glob("*/*/result.json")])
        folder = next((r.parent for r in results if _is_run_of(r.parent, plan, run.data)), folder)
    return Path(os.fsdecode(run.ranks.broadcast(os.fsencode(folder))))


def _is_run_of(folder: Path, plan: Plan, data: Path | None) -> bool:
    try:
        record = json.loads((folder / "run.json").read_bytes())
        same_data = record["data"] == (data and str(data.resolve()))
        return bool(same_data and recorded_identity(record) == plan.identity())
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False  # Some other program's folder.
