"""Encoding beside other runtimes, on a CPU. Run it while nothing else does.

`--only prepare-peers` must come first, once. The parts `without-vnni` and `profile` need gcc.
"""

import compileall
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from math import prod
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import everken
from benchmarks.common import ROOT, median_seconds, run_parts
from everken.encoders import identify, open_encoder
from everken.encoders.presets import PRESETS
from everken.files import cache_folder
from everken.maths.arrays import ranks_in_class
from everken.sources import read_source
from everken.sources.images import decode

PHOTOS = {"siglip2": 64, "dinov2": 128}
PHOTO_PEERS = ("openvino", "openvino-int8", "onnx-int8", "onnx-int8-wide", "torch-bfloat16")
TEXT_PEERS = ("openvino", "openvino-int8", "onnx-int8", "torch-bfloat16")
LEAST_COSINE = 0.99
"""A runtime counts as a peer if it keeps this mean cosine to float32."""
QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "CI": "true"}


def timed(*words, env=None):
    """A command's seconds, and what it printed."""
    start = time.perf_counter()
    printed = subprocess.check_output(words, text=True, env=os.environ | QUIET | (env or {}))
    return time.perf_counter() - start, printed


def command(*words, cache=None):
    """An everken command's seconds. Unless told, its cache has graphs, and no embeddings yet."""
    with tempfile.TemporaryDirectory() as empty:
        for kept in ("graphs", "hashes"):
            Path(empty, kept).symlink_to(cache_folder() / kept)
        env = {"EVERKEN_CACHE": cache or empty, "EVERKEN_CACHE_MB": ""}
        return timed(sys.executable, "-m", "everken", *words, "--device=cpu", env=env)[0]


def compiled(options, name, *flags):
    source, target = Path(__file__).with_name(f"{name}.c"), options.cache.resolve() / name
    subprocess.run(["gcc", "-O1", *flags, "-o", target, source], check=True)
    return str(target)


def grocery_photos(options, count):
    """A folder with each product's first photo, then each one's second, and so on."""
    folder = options.cache / f"grocery-{count}"
    items = list(read_source(options.data / "grocery/train"))
    for place in np.argsort(ranks_in_class([i.label for i in items]), kind="stable")[:count]:
        (folder / items[place].label).mkdir(parents=True, exist_ok=True)
        shutil.copy(items[place].source, folder / items[place].label)
    return folder


def photo_paths(options, count):
    return sorted(map(str, grocery_photos(options, count).glob("*/*")))


def queries(options):
    """Banking77's training queries, shuffled with seed 0."""
    with (options.data / "banking77/train.csv").open(newline="", encoding="utf-8") as file:
        return np.random.default_rng(0).permutation([row["text"] for row in csv.DictReader(file)])


def in_runtime(options, job, runtime, encoder, examples, env=None):
    (folder := options.cache / f"runtimes-{encoder}").mkdir(parents=True, exist_ok=True)
    (folder / "examples.json").write_text(json.dumps(list(examples)))
    python = sys.executable if runtime.startswith("everken") else options.peers_python
    words = (job, runtime, PRESETS[encoder].name, PRESETS[encoder].revision, folder)
    return *timed(python, ROOT / "benchmarks/peers/runtimes.py", *words, env=env), folder


def prepare_peers(options):
    """Converting and quantising are done once, and count in no side's time."""
    seconds = {}
    for encoder in (*PHOTOS, "text"):
        examples = queries(options)[:64] if encoder == "text" else photo_paths(options, 8)
        if not any(options.cache.glob(f"runtimes-{encoder}/**/openvino*int8.xml")):
            seconds[encoder] = in_runtime(options, "prepare", "all", encoder, examples)[0]
        for runtime in ("everken", "everken-exact", *PHOTO_PEERS[: 2 * (encoder != "text")]):
            in_runtime(options, "run", runtime, encoder, examples[:2])  # these fill their caches
    return seconds


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def race(options, encoder, examples, peers, env=None):
    """Every side once, then everken and the fastest peer twice more in turns, for a median."""
    runs, cosines, checked = {}, {}, examples[-16:]

    def run(runtime):
        whole, printed, folder = in_runtime(options, "run", runtime, encoder, examples, env)
        rows = np.load(folder / f"{runtime}.npy")[-len(checked) :].astype(float)
        exact = ours if runtime == "everken" else theirs
        cosines[runtime] = np.mean((unit(rows) * exact).sum(axis=1))
        runs.setdefault(runtime, []).append((float(printed.split()[-1]), whole))

    def reference(runtime):
        folder = in_runtime(options, "run", runtime, encoder, checked)[-1]
        return unit(np.load(folder / f"{runtime}.npy"))

    ours = reference("everken-exact")
    theirs = ours if encoder == "text" else reference("onnx-float32")  # they crop a little apart
    for runtime in ("everken", *peers):
        run(runtime)
    best = min((one for one in peers if cosines[one] >= LEAST_COSINE), key=runs.get)
    for runtime in ("everken", best) * 2:
        run(runtime)
    seconds = {runtime: np.median(times, axis=0) for runtime, times in runs.items()}
    sides = {
        runtime: {
            "a second": len(examples) / after,
            "seconds with start-up": whole,
            "one minus cosine": 1 - cosines[runtime],
        }
        for runtime, (after, whole) in seconds.items()
    }
    ratios = (seconds[best] / seconds["everken"]).tolist()
    return {"examples": len(examples), "sides": sides, "fastest peer": best, "ratios": ratios}


def photo_peers(options):
    return {
        encoder: race(options, encoder, photo_paths(options, count), PHOTO_PEERS)
        for encoder, count in PHOTOS.items()
    }


def text_peers(options):
    """A long text is 14 queries, or about 200 tokens."""
    short = queries(options)
    long = [" ".join(some) for some in short[:2100].reshape(-1, 14)]
    return {
        name: race(options, "text", texts, TEXT_PEERS)
        for name, texts in (("short", short[:2048]), ("long", long))
    }


def without_vnni(options):
    """Every side sees a processor with AVX2 alone. OpenVINO then computes in float32."""
    env = {"LD_PRELOAD": compiled(options, "without_vnni", "-shared", "-fPIC")}
    return {
        encoder: race(options, encoder, photo_paths(options, count // 4), PHOTO_PEERS[:4], env)
        for encoder, count in PHOTOS.items()
    }


def cold_start(options):
    """One photo to a model of 81 classes, beside a plain script. Medians of three, in turns."""
    photo, figures = min((options.data / "grocery/validation/Banana").iterdir()), {}
    script = (sys.executable, ROOT / "benchmarks/peers/plain_transformers.py")
    for encoder in PHOTOS:
        path, means = (options.cache / f"cold-{encoder}.{kind}" for kind in ("ken", "npz"))
        if not path.exists():
            everken.Classifier(path, encoder=encoder).learn(grocery_photos(options, 162))
        # The script's time does not depend on the values of its means.
        np.savez(means, names=np.arange(81), means=np.zeros((81, identify(encoder).dim)))
        theirs = (*script, encoder, means, photo, PRESETS[encoder].revision)
        turns = [(timed(*theirs)[0], command("predict", path, photo)) for _ in range(3)]
        plain, ours = np.median(turns, axis=0)
        figures[encoder] = {"script": plain, "everken": ours, "ratio": plain / ours}
    return figures


def first_use(options):
    """Teaching one photo with the model downloaded, and everken's own cache empty."""
    photos, figures = grocery_photos(options, 1), {}
    for encoder in PHOTOS:
        with tempfile.TemporaryDirectory() as cache:
            seconds = command("learn", f"{cache}/m.ken", photos, "--encoder", encoder, cache=cache)
            sizes = [file.stat().st_size for file in Path(cache).glob("graphs/*/*")]
        figures[encoder] = {"seconds": seconds, "cache_megabytes": sum(sizes) / 1e6}
    return figures


def profile(options):
    """One core's time by operator, and its 8-bit multiply-adds as a share of the processor's."""
    peak = float(subprocess.check_output(compiled(options, "integer_peak")))
    figures = {"peak multiply-adds a second": peak}
    for name in (*PHOTOS, "text"):
        encoder, settings = open_encoder(identify(name), "cpu"), onnxruntime.SessionOptions()
        prepared = [np.arange(1000, 1014)] * 32 if name == "text" else None
        feed = encoder.inputs(prepared) if prepared else encoder.sample_inputs(1)
        prepared = prepared or list(feed["pixels"])
        encoder.encode(prepared)
        seconds = median_seconds(lambda e=encoder, p=prepared: e.encode(p), 9)
        settings.intra_op_num_threads, settings.enable_profiling = 1, True
        settings.profile_file_prefix = str(options.cache / "profile")
        session = onnxruntime.InferenceSession(encoder.graph(), settings)
        for _ in range(runs := 5):
            session.run(None, feed)
        spent, products = Counter(), 0
        for event in json.loads(Path(session.end_profiling()).read_text()):
            if event["cat"] == "Node":
                spent[operator := event["args"]["op_name"]] += event["dur"]
                if operator in ("QGemm", "MatMulInteger"):
                    shapes = (event["args"][f"{end}put_type_shape"][0] for end in ("in", "out"))
                    (given,), (found,) = (shape.values() for shape in shapes)
                    products += given[-1] * prod(found) / runs
        figures[name] = {
            "milliseconds": 1000 * seconds,
            "share of peak": products / seconds / peak,
            "shares of time": {key: one / spent.total() for key, one in spent.most_common(12)},
        }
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
    races = (prepare_peers, photo_peers, text_peers, without_vnni, cold_start)
    run_parts(__doc__, "speed", *races, first_use, profile, feeding, large_photos)
