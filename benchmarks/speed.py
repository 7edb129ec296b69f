"""everken beside its peers on one machine. Run it while nothing else does."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import embedded, first_of_each_class, median_seconds, run_parts, run_peer
from PIL import Image

from everken import Classifier
from everken.encoders import DEFAULT_ENCODER, identify, open_encoder
from everken.sources import read_source
from everken.sources.images import decode, to_pixels

EVERKEN = [sys.executable, "-m", "everken"]
PLAIN = [sys.executable, Path(__file__).with_name("plain_transformers.py")]


def command_seconds(*words, repeats=1):
    return median_seconds(lambda: subprocess.run(words, check=True, capture_output=True), repeats)


def cold_start(options):
    """Whole commands on the 81-class grocery model, with the encoder in the cache."""
    z, labels = embedded(options, "grocery/train")
    photo = next((options.data / "grocery/test/Banana").iterdir())
    with tempfile.TemporaryDirectory() as folder:
        model, means, taught = (Path(folder) / name for name in ("m.ken", "means.npz", "n.ken"))
        Classifier(model).learn(vectors := options.cache / "grocery-train-all.npz")
        Classifier(model).predict(photo)
        names = np.unique(labels)
        np.savez(means, names=names, means=[z[labels == name].mean(0) for name in names])
        ours = command_seconds(*EVERKEN, "predict", model, photo, repeats=7)
        theirs = command_seconds(*PLAIN, "predict", means, photo, repeats=3)
        return {
            "predict_photo": ours,
            "transformers_script": theirs,
            "ratio": theirs / ours,
            "help": command_seconds(*EVERKEN, "--help", repeats=3),
            "info": command_seconds(*EVERKEN, "info", model, repeats=3),
            "learn_npz": command_seconds(*EVERKEN, "learn", taught, vectors),
            "predict_npz": command_seconds(*EVERKEN, "predict", model, vectors, repeats=3),
        }


def teaching(options):
    """Whole commands, on each grocery product's first three photos."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        items = list(first_of_each_class(options.data / "grocery/train", 3))
        for item in items:
            (scratch / "photos" / item.label).mkdir(parents=True, exist_ok=True)
            shutil.copy(item.source, scratch / "photos" / item.label)
        for int8 in (False, True):
            Classifier(int8=int8).embed(items[0])
        photos = scratch / "photos"
        theirs = command_seconds(*PLAIN, "teach", scratch / "means.npz", photos)
        exact = command_seconds(*EVERKEN, "learn", scratch / "exact.ken", photos)
        quick = command_seconds(*EVERKEN, "learn", scratch / "quick.ken", photos, "--int8")
    return {
        "photos": len(items),
        "seconds": {"transformers_script": theirs, "float32": exact, "int8": quick},
        "ratio": {"float32": theirs / exact, "int8": theirs / quick},
    }


def teaching_ranks(options):
    """Whole torchrun launches of single-threaded ranks, on each product's first four photos."""
    os.environ["OMP_NUM_THREADS"], seconds = "1", {}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    with tempfile.TemporaryDirectory() as folder:
        for ranks in (1, 2):
            launch = ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", "-m", "everken"]
            lesson = ["learn", f"{folder}/{ranks}.ken", options.data / "grocery/train", "--shots=4"]
            seconds[ranks] = command_seconds(*torchrun, *launch, *lesson)
    del os.environ["OMP_NUM_THREADS"]
    return {"seconds": seconds, "ratio": seconds[1] / seconds[2]}


def feeding(options):
    """Photos a second from files, against the encoder alone, on the fastest device present."""
    encoder = open_encoder(identify(DEFAULT_ENCODER))
    items = list(read_source(options.data / "grocery/train"))[
        : 32 * encoder.batch * encoder.workers
    ]
    pixels = np.stack([to_pixels(decode(item.load(), item.source), 224) for item in items])
    batches = [pixels[n : n + encoder.batch] for n in range(0, len(items), encoder.batch)]
    model = Classifier()
    model.embed(items[: encoder.batch])
    encoder.encode(batches[0])
    with ThreadPoolExecutor(encoder.workers) as pool:
        alone = median_seconds(lambda: list(pool.map(encoder.encode, batches)), 1)
    fed = median_seconds(lambda: model.embed(items), 1)
    return {
        "device": encoder.device,
        "photos_a_second": {"encoder_alone": len(items) / alone, "from_files": len(items) / fed},
    }


def int8_accuracy(options):
    exact, quick = Classifier(), Classifier(int8=True)
    exact.learn(*embedded(options, "grocery/train"))
    quick.learn(options.data / "grocery/train")
    return {
        "float32": exact.evaluate(*embedded(options, "grocery/test")).accuracy,
        "int8": quick.evaluate(options.data / "grocery/test").accuracy,
    }


def large_photos(options):
    """Grocery photos enlarged to 4,000 × 3,000, with grain to give a phone's file size."""
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 1)).astype(np.int16)
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"large": Path(folder) / "large", "small": Path(folder) / "small"}
        for path in sizes.values():
            path.mkdir()
        for item in list(first_of_each_class(options.data / "grocery/train", 1))[:24]:
            smooth = np.asarray(Image.open(item.source).resize((4000, 3000)))
            large = Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))
            large.save(sizes["large"] / f"{item.label}.jpg", quality=90)
            large.resize((299, 224)).save(sizes["small"] / f"{item.label}.jpg", quality=90)
        model = Classifier()
        model.embed(item)

        def teach(path):
            model.learn(path)
            model.forget(path)

        times = {name: median_seconds(lambda p=p: teach(p), 3) for name, p in sizes.items()}
        jpeg = next(sizes["large"].iterdir()).read_bytes()
        megabytes = np.mean([path.stat().st_size for path in sizes["large"].iterdir()]) / 1e6
    return {
        "megabytes_a_photo": megabytes,
        "seconds_to_decode_one": median_seconds(lambda: decode(jpeg, "", 224), 5),
        "seconds": times,
        "ratio": times["large"] / times["small"],
    }


def in_memory(options):
    """10,000 classes of 5 embeddings of 384, in seconds."""
    from everken.estimator import ContinualClassifier

    rng = np.random.default_rng(0)
    draws = (rng.normal(size=(10_015, 1, 384)) + rng.normal(size=(10_015, 6, 384))).astype("f4")
    z, y = draws[:10_000, :5].reshape(-1, 384), np.repeat(np.arange(10_000), 5)
    queries, extra = np.ascontiguousarray(draws[:1000, 5]), draws[10_000:, :5]
    figures = run_peer(options, "in_memory", z=z, y=y, queries=queries, extra=extra)
    peers = list(figures.values())
    for name, make, verb in [
        ("ContinualClassifier", ContinualClassifier, "partial_fit"),
        ("Classifier", Classifier, "learn"),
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
            "add_and_predict": median_seconds(add, len(extra) if quick else 3),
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

    from everken.heads import gemcl
    from everken.maths.gamma import Prior
    from everken.maths.moments import Moments, moments_of
    from everken.maths.normal_gamma import predictive

    rng, prior = np.random.default_rng(0), Prior(10.0, 10.0)
    support, queries = (rng.normal(size=(rows, 1600)).astype("f4") for rows in (9000, 3000))
    moments = moments_of(support, np.arange(9000) % 600, 600)
    as_tensors = Moments(*(torch.from_numpy(part).float() for part in moments))
    density, scores = predictive(as_tensors, prior), {}

    def broadcast(chunk, rows):
        blocks = torch.from_numpy(queries[:rows]).split(chunk)
        scores["torch"] = torch.cat([density.log_density(block) for block in blocks]).numpy()

    def fused():
        scores["everken"] = gemcl.scores(moments, queries, prior)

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
    parts = (
        cold_start,
        teaching,
        int8_accuracy,
        large_photos,
        in_memory,
        student_t,
        teaching_ranks,
    )
    run_parts(__doc__, "speed", *parts, feeding)
