"""Whole commands beside a plain float32 script, on a CPU. Run it while nothing else does.

ENCODING_SHARE=0.02 rehearses it on a fiftieth of the examples.
"""

import compileall
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import everken
from benchmarks.common import ROOT, median_seconds, ranks_within_class, run_parts
from everken.encoders import identify, open_encoder
from everken.encoders.presets import PRESETS
from everken.files import cache_folder
from everken.sources import read_source
from everken.sources.images import decode

SHARE = float(os.environ.get("ENCODING_SHARE", "1"))
ONLY_AVX2 = {
    "EVERKEN_INSTRUCTIONS": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
PHOTO_ENCODERS = ("siglip2", "dinov2")


def timed(*words, env=None):
    """A command's seconds, and what it printed."""
    start = time.perf_counter()
    printed = subprocess.check_output(words, text=True, env=os.environ | (env or {}))
    return time.perf_counter() - start, printed


def script(job, encoder, store, source, python=sys.executable, env=None):
    """The plain script's seconds, and those of them that came after its start-up."""
    file, commit = ROOT / "benchmarks/peers/plain_transformers.py", PRESETS[encoder].revision
    env = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1", **(env or {})}
    seconds, printed = timed(python, file, job, encoder, store, source, commit, env=env)
    return {"script": seconds, "script_after_start_up": float(printed.split()[-1])}


def command(*words, env=None):
    """An everken command's seconds. Its cache has packed weights, and no embeddings yet."""
    with tempfile.TemporaryDirectory() as cache:
        for kept in ("kernels", "hashes"):
            Path(cache, kept).symlink_to(cache_folder() / kept)
        env = {"EVERKEN_CACHE": cache, "EVERKEN_CACHE_MB": "", **(env or {})}
        return timed(sys.executable, "-m", "everken", *words, "--device=cpu", env=env)[0]


def learn(model, source, encoder, *flags, env=None):
    model.unlink(missing_ok=True)
    return command("learn", model, source, "--encoder", encoder, *flags, env=env)


def warm(encoder, *variants):
    """Weights are packed once on each machine, and that is timed by `first_use`."""
    for int8 in variants:
        network = open_encoder(identify(encoder, int8), "cpu")
        network.load()
        if network.spec.reads_names:
            network.describe(["milk"])


def with_ratios(seconds):
    ours = {name: value for name, value in seconds.items() if not name.startswith("script")}
    return {
        "seconds": seconds,
        "ratio": {name: seconds["script"] / one for name, one in ours.items()},
    }


def grocery_photos(options, count):
    """A folder with each product's first photo, then each one's second, and so on."""
    folder = options.cache / f"grocery-{count}"
    items = list(read_source(options.data / "grocery/train"))
    for place in np.argsort(ranks_within_class([i.label for i in items]), kind="stable")[:count]:
        (folder / items[place].label).mkdir(parents=True, exist_ok=True)
        shutil.copy(items[place].source, folder / items[place].label)
    return folder


def teaching(options, env=None):
    count = round(500 * SHARE)
    photos = grocery_photos(options, count)
    figures = {"instructions": [][0], "photos": count}
    for encoder in PHOTO_ENCODERS:
        warm(encoder, False, True)
        stem = options.cache / f"{encoder}-{count}"
        seconds = script("teach", encoder, stem.with_suffix(".npz"), photos, env=env)
        seconds["default"] = learn(stem.with_suffix(".ken"), photos, encoder, env=env)
        seconds["int8"] = learn(options.cache / "int8.ken", photos, encoder, "--int8", env=env)
        if PRESETS[encoder].backbone.text:  # the script reads no class names
            plain = options.cache / "plain.ken"
            seconds["no-names"] = learn(plain, photos, encoder, "--no-names", env=env)
        figures[encoder] = with_ratios(seconds)
    return figures


def teaching_without_vnni(options):
    """`teaching` for a processor that lacks VNNI, so that both kinds keep a result."""
    if "vnni" in supported()[0]:
        sys.exit("This processor has VNNI. Use --only teaching, or --only teaching-avx2.")
    return teaching(options)


def teaching_avx2(options):
    """For a processor with AVX2 alone. On one with more, each library is held to AVX2."""
    return teaching(options, ONLY_AVX2)


def cold_start(options):
    """One photo to the models that `teaching` left. The median of five, taken in turns."""
    photo, figures = min((options.data / "grocery/validation/Banana").iterdir()), {}
    for encoder in PHOTO_ENCODERS:
        stem = options.cache / f"{encoder}-{round(500 * SHARE)}"
        ours = ["predict", stem.with_suffix(".ken"), photo]
        turns = [
            (script("predict", encoder, stem.with_suffix(".npz"), photo)["script"], command(*ours))
            for _ in range(5 if SHARE == 1 else 1)
        ]
        figures[encoder] = with_ratios(
            dict(zip(("script", "default"), np.median(turns, axis=0), strict=True))
        )
    return figures


def teaching_texts(options):
    """Banking77 queries drawn with seed 0, beside sentence-transformers. The median of three."""
    with (options.data / "banking77/train.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    drawn = np.random.default_rng(0).permutation(len(rows))[: round(5000 * SHARE)]
    with (texts := options.cache / "texts.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(rows[n] for n in drawn)])
    warm("text", False)
    turns = [
        script("teach", "text", options.cache / "text.npz", texts, options.peers_python)
        | {"default": learn(options.cache / "text.ken", texts, "text")}
        for _ in range(3 if SHARE == 1 else 1)
    ]
    seconds = {name: np.median([turn[name] for turn in turns]) for name in turns[0]}
    return {"texts": len(drawn), **with_ratios(seconds)}


def first_use(options):
    """Teaching one photo with the model downloaded, and everken's own cache empty."""
    photos, figures = grocery_photos(options, 1), {}
    for encoder in PHOTO_ENCODERS:
        with tempfile.TemporaryDirectory() as cache:
            seconds = learn(Path(cache, "m.ken"), photos, encoder, env={"EVERKEN_CACHE": cache})
            sizes = [file.stat().st_size for file in Path(cache).glob("kernels/*")]
        figures[encoder] = {"seconds": seconds, "cache_megabytes": sum(sizes) / 1e6}
    return figures


def one_core(options):
    """Processor milliseconds for a photo on each path: the least of five runs on one thread."""
    import torch

    torch.set_num_threads(1)
    photos = [item.load() for item in read_source(grocery_photos(options, 4))]

    def milliseconds(encode):
        runs = []
        for _ in range(5):
            start = time.thread_time()
            encode()
            runs.append(time.thread_time() - start)
        return 1000 * min(runs) / len(photos)

    def on_path(name, int8=False, fast=True, device="cpu"):
        encoder = open_encoder(replace(identify(name, int8), fast=fast), device)
        pixels = [encoder.prepare(photo, "photo") for photo in photos]
        return milliseconds(lambda: encoder.encode(pixels))

    figures = {}
    for name in PHOTO_ENCODERS:
        figures[name] = {
            "torch float32": on_path(name, device="torch-cpu"),
            "onnx float32": on_path(name, fast=False),
            "onnx int8": on_path(name, int8=True, fast=False),
        }
        for instructions in supported():
            os.environ["EVERKEN_INSTRUCTIONS"] = instructions
            figures[name][f"fast {instructions}"] = on_path(name)
            figures[name][f"fast int8 {instructions}"] = on_path(name, int8=True)
        os.environ.pop("EVERKEN_INSTRUCTIONS", None)
    return figures


def feeding(options):
    """Photos a second from files, against the encoder alone, on the fastest device present."""
    encoder = open_encoder(identify("dinov2"))
    items = list(read_source(options.data / "grocery/train"))[
        : 32 * encoder.batch * encoder.workers
    ]
    pixels = [encoder.prepare(item.load(), item.source) for item in items]
    batches = [pixels[n : n + encoder.batch] for n in range(0, len(items), encoder.batch)]
    model = everken.Classifier(encoder="dinov2")
    model.embed(items[: encoder.batch])
    encoder.encode(batches[0])
    with ThreadPoolExecutor(encoder.workers) as pool:
        alone = median_seconds(lambda: list(pool.map(encoder.encode, batches)), 1)
    fed = median_seconds(lambda: model.embed(items), 1)
    return {
        "device": encoder.device,
        "photos_a_second": {"encoder_alone": len(items) / alone, "from_files": len(items) / fed},
    }


def large_photos(options):
    """Grocery photos enlarged to 4,000 × 3,000, with grain to give a phone's file size."""
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 1)).astype(np.int16)
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"large": Path(folder) / "large", "small": Path(folder) / "small"}
        for path in sizes.values():
            path.mkdir()
        for item in read_source(grocery_photos(options, 24)):
            smooth = np.asarray(Image.open(item.source).resize((4000, 3000)))
            large = Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))
            large.save(sizes["large"] / f"{item.label}.jpg", quality=90)
            large.resize((299, 224)).save(sizes["small"] / f"{item.label}.jpg", quality=90)
        model = everken.Classifier(encoder="dinov2")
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


if __name__ == "__main__":
    os.environ["EVERKEN_CACHE_MB"] = "0"  # or a second timing would encode nothing
    compileall.compile_dir(Path(everken.__file__).parent, quiet=1)  # as pip did for the peers
    commands = (teaching, cold_start, teaching_texts, teaching_avx2, first_use)
    run_parts(__doc__, "speed", *commands, one_core, feeding, large_photos, teaching_without_vnni)
