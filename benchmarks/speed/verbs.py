"""Seconds for every verb through the command, Python and HTTP, on a text model of two sizes.

Each way gets its own model and takes the verbs in order. No text is used twice, so none is cached.
"""

import csv
import secrets
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from itertools import count
from pathlib import Path
from urllib.parse import quote

import numpy as np

from benchmarks.common import median_seconds, run_parts
from benchmarks.speed.serving import Client, server
from everken import Classifier
from everken.export import export_onnx
from everken.sources.inspection import inspect_source
from everken.sources.reading import Reading

SIZES = {"small": (500, 100), "large": (5000, 1000)}
MOST_IN_A_REQUEST = 1000
_marks = count(secrets.randbelow(10**6))  # not those of an earlier run, which the cache has


class Table:
    """Banking77's queries in a CSV, each with a number that no other has."""

    def __init__(self, rows):
        self.texts = [f"{row['text']} {next(_marks)}" for row in rows]
        self.labels = [row["category"] for row in rows]
        self.path = f"table-{next(_marks)}.csv"
        with open(self.path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [("text", "label"), *zip(self.texts, self.labels, strict=True)]
            )

    def post(self, client, route, labelled=False, **fields):
        for first in range(0, len(self.texts), MOST_IN_A_REQUEST):
            some = slice(first, first + MOST_IN_A_REQUEST)
            labels = {"labels": self.labels[some]} if labelled else {}
            client.send("POST", f"/v1/{route}", {"texts": self.texts[some], **labels, **fields})


def verbs(model, client, taught, asked):
    """By name: the command's words, the Python call, and the request if there is a route.

    Each is made just before its turn, since it may name what an earlier one made.
    """

    def on_table(verb, rows, flags="", route=None, labelled=False, **options):
        table = Table(rows)
        return (
            f"{verb} m.ken {table.path} {flags}",
            lambda: getattr(model, verb)(table.path, **options),
            route and (lambda: table.post(client, route, labelled)),
        )

    def get(route):
        return lambda: client.send("GET", f"/v1/{route}")

    def post(route, **body):
        return lambda: client.send("POST", f"/v1/{route}", body)

    yield "learn", on_table("learn", taught, route="learn", labelled=True)
    yield "predict", on_table("predict", asked, route="predict")
    yield "predict one", on_table("predict", asked[:1], route="predict")
    yield (
        "predict --explain",
        on_table("predict", asked, "--explain", "predict?explain=true", explain=3),
    )
    yield "evaluate", on_table("evaluate", asked)
    for verb in ("suggest", "sort"):
        yield verb, on_table(verb, asked, route=verb)
    yield "drift", on_table("drift", asked)
    table = Table(asked)
    yield "embed", (f"embed {table.path} --out e.npz", lambda: model.embed(table.path), None)
    yield (
        "inspect",
        (f"inspect {table.path}", lambda: inspect_source(Path(table.path), Reading("learn")), None),
    )
    yield "audit", ("audit m.ken", model.audit, get("audit"))
    yield "learn one", on_table("learn", asked[:1], route="learn", labelled=True)
    yield "then predict one", on_table("predict", asked[:1], route="predict")
    yield (
        "describe",
        ("describe m.ken rain", lambda: model.describe("rain"), post("describe", label="rain")),
    )
    one = model.examples(limit=1)[0]
    yield (
        "relabel",
        (
            f"relabel m.ken {one.id} rain",
            lambda: model.relabel(one.id, "rain"),
            post("relabel", id=one.id, label="rain"),
        ),
    )
    yield (
        "rename",
        (
            "rename m.ken rain snow",
            lambda: model.rename("rain", "snow"),
            post("rename", old="rain", new="snow"),
        ),
    )
    yield "undo", ("undo m.ken", model.undo, post("undo"))
    yield (
        "require",
        (
            "require m.ken --precision 0.9",
            lambda: model.require(0.9),
            post("require", precision=0.9),
        ),
    )
    yield "history", ("history m.ken", model.history, get("history"))
    yield "info", ("info m.ken", model.info, get("classes"))
    yield "check", ("check m.ken", model.check, None)
    Classifier("other.ken").learn(Table(asked).path)
    yield "diff", ("diff m.ken other.ken", lambda: model.diff("other.ken"), None)
    yield "merge", ("merge m.ken other.ken", lambda: model.merge("other.ken"), None)
    yield "publish", ("publish m.ken public.ken", lambda: model.publish("public.ken"), None)
    yield "export", ("export m.ken m.onnx", lambda: export_onnx(model, "m.onnx"), None)
    yield (
        "forget",
        (
            f"forget m.ken --example {one.id}",
            lambda: model.forget(examples=[one.id]),
            lambda: client.send("DELETE", f"/v1/examples/{quote(one.id)}"),
        ),
    )


def command(words):
    line = [sys.executable, "-m", "everken", *shlex.split(words)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert not done.returncode, (words, done.stderr)


def timed(way, taught, asked):
    seconds = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        server("m.ken", "--encoder=text") as (port, _),
    ):
        for name, (words, call, request) in verbs(Classifier("m.ken"), Client(port), taught, asked):
            work = {"command": lambda words=words: command(words), "python": call, "http": request}
            if work[way]:
                seconds[name] = median_seconds(work[way], 1)
    return seconds


def every_verb(options):
    with open(options.data / "banking77" / "train.csv", newline="", encoding="utf-8") as file:
        rows = np.random.default_rng(0).permutation(list(csv.DictReader(file)))
    return {
        size: {
            way: timed(way, rows[:taught], rows[-asked:]) for way in ("command", "python", "http")
        }
        for size, (taught, asked) in SIZES.items()
    }


if __name__ == "__main__":
    run_parts(__doc__, "speed", every_verb)
