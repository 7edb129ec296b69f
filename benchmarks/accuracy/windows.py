"""Long inputs: queries inside made-up e-mails, and groceries inside wide or tall pictures.

The settings were chosen on the two `validation` wordings, training queries and validation photos.
Each figure `without windows` is for the same inputs, given to the model as plain embeddings.
"""

import io
import json
import tempfile
import time
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.accuracy.emails import email
from benchmarks.accuracy.languages import texts
from benchmarks.common import MINI, run_parts
from benchmarks.labelled import contents, labelled, name_embeddings, opened
from everken import Classifier, Text, prepare
from everken.embed.job import Job
from everken.export import export_onnx
from everken.maths.arrays import ranks_in_class
from everken.sources import read_source
from everken.sources.images import decode, to_pixels
from everken.sources.items import Media
from everken.store.cache import EmbeddingCache

SEEDS, SIDE = range(3), 224
WIDE_SHOTS, EXPORTED_STEP = 2, 10


class Remembering:
    """An encoder that embeds a sentence or a name only once, since made-up e-mails repeat them."""

    def __init__(self, options, name):
        self.encoder, self.known = opened(name), {}
        self.describe = lambda labels: name_embeddings(options, name, labels)

    def __getattr__(self, name):
        return getattr(self.encoder, name)

    def encode(self, prepared):
        if self.spec.reads != "text":
            return self.encoder.encode(prepared)
        if new := {key: one for one in prepared if (key := one.tobytes()) not in self.known}:
            self.known |= zip(new, self.encoder.encode(list(new.values())), strict=True)
        return np.array([self.known[one.tobytes()] for one in prepared])


def teacher(options, name):
    """A function from inputs and labels to a model. All its models share their embeddings."""
    encoder = Remembering(options, name)

    def taught(inputs, labels, **settings):
        model = Classifier(encoder=name, **settings)
        model._embedder.choice.open = lambda spec: encoder
        model._embedder.cache = EmbeddingCache(options.cache / "windows")
        model.learn(inputs, list(labels))
        return model

    return taught


def picked(inputs, which):
    return inputs[which] if isinstance(inputs, np.ndarray) else [inputs[n] for n in which]


def drawn(labels, shots, seed):
    order = np.random.default_rng(seed).permutation(len(labels))
    return order[ranks_in_class(labels[order]) < shots]


def accuracy(model, asked, truth):
    return {
        name: 100 * np.mean([one.label for one in model.predict(inputs)] == truth)
        for name, inputs in asked.items()
    }


def strangers(taught, inputs, labels, asked, truth):
    """Each quarter of the classes is left untaught in turn, at the default reject rate."""
    unknown = {name: [] for name in asked}
    untaught = [np.unique(labels)[quarter::4] for quarter in range(4)]
    for classes in untaught:
        kept = np.flatnonzero(~np.isin(labels, classes))
        model = taught(picked(inputs, kept), labels[kept])
        for name, queries in asked.items():
            unknown[name] += [bool(one.unknown) for one in model.predict(queries)]
    strange = np.concatenate([np.isin(truth, classes) for classes in untaught])
    return {
        name: {
            "caught": 100 * np.mean(said, where=strange),
            "lost": 100 * np.mean(said, where=~strange),
        }
        for name, said in unknown.items()
    }


def mean(draws):
    return {name: np.mean([one[name] for one in draws]) for name in draws[0]}


def in_emails(options, train, test, shots):
    taught, rng = teacher(options, "text"), np.random.default_rng(0)
    labels, truth = (np.array([label for _, label in part]) for part in (train, test))
    plain, mails = (
        [Text(form(text)) for text, _ in test]
        for form in (str, lambda text: email(text, "test", rng))
    )
    lessons = []
    for seed in SEEDS:
        some = drawn(labels, shots, seed)
        queries = [train[n][0] for n in some]
        wrapped = [Text(email(query, "test", rng)) for query in queries]
        lessons.append((list(map(Text, queries)), wrapped, labels[some]))
    embed = taught(*lessons[0][::2]).embed
    asked = {"plain": plain, "e-mails": mails, "e-mails without windows": embed(mails)}
    figures = {
        "taught plain": mean([accuracy(taught(q, y), asked, truth) for q, _, y in lessons]),
        "taught e-mails": mean([accuracy(taught(m, y), asked, truth) for _, m, y in lessons]),
        "taught e-mails without windows": mean(
            [accuracy(taught(embed(m), y), asked, truth) for _, m, y in lessons]
        ),
        "taught e-mails, no names": accuracy(taught(*lessons[0][1:], names=False), asked, truth),
        "taught plain, no names": accuracy(taught(*lessons[0][::2], names=False), asked, truth),
        "strangers, taught plain": strangers(taught, *lessons[0][::2], asked, truth),
        "strangers, taught e-mails": strangers(taught, *lessons[0][1:], asked, truth),
    }
    tokenize = opened("text").tokenizer()
    tokens = [sum(len(tokenize.pieces(line)) for line in one.text.split("\n")) for one in mails]
    return figures | {"tokens": {"median": np.median(tokens), "most": max(tokens)}}


def banking77(options):
    train, test = (contents(options.data, "text", f"banking77-{p}") for p in ("train", "test"))
    return in_emails(options, train, test, shots=10)


def xsid(options):
    parts = ([(t.text, t.label) for t in texts(options, "en", part)] for part in ("train", "test"))
    return in_emails(options, *parts, shots=5)


@cache
def scenery(data):
    return [item.load() for item in islice(read_source(data / MINI), 0, None, 20)]


def square(photo):
    return to_pixels(decode(photo, "a photo"), SIDE)


def in_picture(photo, options, rng):
    """Its central square, at any place along three miniImageNet photos in a row or a column."""
    axis, start = rng.integers(2), rng.integers(2 * SIDE + 1)
    behind = picked(scenery(options.data), rng.choice(len(scenery(options.data)), 3))
    pixels = np.concatenate(list(map(square, behind)), axis)
    pixels.swapaxes(0, axis)[start : start + SIDE] = square(photo).swapaxes(0, axis)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def as_file(data):
    return Media("a photo", None, lambda: data)


def grocery(options):
    """Every test photo, and two seeded ones of each product to teach inside pictures."""
    taught, rng, sets = teacher(options, "siglip2"), np.random.default_rng(0), []
    test, train = (contents(options.data, "siglip2", f"grocery-{p}") for p in ("test", "train"))
    train = picked(train, drawn(np.array([label for _, label in train]), WIDE_SHOTS, 0))
    for pairs in (test, train):
        pictures = [in_picture(photo, options, rng) for photo, _ in pairs]
        files = (list(map(as_file, some)) for some in ([photo for photo, _ in pairs], pictures))
        sets.append((*files, np.array([label for _, label in pairs])))
    (plain, pictures, truth), (few, wide, labels) = sets
    every = labelled(options, "siglip2", "grocery-train")
    embed = (model := taught(*every)).embed
    asked = {"plain": plain, "pictures": pictures, "pictures without windows": embed(pictures)}
    return {
        "taught 15 plain": accuracy(model, asked, truth),
        "taught 2 plain": accuracy(taught(few, labels), asked, truth),
        "taught 2 pictures": accuracy(taught(wide, labels), asked, truth),
        "taught 2 pictures without windows": accuracy(taught(embed(wide), labels), asked, truth),
        "strangers, taught 15 plain": strangers(taught, *every, asked, truth),
    }


def cost(options):
    """Processor time to embed 200 texts, with no cache and the encoder loaded."""
    pairs, rng = contents(options.data, "text", "banking77-test"), np.random.default_rng(0)
    queries = [pairs[n][0] for n in rng.choice(len(pairs), 200, replace=False)]
    embedder, figures = Classifier(encoder="text")._embedder, {}

    def seconds(given, cuts):
        start, job = time.process_time(), Job(caches="nothing", cuts=cuts)
        list(embedder.embed(embedder.spec(), map(Text, given), job))
        return time.process_time() - start

    mails = [email(query, "test", rng) for query in queries]
    seconds(mails[:2], cuts=True)
    for name, given in {"queries": queries, "e-mails": mails}.items():
        figures[f"{name}, ms each"] = {
            "with windows": 1000 * seconds(given, cuts=True) / len(given),
            "without": 1000 * seconds(given, cuts=False) / len(given),
        }
    return figures


def through_graph(model, inputs, truth):
    """One input at a time, on one core. Without windows, `prepare` is not told of them."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, path := Path(folder) / "model.onnx")
        session = onnxruntime.InferenceSession(path, options)
    about, predicted = session.get_modelmeta().custom_metadata_map, model.predict(inputs)
    labels, expected = np.array(json.loads(about["labels"])), [one.label for one in predicted]
    figures = {"count": len(inputs), "predict": 100 * np.mean(np.array(expected) == truth)}
    for name, told in {"graph": about, "without windows": about | {"windows": "false"}}.items():
        start = time.process_time()
        found = labels[[session.run(None, prepare(one, told))[0].argmax() for one in inputs]]
        figures[name] = {
            "ms each": 1000 * (time.process_time() - start) / len(inputs),
            "accuracy": 100 * np.mean(found == truth),
            "as predict": 100 * np.mean(found == expected),
        }
    return figures


def exported(options):
    """Exported graphs beside `predict`, on every tenth test item, with one draw of examples."""
    rng, figures = np.random.default_rng(0), {}
    for encoder, name, shots, plain, long in (
        ("text", "banking77", 10, Text, lambda text: Text(email(text, "test", rng))),
        ("siglip2", "grocery", WIDE_SHOTS, as_file, lambda x: as_file(in_picture(x, options, rng))),
    ):
        train, test = (contents(options.data, encoder, f"{name}-{p}") for p in ("train", "test"))
        train = picked(train, drawn(np.array([label for _, label in train]), shots, 0))
        model, (asked, truth) = (
            Classifier(encoder=encoder),
            zip(*test[::EXPORTED_STEP], strict=True),
        )
        model.learn([plain(one) for one, _ in train], [label for _, label in train])
        figures[name] = through_graph(model, list(map(long, asked)), np.array(truth))
    return figures


if __name__ == "__main__":
    run_parts(__doc__, "windows", banking77, xsid, grocery, cost, exported)
