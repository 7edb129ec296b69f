"""Peak memory of `everken predict --out` on 10,000 and 1,000,000 rows, whose last one is bad.

    python -m benchmarks.speed.streaming

Texts go through the trivial encoder below, with the embedding cache off, so the figures are those
of reading, scoring and writing. Vectors are 128 wide. The model has 10 classes. Linux only.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import run_parts

SIZES, WIDTH, CLASSES = (10_000, 1_000_000), 128, 10
ENCODER = """
import numpy as np
from everken.encoders import EncoderSpec, TextSettings

class Letters:
    batch, workers = 256, 1
    def __init__(self, spec, device=None): self.spec = spec
    @classmethod
    def identify(cls): return EncoderSpec("", "", "letters", 16, text=TextSettings(64))
    def load(self): pass
    def prepare(self, content, name): return content.encode()[:16].ljust(16)
    def encode(self, prepared):
        return np.frombuffer(b"".join(prepared), np.uint8).reshape(-1, 16).astype(np.float32)
"""
# The kernel's `ru_maxrss` would start from this process's own size.
MEASURED = """
import atexit, re, time
from everken.cli.app import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), time.process_time()))
main()
"""


def everken(folder, *words):
    """Its peak memory in MB, and its processor seconds."""
    paths = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": paths, "EVERKEN_CACHE_MB": "0"}
    command = [sys.executable, "-c", MEASURED, *words]
    out = subprocess.check_output(command, cwd=folder, env=variables, text=True)
    kilobytes, seconds = out.splitlines()[-1].split()
    return int(kilobytes) / 1024, float(seconds)


def tickets(rows):
    for n in range(rows):
        body = f"Hello, order {n} has not come. Please look into it.\nThanks"
        texts = (f"{n % CLASSES} topic {n}", body) if n < rows - 1 else ("", "")
        yield {"id": n, "subject": texts[0], "body": texts[1], "customer": f"c{n % 997}"}


def write_texts(path, rows, labelled=False):
    records = (row | {"label": row["id"] % CLASSES} if labelled else row for row in tickets(rows))
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in records)
        else:
            writer = csv.DictWriter(file, [*next(tickets(1)), *["label"] * labelled])
            writer.writeheader()
            writer.writerows(records)


def write_vectors(path, rows, labelled=False):
    z, labels = (
        np.random.default_rng(0).random((rows, WIDTH), np.float32),
        np.arange(rows) % CLASSES,
    )
    z[np.arange(rows), labels] += 3
    z[-1] = np.nan
    if path.suffix == ".npy":
        np.save(path, z)
    elif path.suffix == ".npz":
        np.savez(path, embeddings=z, labels=labels)
    else:
        embeddings = pa.FixedSizeListArray.from_arrays(z.ravel(), WIDTH)
        pq.write_table(pa.table({"id": np.arange(rows), "embedding": embeddings}), path)


def rows_in(path):
    if path.suffix == ".parquet":
        return pq.read_metadata(path).num_rows
    with path.open(newline="") as file:
        return (
            sum(1 for _ in file)
            if path.suffix == ".jsonl"
            else sum(1 for _ in csv.reader(file)) - 1
        )


def measured(source, out):
    with tempfile.TemporaryDirectory() as name:
        folder, are_texts = Path(name), source.startswith("texts")
        (folder / "letters.py").write_text(ENCODER)
        (package := folder / "letters-1.dist-info").mkdir()
        (package / "METADATA").write_text("Name: letters\nVersion: 1\n")
        (package / "entry_points.txt").write_text("[everken.encoders]\nletters = letters:Letters\n")
        write, lesson = (write_texts, "lesson.csv") if are_texts else (write_vectors, "lesson.npz")
        write(folder / lesson, 200, labelled=True)
        flags = ["--encoder=letters", "--no-names"] if are_texts else []
        everken(folder, "learn", "m.ken", lesson, "--skip-bad", *flags)
        figures = {}
        for rows in SIZES:
            write(folder / source, rows)
            peak, seconds = everken(folder, "predict", "m.ken", source, "--out", out, "--overwrite")
            written = rows_in(folder / out)
            figures[rows] = {"peak_mb": peak, "processor_seconds": seconds, "rows_out": written}
        return figures


def texts_csv(options):
    return measured("texts.csv", "out.csv")


def texts_jsonl(options):
    return measured("texts.jsonl", "out.jsonl")


def npy(options):
    return measured("vectors.npy", "out.csv")


def npz(options):
    return measured("vectors.npz", "out.csv")


def parquet(options):
    return measured("vectors.parquet", "out.parquet")


if __name__ == "__main__":
    run_parts(__doc__, "streaming", texts_csv, texts_jsonl, npy, npz, parquet)
