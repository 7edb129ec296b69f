"""The base install: its size, and its memory when it teaches and predicts. For Linux."""

import os
import subprocess
import sys
import tempfile

from benchmarks.common import ROOT, run_parts

# A child's peak starts at its parent's size, so a small process stands in between.
PEAK = """if True:
    import resource, subprocess, sys
    subprocess.run([sys.executable, "-m", "everken", *sys.argv[1:]], check=True)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"""
WITHOUT_CHECKOUT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def installed(options):
    """A whole virtual environment, as `pip install .` leaves it."""
    if not (environment := options.cache / "base").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    pip = [environment / "bin" / "pip", "install", "--quiet", "-c", ROOT / "constraints.txt", ROOT]
    subprocess.run(pip, check=True, env=WITHOUT_CHECKOUT)
    return environment


def size(options):
    files = [path.lstat() for path in installed(options).rglob("*")]
    return {
        "megabytes": sum(file.st_size for file in files) / 1e6,
        "megabytes_of_disk_blocks": sum(file.st_blocks for file in files) * 512 / 1e6,
    }


def memory(options):
    """Peak megabytes. The first lesson also writes the encoder's graph."""
    python, peaks = installed(options) / "bin" / "python", {}
    photos = sorted((options.data.resolve() / "grocery" / "train" / "Banana").iterdir())
    texts = [f"--text={text}" for text in ("Where is my card?", "I lost it", "Will it rain?")]
    for encoder, inputs in {"siglip2": photos, "dinov2": photos, "text": texts}.items():
        commands = {
            "first lesson": ["learn", "m.ken", inputs[0], "--label=card", f"--encoder={encoder}"],
            "a new class": ["learn", "m.ken", inputs[1], "--label=loss"],
            "predicting": ["predict", "m.ken", inputs[2]],
        }
        with tempfile.TemporaryDirectory() as folder:
            where = {"cwd": folder, "env": WITHOUT_CHECKOUT | {"EVERKEN_CACHE": folder}}
            peaks[encoder] = {
                name: float(
                    subprocess.check_output([python, "-c", PEAK, *words], **where).split()[-1]
                )
                for name, words in commands.items()
            }
    return peaks


if __name__ == "__main__":
    run_parts(__doc__, "install", size, memory)
