"""everken beside its peers on one machine. Run it while nothing else does."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks.common import median_seconds, run_parts, run_peer
from benchmarks.speed.updates import with_names
from everken import Classifier
from everken.maths.arrays import unit_rows


def command_seconds(*words, repeats=1):
    return median_seconds(lambda: subprocess.run(words, check=True, capture_output=True), repeats)


def teaching_ranks(options):
    """Whole torchrun launches of single-threaded ranks, on each product's first four photos."""
    os.environ["OMP_NUM_THREADS"], seconds = "1", {}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    with tempfile.TemporaryDirectory() as folder:
        for ranks in (1, 2):
            launch = ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", "-m", "everken"]
            lesson = ["learn", f"{folder}/{ranks}.ken", options.data / "grocery/train", "--shots=4"]
            seconds[ranks] = command_seconds(*torchrun, *launch, *lesson, "--encoder=dinov2")
    del os.environ["OMP_NUM_THREADS"]
    return {"seconds": seconds, "ratio": seconds[1] / seconds[2]}


def in_memory(options):
    """10,000 classes of 5 embeddings of 384, in seconds."""
    from everken.estimator import ContinualClassifier

    rng = np.random.default_rng(0)
    draws = (rng.normal(size=(10_015, 1, 384)) + rng.normal(size=(10_015, 7, 384))).astype("f4")
    z, y = draws[:10_000, :5].reshape(-1, 384), np.repeat(np.arange(10_000), 5)
    queries, extra = np.ascontiguousarray(draws[:1000, 5]), draws[10_000:, :5]
    names = unit_rows(draws[:, 6])
    figures = run_peer(options, "in_memory", z=z, y=y, queries=queries, extra=extra)
    peers = list(figures.values())
    for name, make, verb in [
        ("ContinualClassifier", ContinualClassifier, "partial_fit"),
        ("Classifier", Classifier, "learn"),
        ("Classifier with names", partial(with_names, names), "learn"),
    ]:
        getattr(model := make(), verb)(z, y)
        arrivals = enumerate(extra, 10_000)

        def add(model=model, verb=verb, arrivals=arrivals):
            label, examples = next(arrivals)
            getattr(model, verb)(examples, np.full(5, label))
            model.predict(examples[:1])

        quick = make is ContinualClassifier
        figures[name] = {
            "learn": median_seconds(
                lambda m=make, v=verb: getattr(m(), v)(z, y), 5 if quick else 1
            ),
            "first_prediction": median_seconds(lambda m=model: m.predict(queries[:1]), 1),
            "predict_1": median_seconds(lambda m=model: m.predict(queries[:1]), 31),
            "predict_1000": median_seconds(lambda m=model: m.predict(queries), 7),
            "add_and_predict": median_seconds(add, len(extra)),
        }
    figures["ratio_to_fastest_peer"] = {
        work: min(peer[work] for peer in peers if work in peer)
        / figures["ContinualClassifier"][work]
        for work in ("learn", "predict_1", "predict_1000", "add_and_predict")
    }
    return figures


def student_t(options):
    """600 classes × 3,000 queries × 1,600 features."""
    import torch

    from everken.maths.gamma import Prior
    from everken.maths.moments import Moments, moments_of
    from everken.maths.normal_gamma import predictive
    from everken.research.episodic.fused import log_density

    rng, prior = np.random.default_rng(0), Prior(10.0, 10.0)
    support, queries = (rng.normal(size=(rows, 1600)).astype("f4") for rows in (9000, 3000))
    moments = moments_of(support, np.arange(9000) % 600, 600)
    as_tensors = Moments(*(torch.from_numpy(part).float() for part in moments))
    density, scores = predictive(as_tensors, prior), {}

    def broadcast(chunk, rows):
        blocks = torch.from_numpy(queries[:rows]).split(chunk)
        scores["torch"] = torch.cat([density.log_density(block) for block in blocks]).numpy()

    def fused():
        scores["everken"] = log_density(predictive(moments, prior), queries)

    chunk = min((1, 2, 4, 16), key=lambda size: median_seconds(lambda: broadcast(size, 64), 3))
    theirs, ours = median_seconds(lambda: broadcast(chunk, 3000), 1), median_seconds(fused, 3)
    return {
        "seconds": {"torch": theirs, "everken": ours},
        "torch_queries_a_chunk": chunk,
        "ratio": theirs / ours,
        "largest_relative_difference": float(np.abs(scores["torch"] / scores["everken"] - 1).max()),
    }


if __name__ == "__main__":
    os.environ["EVERKEN_CACHE_MB"] = "0"  # or a second timing would encode nothing
    run_parts(__doc__, "speed", in_memory, student_t, teaching_ranks)
