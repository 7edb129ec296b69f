"""A run's figures as they come: JSON lines, TensorBoard events and a progress bar."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich import progress
from rich.console import Console

from everken.files import replacing

Log = Callable[[int, Mapping[str, float]], None]


@contextmanager
def open_log(folder: Path, done: int, steps: int) -> Iterator[Log]:
    """Continue after step `done`, dropping what a killed run logged past its checkpoint."""
    from torch.utils.tensorboard import SummaryWriter

    path = folder / "log.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    kept = [line + b"\n" for line in lines if json.loads(line)["step"] <= done]
    with replacing(path) as shortened:
        shortened.writelines(kept)
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        disable=not console.is_terminal,
    )
    task = bar.add_task(folder.name, total=steps, completed=done)
    printed = done
    with (
        path.open("a", encoding="utf-8", buffering=1) as file,
        SummaryWriter(str(folder / "tensorboard"), purge_step=done + 1) as events,
        bar,
    ):

        def log(step: int, figures: Mapping[str, float]) -> None:
            nonlocal printed
            file.write(json.dumps({"step": step, **figures}) + "\n")
            for name, value in figures.items():
                events.add_scalar(name, value, step)
            summary = "  ".join(f"{name} {value:.3g}" for name, value in list(figures.items())[:3])
            bar.update(task, completed=step, description=f"{folder.name}  {summary}")
            if bar.disable and (step - printed >= steps / 10 or step == steps):
                console.print(f"{folder.name}  step {step}/{steps}  {summary}")
                printed = step

        yield log
