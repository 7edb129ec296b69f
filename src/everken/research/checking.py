"""The runs behind `everken.checks.check_learner`."""

import io
import json
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from everken.errors import EverkenError
from everken.research.compute.ranks import Ranks
from everken.research.experiments import find_experiment
from everken.research.recipes import as_overrides, plan_recipe
from everken.research.runs import checkpoint
from everken.research.runs.execute import complete
from everken.research.runs.folder import Run
from everken.research.runs.loop import Paused
from everken.research.runs.records import Plan, Record, read_result


def check_method(method: str, protocol: str, settings: Mapping[str, Any]) -> None:
    if (toy := find_experiment(protocol).toy) is None:
        raise EverkenError(f"{protocol} is not a protocol with methods to check")
    own = as_overrides({**settings, "method": method, "device": "cpu"})
    brief = plan_recipe(toy.recipe, None, [*toy.brief, *own, "checkpoint_seconds=0"])

    def require(kept: bool, promise: str) -> None:
        if not kept:
            raise EverkenError(f"the method {method} must {promise}")

    with TemporaryDirectory() as name, redirect_stderr(io.StringIO()):
        whole, resumed, longer = (Path(name, part) for part in ("whole", "resumed", "longer"))
        complete(Run(whole, brief))
        with suppress(Paused):
            complete(Run(resumed, brief, pause_at=3))
        complete(Run(resumed, brief))
        differs = _difference(whole, resumed)
        advice = "keep all state in state_dict, and draw only from the generator given"
        require(not differs, f"resume exactly, but {differs} differs: {advice}")

        first, second = two_ranks(brief, Path(name))
        differs = _difference(first, second) or _difference(whole, first, rounding=True)
        require(not differs, f"agree across two ranks, but {differs} differs")

        run: Run = Run(longer, plan_recipe(toy.recipe, None, [*toy.longer, *own]))
        result, (in_order, shuffled) = complete(run), toy.by_order(run)
        require(
            in_order - shuffled < 0.1,
            f"ignore query labels, which their order gives away: it gets {in_order:.0%} in order "
            f"of class, and {shuffled:.0%} shuffled",
        )
        learnt = toy.learnt(result, read_result(whole))
        require(learnt, f"learn {toy.recipe}, but it gets {result['accuracy']:.0%}")


def _difference(one: Path, other: Path, rounding: bool = False) -> str | None:
    """What differs between two runs: by anything, or by more than `rounding` could."""
    files = [run / checkpoint.FILE for run in (one, other)]
    ours, theirs = (load_file(file) if file.exists() else {} for file in files)
    for name in sorted({*ours, *theirs}):
        if name not in ours or name not in theirs or ours[name].shape != theirs[name].shape:
            return name
        a, b = ours[name].double(), theirs[name].double()
        if (a - b).norm() > rounding * (0.02 * a.norm() + 1e-4 * a.numel() ** 0.5):
            return name
    return None if rounding or _figures(one) == _figures(other) else "the result"


def _figures(run: Path) -> str:
    """All but the times. By accuracy alone, two runs of random scores may tie."""

    def untimed(record: Record) -> Record:
        return {name: value for name, value in record.items() if name != "seconds"}

    return json.dumps(json.loads(json.dumps(read_result(run)), object_hook=untimed))


@dataclass(frozen=True)
class _ThreadRank(Ranks):
    """One of two ranks in this process. Each keeps a folder, so that the two can be compared."""

    inboxes: Sequence[SimpleQueue[Tensor | None]] = ()
    # The threads take turns, since they share torch's global random stream.
    turn: Any = field(default=None, repr=False)

    @property
    def writes(self) -> bool:
        return True

    def broadcast(self, data: bytes) -> bytes:
        return data

    def sum(self, values: Tensor) -> Tensor:
        self.inboxes[1 - self.rank].put(values.detach().clone())
        self.turn.release()
        other = self.inboxes[self.rank].get()
        self.turn.acquire()
        if other is None or other.shape != values.shape:
            raise _OutOfStep("the method must make the same exchanges on both of two ranks")
        return values.detach() + other


class _OutOfStep(EverkenError):
    pass


def two_ranks(plan: Plan, out: Path) -> list[Path]:
    """Run `plan` on two ranks, without the seconds that two more processes take to start."""
    inboxes: list[SimpleQueue[Tensor | None]] = [SimpleQueue(), SimpleQueue()]
    folders, turn = [out / "rank-0", out / "rank-1"], threading.Lock()

    def work(rank: int) -> None:
        try:
            with turn:
                complete(
                    Run(folders[rank], plan, None, _ThreadRank(rank, 2, inboxes=inboxes, turn=turn))
                )
        finally:
            inboxes[1 - rank].put(None)

    with ThreadPoolExecutor(2) as pool:
        endings = [pool.submit(work, rank) for rank in (0, 1)]
    # One rank's own error is the cause of the other's.
    for ending in sorted(endings, key=lambda ending: isinstance(ending.exception(), _OutOfStep)):
        ending.result()
    return folders
