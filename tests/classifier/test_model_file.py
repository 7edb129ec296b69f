import json
import os
import signal
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from everken import Classifier, EverkenError
from everken.embed.distributed import shared_encoding
from everken.store import database

FIXTURES = Path(__file__).parent.parent / "fixtures"
COMMAND = [sys.executable, "-m", "everken"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def model(tmp_path, clusters):
    model = Classifier(tmp_path / "m.ken")
    model.learn(*clusters(3, 5))
    return model


def lesson_file(path, label, rows=3000):
    z = np.random.default_rng(len(label)).normal(size=(rows, 16))
    np.savez(path, embeddings=z, labels=[label] * rows)
    return path


def test_format_1_opens_whole():
    stored, taught = Classifier(FIXTURES / "model-v1.ken"), Classifier()
    taught.learn(FIXTURES / "embeddings-v1.npz")
    assert stored.classes == taught.classes == {"007": 6, "crème": 6, "fruit/pear": 6}
    assert stored.examples() == taught.examples()
    result = stored.evaluate(FIXTURES / "embeddings-v1.npz")
    assert result.accuracy == 1
    assert result == taught.evaluate(FIXTURES / "embeddings-v1.npz")


def test_encoder_folder_1_keeps_its_fingerprint_and_embeddings():
    expected = json.loads((FIXTURES / "encoder-v1" / "expected.json").read_text())
    pixels = (np.arange(784) % 251).astype(np.uint8).reshape(28, 28, 1)
    model = Classifier(encoder=FIXTURES / "encoder-v1")
    model.learn(pixels, "x")
    assert model.info()["encoder"]["fingerprint"] == expected["fingerprint"]
    np.testing.assert_allclose(model.embed(pixels)[0], expected["embedding"], atol=1e-4)


def test_other_files_are_refused_and_left_alone(model, tmp_path):
    (tmp_path / "notes.ken").write_text("a shopping list, of some length")
    (tmp_path / "cut.ken").write_bytes(model.path.read_bytes()[:9000])
    for name, statement in [
        ("other.ken", "CREATE TABLE t (x)"),
        ("m.ken", "PRAGMA user_version=9"),
    ]:
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute(statement)
    causes = {"notes": "not an everken", "other": "not an everken", "cut": "damaged", "m": "newer"}
    for name, cause in causes.items():
        before = (path := tmp_path / f"{name}.ken").read_bytes()
        with pytest.raises(EverkenError, match=f"{name}.ken: .*{cause}"):
            Classifier(path).learn(np.ones(16), "x")
        assert path.read_bytes() == before


def test_saving_never_replaces_a_file_that_is_no_model(model, tmp_path):
    (photo := tmp_path / "photo.jpg").write_bytes(b"precious bytes, and plenty of them")
    with pytest.raises(EverkenError, match="not an everken model"):
        model.save(photo)
    assert photo.read_bytes().startswith(b"precious")


@posix
def test_a_kill_in_mid_write_leaves_the_model_as_it_was(model, tmp_path):
    before = model.path.read_bytes()
    script = """if True:
        import os, sys, everken
        from everken.model.ledger import Ledger
        def die(self):
            self.tables.records.connection.execute("PRAGMA cache_size = 1")  # spill into the file
            self.tables.set_setting("spill", "x" * 10**6)
            os.kill(os.getpid(), 9)
        Ledger.close = die
        everken.Classifier(sys.argv[1]).learn(sys.argv[2])"""
    lesson = lesson_file(tmp_path / "e.npz", "new")
    done = subprocess.run([sys.executable, "-c", script, model.path, lesson])
    assert done.returncode == -signal.SIGKILL
    assert model.path.read_bytes() != before
    assert "new" not in model.classes
    assert model.path.read_bytes() == before


@posix
def test_a_full_disk_leaves_the_model_as_it_was(model, tmp_path):
    import resource

    before = model.path.read_bytes()
    done = subprocess.run(
        [*COMMAND, "learn", model.path, lesson_file(tmp_path / "e.npz", "new")],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 9000,) * 2),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # the limit would cut a .pyc short
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "full" in done.stderr
    assert "new" not in model.classes
    assert model.path.read_bytes() == before


def test_lessons_at_once_all_land_while_a_reader_sees_whole_ones(tmp_path):
    path, labels = tmp_path / "m.ken", ["a", "bb", "ccc"]
    files = [lesson_file(tmp_path / f"{label}.npz", label) for label in labels]
    writers = [subprocess.Popen([*COMMAND, "learn", path, file]) for file in files]
    reader = Classifier(path)
    while any(writer.poll() is None for writer in writers):
        assert set(reader.classes.values()) <= {3000}
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert reader.classes == dict.fromkeys(labels, 3000)


def test_one_example_costs_no_more_steps_in_a_model_ten_times_the_size(
    tmp_path, clusters, monkeypatch
):
    steps, connect = [], database.Connection

    def counting(address):
        connection = connect(address)
        connection.set_progress_handler(lambda: steps.append(1), 10)
        return connection

    monkeypatch.setattr(database, "Connection", counting)
    costs = []
    for shots in (300, 3000):
        Classifier(path := tmp_path / f"{shots}.ken").learn(*clusters(4, shots))
        steps.clear()
        Classifier(path).learn(np.ones(16), "c0")
        Classifier(path).set_head("gemcl")  # the default head's regression reads the examples
        Classifier(path).predict(np.ones(16))
        costs.append(len(steps))
    assert 0 < costs[1] <= 1.02 * costs[0]


def test_a_lesson_of_many_batches_equals_its_parts(monkeypatch):
    monkeypatch.setattr("everken.store.records.CHUNK_ROWS", 8)
    monkeypatch.setattr("everken.model.teach.CHUNK_ROWS", 8)
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(120, 40))[rng.integers(120, size=200)], rng.integers(3, size=200)
    whole, parts = Classifier(), Classifier()
    with warnings.catch_warnings(action="ignore"):
        lesson = whole.learn(z, labels)
        each = [parts.learn(row, label) for row, label in zip(z, labels, strict=True)]
    assert lesson.added == whole.classes == parts.classes and whole.check().repaired is None
    assert lesson.new_classes == [label for one in each for label in one.new_classes]
    assert lesson.already_known == sum(one.already_known for one in each) > 0
    assert len(lesson.conflicts) == sum(len(one.conflicts) for one in each) > 0
    assert [one.id for one in whole.examples()] == [one.id for one in parts.examples()]


def test_two_ranks_teach_what_one_does(tiny_encoder, photos, tmp_path):
    alone = Classifier(encoder=tiny_encoder)
    alone.learn(photos)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    ranks = ["--local-addr=127.0.0.1", "--nproc-per-node=2", "-m", "everken"]
    lesson = ["learn", tmp_path / "m.ken", photos, "--encoder", tiny_encoder]
    done = subprocess.run([*torchrun, *ranks, *lesson], capture_output=True, text=True, timeout=300)
    assert done.stdout.count("Added 18 examples") == 1, done.stderr
    shared = Classifier(tmp_path / "m.ken")
    assert json.dumps(shared.evaluate(photos).to_dict()) == json.dumps(
        alone.evaluate(photos).to_dict()
    )
    assert not (tmp_path / "m.ken.pending").exists()


def test_each_rank_encodes_only_its_share(toys, photos, tmp_path, monkeypatch):
    from torch import distributed

    for name in ("init_process_group", "barrier", "destroy_process_group"):
        monkeypatch.setattr(distributed, name, lambda *args, **options: None)
    for name, value in {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    for rank, encoded_so_far in ((1, 9), (0, 18)):
        monkeypatch.setenv("RANK", str(rank))
        model = Classifier(tmp_path / "m.ken", encoder="colours")
        parts = partial(model._embedder.read, "learn", photos)
        with shared_encoding(model._embedder, model.path, parts, skip_bad=False) as teaches:
            assert (teaches, model._embedder.cache.usage()[0]) == (rank == 0, encoded_so_far)
            assert not teaches or model.learn(photos).encoded == 0
