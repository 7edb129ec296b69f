"""`--sweep` and `--seeds`: choose settings on validation classes, then test the winner.

Every run is an ordinary one, in `OUT/SPLIT/SETTINGS/seed-N`, so a sweep resumes and can grow.
"""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from urllib.parse import quote

from everken.errors import EverkenError
from everken.research.recipes import plan_recipe
from everken.research.runs.execute import complete, joined
from everken.research.runs.folder import Run
from everken.research.runs.loop import Diverged
from everken.research.runs.records import SWEEP, Plan, Record, write_record
from everken.research.settings import RunSettings

VALUE = re.compile(r"""(?:\[[^]]*]|"[^"]*"|[^,])+""")  # A list or quoted text may hold commas.


def sweep(
    recipe: str,
    scale: str | None,
    overrides: Sequence[str],
    sweeps: Sequence[str],
    seeds: int,
    data: Path | None,
    out: Path,
) -> Record:
    """Each of the `sweeps` is `key=a,b,c`. Every combination runs with every seed."""
    choices = list(product(*_axes(sweeps)))
    base = plan_recipe(recipe, scale, [*overrides, *choices[0]])
    if sweeps and not issubclass(Run(out, base).experiment.settings, RunSettings):
        raise EverkenError(f"--sweep needs a recipe for one method, and {base.recipe} is a study")
    if any(out.glob("[!.]*")) and not any(out.glob("*/**/seed-*/run.json")):
        raise EverkenError(f"{out} exists and is not a sweep: choose another --out")
    first = next(iter(base.variants.values()), base).settings["seed"]
    numbers = range(first, first + seeds)

    def plans(choice: Sequence[str], *changes: str) -> dict[Path, Plan]:
        name, found = quote(",".join(choice), safe="=,"), {}
        for seed in numbers:
            plan = plan_recipe(recipe, scale, [*overrides, *choice, *changes, f"seed={seed}"])
            found[out / plan.settings.get("split", "test") / name / f"seed-{seed}"] = plan
        return found

    # All are planned first, so that a mistake is refused before any training.
    tried = {choice: plans(choice, "split=validation") for choice in choices if sweeps}
    with joined(base) as ranks:

        def results(planned: dict[Path, Plan]) -> list[Record]:
            return [complete(Run(folder, plan, data, ranks)) for folder, plan in planned.items()]

        trials = []
        for choice, planned in tried.items():
            try:
                trials.append({"settings": choice, **_over_seeds(results(planned))})
            except Diverged:
                trials.append({"settings": choice, "accuracy": None})
        finite = [trial for trial in trials if trial["accuracy"] is not None]
        if trials and not finite:
            raise EverkenError("every trial diverged. Try lower learning rates")
        chosen = max(finite, key=lambda trial: trial["accuracy"])["settings"] if trials else ()
        runs = results(plans(chosen))
        about = {"recipe": base.recipe, "scale": base.scale, "settings": {"experiment": SWEEP}}
        record = _over_seeds(runs) | {"seeds": list(numbers), "chosen": chosen, "trials": trials}
        record |= about | {"runs": runs}
        if ranks.writes:
            write_record(out / "result.json", record)
    return record


def _axes(sweeps: Sequence[str]) -> list[list[str]]:
    axes: dict[str, list[str]] = {}
    for text in sweeps:
        key, _, listed = (part.strip() for part in text.partition("="))
        if not (values := list(filter(None, map(str.strip, VALUE.findall(listed))))):
            raise EverkenError(f"--sweep takes key=a,b,c, not {text!r}")
        if key in ("seed", "split"):
            raise EverkenError(f"{key} is not a choice to tune. For several seeds, use --seeds")
        axes[key] = list(dict.fromkeys([*axes.get(key, []), *(f"{key}={v}" for v in values)]))
    return list(axes.values())


def _over_seeds(runs: list[Record]) -> Record:
    accuracies = [run["accuracy"] for run in runs]
    return {"accuracy": fmean(accuracies), "deviation": stdev(accuracies) if runs[1:] else None}
