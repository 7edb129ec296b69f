"""everken beside SetFit on Banking77, from the same encoder and the same five texts a class.

Times are processor seconds on one thread, from opening the encoder to a model that can answer.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import parser, record
from benchmarks.episodes import drawn
from benchmarks.labelled import Labelled, contents
from everken import Classifier, Text
from everken.encoders.presets import PRESETS

SHOTS = 5


def texts(options, part):
    pairs = contents(options.data, "text", f"banking77-{part}")
    return Labelled(*map(np.array, zip(*pairs, strict=True)))


def by_everken(taught, queries, names):
    start = time.process_time()
    model = Classifier(encoder="text", names=names)
    model.learn([Text(text) for text in taught.z.tolist()], taught.labels.tolist())
    model.predict(Text("hello"))  # fitting and calibration wait for the first query
    seconds = time.process_time() - start
    guesses = [one.label for one in model.predict([Text(text) for text in queries])]
    return {"cpu_seconds": seconds, "guesses": guesses}


def by_setfit(options, taught, validation, queries, seed):
    return by_peer(options.peers_python, "setfit_side.py", taught, validation, queries, seed)


def by_fastfit(options, taught, validation, queries, seed):
    """It needs older libraries than the other peers, so its environment lies beside theirs."""
    python = Path(options.peers_python)
    own = python.parents[1].with_name(f"{python.parents[1].name}-fastfit") / "bin" / python.name
    return by_peer(own, "fastfit_side.py", taught, validation, queries, seed)


def by_peer(python, script, taught, validation, queries, seed):
    job = {"model": PRESETS["text"].name, "revision": PRESETS["text"].revision, "seed": seed}
    for name, part in (("taught", taught), ("validation", validation)):
        job[name] = {"text": part.z.tolist(), "label": part.labels.tolist()}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "job.json").write_text(json.dumps(job | {"queries": queries}))
        command = [python, Path(__file__).with_name(script), path]
        return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def drawn_texts(options, seed):
    """Those to teach, others for validation, and the test texts."""
    return *drawn(texts(options, "train"), SHOTS, seed), texts(options, "test")


def compared(options, seed):
    taught, validation, test = drawn_texts(options, seed)
    queries = test.z.tolist()
    sides = {"SetFit": by_setfit(options, taught, validation, queries, seed)}
    by_everken(taught, queries[:1], names=True)  # imports, and the encoder's one-time conversion
    sides["everken"] = by_everken(taught, queries, names=True)
    sides["everken, no names"] = by_everken(taught, queries, names=False)
    for side in sides.values():
        side["accuracy"] = np.mean(side.pop("guesses") == test.labels)
    return sides


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "EVERKEN_CACHE_MB": "0"}
    record(f"classifier/setfit-seed-{options.seed}", compared(options, options.seed))
