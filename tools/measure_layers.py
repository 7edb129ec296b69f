"""Measure what each linear layer of the short-named encoders reads, for rounding to 8 bits.

It uses only the demo's photos and the sentences below. Raise GRAPH_VERSION after running it.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
from PIL import Image
from safetensors.numpy import save

import everken.cli
from everken.encoders import identify, open_encoder
from everken.encoders.graph.checkpoint import VOCABULARY
from everken.encoders.graph.layers import STATISTICS
from everken.encoders.graph.photos import names_graph
from everken.encoders.graph.rounding import ACTIVATED, LARGEST, NORMED, rotated
from everken.encoders.presets import PRESETS

HEADROOM = 1.1
"""How far a fixed range goes beyond that of all but one token in a thousand."""
NAMES = """apple, oat milk, sour cream, red fox, tulip, scratch, rolled steel, bicycle, cardboard,
a cracked phone screen, oak tree, healthy leaf, golden retriever, invoice, living room, rust,
a man in a yellow helmet, fire engine, x-ray, cloud, spaghetti, good, left shoe, class 7"""
SENTENCES = """Where is my order?
I was charged twice this month, and I would like my money back.
Set an alarm for 6:30 tomorrow morning
How do I change the address on my account?
the app crashes when i open settings
Terrible service. Never again!
Thanks, that fixed it.
Is it going to rain in Lisbon at the weekend?
Play something quiet by the Beatles
The council voted on Tuesday to close the old bridge for repairs.
Shares fell 3% after the company cut its forecast.
Patients were given either the drug or a placebo for twelve weeks.
TypeError: cannot read property 'length' of undefined
Whisk the eggs with the sugar, then fold in the flour.
She scored in the last minute to take her team to the final.
refund
password reset
Can you book a table for four at eight?
These boots are warm and well made, but they run small.
The tenant shall give two months' notice in writing.
Why has nobody answered my last three messages?
What does the premium plan cost, and can I cancel at any time?
Dear team, please find attached the report for March. Kind regards
My parcel says delivered but it isn't here"""
OTHER_LANGUAGES = """Wo bleibt meine Bestellung?
Bitte weck mich morgen um sieben Uhr.
Je voudrais annuler mon abonnement.
¿Qué tiempo hará mañana en Madrid?
Il prodotto è arrivato rotto.
Почему приложение не открывается?
我的订单什么时候能到？
请帮我订一张去上海的票。
パスワードを忘れました。
أريد استرداد أموالي
هل ستمطر غدا؟
मेरा खाता बंद क्यों है?"""


def photos():
    """Every other photo, of which a third are made grey and a third coarse."""
    paths = sorted(Path(everken.cli.__file__).with_name("groceries").rglob("*.jpg"))[::2]
    for number, photo in enumerate(map(Image.open, paths)):
        yield (photo, photo.convert("L"), photo.resize((40, 40)))[number % 3]


def texts(name):
    short = (SENTENCES + f"\n{OTHER_LANGUAGES}" * (name == "multilingual")).splitlines()
    return short + [" ".join(short[first::4]) for first in range(4)]


def measured(layers, model, feeds):
    """A scale evens out each feature's spread against that of the weights that read it."""
    tensors, statistics = [tensor for tensor, _ in layers.roundable.values()], {}
    model.graph.output.extend(onnx.ValueInfoProto(name=tensor) for tensor in tensors)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = map(np.concatenate, zip(*(session.run(tensors, feed) for feed in feeds), strict=True))
    for (readers, (_, group)), x in zip(layers.roundable.items(), inputs, strict=True):
        statistics[f"{readers[0]}.mean"] = mean = x.mean(axis=0)
        if group == ACTIVATED:
            continue
        x = x - mean
        weight = np.concatenate([layers[f"{reader}.weight"] for reader in readers])
        shapes = x if group == NORMED else x / np.linalg.norm(x, axis=1, keepdims=True)
        spread, size = (np.linalg.norm(one, axis=0) for one in (shapes, weight))
        # The floors keep a feature that is silent here from swamping the others elsewhere.
        spread, size = spread.clip(0.3 * np.median(spread)), size.clip(0.1 * np.median(size))
        scale = np.sqrt(spread / size)
        peaks = np.abs(rotated(x / scale, group)).max(axis=1)
        statistics[f"{readers[0]}.scale"] = scale * HEADROOM * np.quantile(peaks, 0.999) / LARGEST
    return statistics


def measure(name):
    encoder = open_encoder(replace(identify(name), fast=False), "cpu")
    spec, folder = encoder.spec, encoder.checked_folder()
    layers, examples = encoder.layers(folder), texts(name) if spec.reads == "text" else photos()
    with patch.object(encoder, "layers", return_value=layers):
        model = encoder.write(folder)
    feeds = (encoder.inputs([encoder.prepare(one, name)]) for one in examples)
    statistics = measured(layers, model, feeds)
    if spec.reads == "photos" and spec.text:
        layers, tokenize = encoder.layers(folder, "text_config"), encoder.tokenizer(spec.text)
        words = enumerate(one.strip() for one in NAMES.split(","))
        phrases = (tokenize(spec.text.templates[n % 2].format(one), name) for n, one in words)
        feeds = ({"vectors": layers.weights.rows(VOCABULARY, list(ids))[None]} for ids in phrases)
        statistics |= measured(layers, names_graph(layers, spec.text.max_tokens, spec.dim), feeds)
    halves = {key: values.astype(np.float16) for key, values in statistics.items()}
    (STATISTICS / f"{name}.safetensors").write_bytes(save(halves))


if __name__ == "__main__":
    for short_name in sys.argv[1:] or PRESETS:
        measure(short_name)
