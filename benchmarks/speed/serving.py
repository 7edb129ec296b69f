"""Bounded load on `everken serve`, which this script starts on loopback and stops."""

import json
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import first_of_each_class, median_seconds, run_parts
from benchmarks.labelled import labelled
from everken import Classifier
from everken.classifier import parts_of
from everken.store.cache import EmbeddingCache


@contextmanager
def server(model, *options):
    command = [sys.executable, "-m", "everken", "serve", model, "--port=0", *options]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    try:
        announcement = next(line for line in process.stderr if "serving" in line)
        port = int(re.search(r"127\.0\.0\.1:(\d+)", announcement)[1])
        Client(port).send("GET", "/healthz")
        yield port, process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


class Client:
    """On the standard library, whose client takes least from the server's cores."""

    def __init__(self, port):
        self.connection = HTTPConnection("127.0.0.1", port, timeout=120)

    def send(self, method, path, body=None, kind="application/json"):
        body = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request(method, path, body, {"Content-Type": kind})
        response = self.connection.getresponse()
        answer = json.loads(response.read())
        if response.status != 200:
            raise RuntimeError(f"{response.status}: {answer}")
        return answer

    def predict_photo(self, jpeg):
        head = b'--edge\r\nContent-Disposition: form-data; name="files"; filename="a.jpg"\r\n\r\n'
        body = head + jpeg + b"\r\n--edge--\r\n"
        return self.send("POST", "/v1/predict", body, "multipart/form-data; boundary=edge")


def throughput(options):
    """One photo a request from 8 clients on the same cores, in turns with `embed` of them all."""
    jpegs = [item.load() for item in first_of_each_class(options.data / "grocery/test", 3)]
    sizes = {"siglip2": 64, "dinov2": 192}
    return {name: _rates(options, name, jpegs[:size]) for name, size in sizes.items()}


def _rates(options, encoder, jpegs):
    with tempfile.TemporaryDirectory() as folder:
        model = Classifier(Path(folder) / "m.ken", encoder=encoder, names=False)
        model.learn(*labelled(options, encoder, "grocery-train"))
        embedder = parts_of(model)[1]
        embedder.cache = EmbeddingCache(Path(folder), limit=0)  # or later turns would not encode
        model.embed(jpegs[:4])
        with server(model.path) as (port, _), ThreadPoolExecutor(8) as pool:
            clients = [Client(port) for _ in range(8)]

            def serve(photos):
                shares = (photos[number::8] for number in range(8))
                return list(
                    pool.map(lambda c, some: [*map(c.predict_photo, some)], clients, shares)
                )

            serve(jpegs[:8])
            turns = []
            for _ in range(3):
                turns.append([median_seconds(partial(f, jpegs), 1) for f in (serve, model.embed)])
                clients = [Client(port) for _ in range(8)]  # idle connections have been closed
    served, alone = np.median(turns, axis=0)
    return {
        "photos_a_second": {"encoder": len(jpegs) / alone, "8 clients": len(jpegs) / served},
        "share_of_encoder": alone / served,
        "turns_seconds": turns,
    }


def mixed(options):
    """16 clients, 10,000 requests: 30% learn, 50% predict, 20% forget, on vectors of 64.

    Each client forgets only what it taught, so every serial order gives one model.
    """
    centres = np.random.default_rng(0).normal(size=(20, 64))
    base, names = np.repeat(centres, 2, 0), [f"c{n // 2}" for n in range(40)]
    base += np.random.default_rng(1).normal(size=base.shape)

    def work(number, port, process):
        client, rng, held, done = Client(port), np.random.default_rng([2, number]), [], []
        for step in range(625):
            kind, draw = int(rng.integers(20)), rng.random()
            body = {"embeddings": [(centres[kind] + rng.normal(size=64)).tolist()]}
            if draw < 0.2 and held:
                example = held.pop(rng.integers(len(held)))
                client.send("DELETE", f"/v1/examples/{example}")
                done.append(("forget", example))
            elif draw < 0.5:
                held += client.send("POST", "/v1/learn", body | {"label": f"c{kind}"})["ids"]
                done.append(("learn", body["embeddings"], f"c{kind}"))
            else:
                client.send("POST", "/v1/predict", body)
            if number == 0 and step % 125 == 124:
                memory.append(process.memory_info().rss / 1e6)
        return done

    memory, serial = [], Classifier()
    with tempfile.TemporaryDirectory() as folder:
        served = Classifier(Path(folder) / "m.ken")
        for model in (served, serial):
            model.learn(base, names)
        with server(served.path) as running, ThreadPoolExecutor(16) as pool:
            start = time.perf_counter()
            histories = list(pool.map(lambda number: work(number, *running), range(16)))
            seconds = time.perf_counter() - start
        for verb, *arguments in (change for history in histories for change in history):
            serial.learn(*arguments) if verb == "learn" else serial.forget(examples=arguments)
        answers = [
            [[p.familiarity, *(c.probability for c in p.top)] for p in model.predict(base + 0.5)]
            for model in (served, serial)
        ]
        kept = [{(e.id, e.label) for e in model.examples()} for model in (served, serial)]
    return {
        "requests": 16 * 625,
        "seconds": seconds,
        "examples": len(kept[0]),
        "same_examples": kept[0] == kept[1],
        "largest_difference": np.abs(np.subtract(*answers)).max(),
        "megabytes_by_fifths": memory,
    }


def kills(options):
    """Four clients teach until the server is killed at a random moment, twenty times."""
    acknowledged, rng, in_mid_write = set(), np.random.default_rng(0), 0

    def teach(port, seed):
        client, draws = Client(port), np.random.default_rng(seed)
        with suppress(OSError, HTTPException, json.JSONDecodeError):
            for step in range(1000):
                body = {"embeddings": draws.normal(size=(2, 384)).tolist(), "label": f"c{step % 9}"}
                acknowledged.update(client.send("POST", "/v1/learn", body)["ids"])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "m.ken"
        for turn in range(20):
            with ThreadPoolExecutor(4) as pool, server(path) as (port, _):
                clients = [pool.submit(teach, port, [turn, number]) for number in range(4)]
                time.sleep(rng.uniform(0.2, 0.6))
            for client in clients:
                client.result()
            in_mid_write += path.with_name("m.ken-journal").exists()
        model = Classifier(path)
        stored = {example.id for example in model.examples()}
        return {
            "kills": 20,
            "kills_in_mid_write": in_mid_write,
            "acknowledged": len(acknowledged),
            "lost": len(acknowledged - stored),
            "counts_match_examples": sum(model.classes.values()) == len(stored),
        }


def oversized(options):
    """How far each refusal raises a fresh server's peak memory, as a share of the body (Linux)."""
    bodies = {
        "four million rows": b'{"embeddings": [' + b"[0]," * 4_000_000 + b"[0]]}",
        "one row of eight million": b'{"embeddings": [[' + b"0," * 8_000_000 + b"0]]}",
        "four million texts": b'{"texts": [' + b'"a",' * 4_000_000 + b'"a"]}',
        "80 MB with no declared length": b" " * 80_000_000,
    }

    def peak_bytes(process):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])

    shares = {}
    for name, body in bodies.items():
        with tempfile.TemporaryDirectory() as folder, server(f"{folder}/m.ken") as (port, process):
            before = peak_bytes(process)
            try:
                Client(port).send("POST", "/v1/learn", iter([body]))
            except RuntimeError as refusal:
                assert str(refusal).startswith("413")
                shares[name] = (peak_bytes(process) - before) / len(body)
    return shares


def stopping(options):
    """Seconds from a signal to the exit, with 64 stalled uploads and a lesson that cannot write."""
    lesson = {"embeddings": [[0.0, 1.0]], "label": "up"}
    seconds = {}
    for stop in (signal.SIGTERM, signal.SIGINT):
        with tempfile.TemporaryDirectory() as folder, server(f"{folder}/m.ken") as (port, process):
            Client(port).send("POST", "/v1/learn", lesson)
            writer = sqlite3.connect(f"{folder}/m.ken", isolation_level=None)
            writer.execute("BEGIN IMMEDIATE")
            body, waiting = json.dumps(lesson), [Client(port).connection for _ in range(65)]
            headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
            for number, connection in enumerate(waiting):
                connection.request("POST", "/v1/learn", body[:5] if number else body, headers)
            Client(port).send("GET", "/v1/classes")
            start = time.perf_counter()
            process.send_signal(stop)
            process.wait()
            seconds[stop.name] = time.perf_counter() - start
            writer.close()
    return seconds


if __name__ == "__main__":
    run_parts(__doc__, "serve", throughput, mixed, kills, oversized, stopping)
