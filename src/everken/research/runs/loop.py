"""The one training loop: resume, step, log, checkpoint."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from torch import Tensor

from everken.errors import EverkenError
from everken.research.compute.device import work_seconds
from everken.research.compute.state import Stateful
from everken.research.runs import checkpoint
from everken.research.runs.checkpoint import Progress
from everken.research.runs.folder import Run
from everken.research.runs.log import open_log

Figures = Mapping[str, float | Tensor]
Step = Callable[[int, dict[str, Any]], Figures]


class Diverged(EverkenError):
    """A loss or a weight is no longer finite."""


class Paused(Exception):
    """The run has reached its `pause_at`."""


def train_steps(run: Run, learner: Stateful, steps: int, step: Step) -> Progress:
    """Call `step(index, notes)` for each step that the run has not yet done.

    For an exact resume, `step` takes its randomness from the index, and keeps everything else in
    `learner` or in `notes` (JSON, saved with each checkpoint). Its figures, which must agree on
    all ranks, are logged every `log_every` steps and whenever they include an occasional one.
    """
    run.start()
    path = run.folder / checkpoint.FILE
    progress = Progress()
    if data := run.read(checkpoint.FILE):
        state, progress = checkpoint.parse_checkpoint(data, path)
        learner.load_state_dict({name: value.to(run.device) for name, value in state.items()})
    if progress.step >= steps:
        return progress
    saved_step, saved_at = progress.step, time.monotonic()

    def stop(what: str) -> EverkenError:
        kept = f"the checkpoint of step {saved_step} is kept" if saved_step else "nothing was saved"
        return Diverged(
            f"{what} is not finite at step {progress.step}; {kept}. Try a lower learning rate"
        )

    with ExitStack() as stack:
        writes = run.ranks.writes
        log = stack.enter_context(open_log(run.folder, progress.step, steps)) if writes else None
        while progress.step < steps:
            if progress.step == run.pause_at:
                raise Paused
            began = work_seconds(run.device)
            returned = step(progress.step, progress.notes)
            figures = {name: float(value) for name, value in returned.items()}
            now = time.monotonic()
            progress.step += 1
            progress.seconds += work_seconds(run.device) - began
            for name, value in figures.items():
                if not math.isfinite(value):
                    raise stop(name)
            last = progress.step == steps
            usual = progress.usual if progress.step > 1 else figures
            progress.usual = [name for name in figures if name in usual]
            occasional = len(progress.usual) < len(figures)
            if log and (last or occasional or progress.step % run.settings.log_every == 0):
                log(progress.step, figures)
            if writes and (last or now - saved_at >= run.settings.checkpoint_seconds):
                state = learner.state_dict()
                if not all(value.isfinite().all() for value in state.values()):
                    raise stop("a weight")
                checkpoint.save_checkpoint(path, state, progress)
                saved_step, saved_at = progress.step, time.monotonic()
    return progress
