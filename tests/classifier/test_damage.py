"""Damaged files, kills, signals and locks."""

import os
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from everken import Classifier, EverkenError, EverkenWarning
from everken.errors import StorageError
from everken.store.connection import uri_of
from everken.store.database import Database

HERE = Path(__file__).parent
VERSION_1 = HERE.parent / "fixtures" / "release-0.1" / "pooled.ken"
EVERY_PART = HERE.parent / "fixtures" / "model-v3.ken"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and file modes")


@pytest.fixture
def harms(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    return import_module("harms")


@pytest.fixture
def model(harms, tmp_path):
    return harms.worked_model(tmp_path / "m.ken")


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def answers(model, dim=48):
    return [p.probability for p in model.predict(np.random.default_rng(0).normal(size=(4, dim)))]


def test_damage_is_refused_or_changes_no_answer(harms, model):
    outcomes = harms.damage_outcomes(model.path, np.eye(48)[:3], 150)
    assert not [outcome for outcome in outcomes if "WRONG" in outcome]
    assert all(outcomes[f"{kind}, refused"] for kind in ("flipped", "truncated", "zeroed"))


def test_a_cut_or_zeroed_version_1_file_is_refused_too(harms, tmp_path):
    path = shutil.copyfile(VERSION_1, tmp_path / "m.ken")
    outcomes = harms.damage_outcomes(path, np.eye(8)[:3], 100, slice(1))
    assert not {"truncated, WRONG", "zeroed, WRONG"} & set(outcomes)


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM examples WHERE id = 30",
        "UPDATE examples SET class = 2 WHERE id = 50",
        "DELETE FROM classes WHERE label = '5'",
        "DELETE FROM scatter",
        "DELETE FROM settings WHERE name = 'head'",
    ],
)
def test_a_missing_row_is_noticed_even_after_a_later_change(model, harm):
    execute(model.path, harm)
    with pytest.raises(EverkenError, match="damaged"):
        model.learn(np.ones(48), "new")
        model.predict(np.ones(48))


def test_repair_rebuilds_statistics_and_keeps_the_history(model, run):
    right, history = answers(model), model.history()
    assert run("check", model.path).out.endswith("is sound: 96 examples of 8 classes.\n")
    execute(model.path, "UPDATE moments SET mean = zeroblob(length(mean))")
    refused = run("check", model.path)
    assert (refused.code, refused.err.count("\n")) == (1, 1) and "--repair" in refused.err
    assert "is repaired" in run("check", model.path, "--repair").out
    assert answers(model) == pytest.approx(right) and model.history() == history
    assert [path.name for path in model.path.parent.iterdir()] == ["m.ken"]


def test_repair_says_what_is_lost_and_keeps_the_damaged_file(model):
    execute(model.path, "UPDATE contents SET embedding = zeroblob(192) WHERE id IN (1, 20)")
    damaged = model.path.read_bytes()
    assert model.check(repair=True).lost == ["2 examples", "the history of changes"]
    assert model.check().examples == 94
    # Only the counters in its header differ.
    assert model.path.with_name("m.ken.damaged").read_bytes()[100:] == damaged[100:]
    model.rename("zero", "nought")
    model.undo()
    with pytest.warns(EverkenWarning, match="also erased m.ken.damaged"):
        model.forget(label="zero")
    assert not model.path.with_name("m.ken.damaged").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_any_damage_is_repaired_or_refused_in_one_line(harms, model, version):
    sound, rng = (VERSION_1 if version == 1 else model.path).read_bytes(), np.random.default_rng(1)
    repaired = 0
    for _ in range(25):
        model.path.write_bytes(harms.harm(sound, rng)[1])
        try:
            repaired += bool(Classifier(model.path).check(repair=True).repaired)
        except EverkenError as error:
            assert "\n" not in str(error)
        else:
            assert Classifier(model.path).check().repaired is None
    assert repaired >= 5


@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_damage_to_a_model_with_every_part_is_refused_and_repaired(toys, harms, tmp_path):
    path, queries = shutil.copyfile(EVERY_PART, tmp_path / "m.ken"), np.eye(5)
    sound, rng, repaired = path.read_bytes(), np.random.default_rng(0), 0
    right = Classifier(path).predict(queries)
    for _ in range(40):
        path.write_bytes(harms.harm(sound, rng)[1])
        with suppress(EverkenError):
            assert Classifier(path).predict(queries) == right
        try:
            repaired += bool(Classifier(path).check(repair=True).repaired)
        except EverkenError:
            continue
        assert Classifier(path).check().repaired is None
        Classifier(path).forget_history()
    assert repaired >= 10


def test_a_damaged_version_1_file_is_not_migrated(tmp_path):
    execute(
        path := shutil.copyfile(VERSION_1, tmp_path / "m.ken"), "DELETE FROM examples WHERE id=3"
    )
    with pytest.raises(EverkenError, match="damaged"):
        Classifier(path).learn(np.ones(8), "new")
    assert execute(path, "PRAGMA user_version") == [(1,)]
    assert Classifier(path).check(repair=True).lost == ["1 example"]


def test_only_a_real_change_migrates_version_1(tmp_path):
    model = Classifier(shutil.copyfile(VERSION_1, tmp_path / "m.ken"))
    with pytest.raises(EverkenError):
        model.rename("007", "lone")
    model.rename("007", "007")
    assert (model.check().examples, model.history(), bool(model.audit())) == (28, [], True)
    assert model.path.read_bytes() == VERSION_1.read_bytes()
    model.learn(np.ones(8), "new")
    assert execute(model.path, "PRAGMA user_version") == [(3,)]
    assert model.check().examples == 29


def test_a_version_1_file_is_read_through_a_read_only_connection(tmp_path, monkeypatch):
    connection = Database._connection
    monkeypatch.setattr(Database, "_connection", lambda self, mode: connection(self, "ro"))
    assert len(answers(Classifier(shutil.copyfile(VERSION_1, tmp_path / "m.ken")), 8)) == 4


@posix
def test_a_kill_in_any_verb_loses_nothing_acknowledged(tmp_path):
    script = f"import pathlib, harms; print(harms.kill_outcomes(pathlib.Path(r'{tmp_path}'), 24))"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=HERE, text=True)
    assert "as before" in said and "LOST" not in said and "BROKEN" not in said


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_wait_for_the_lock(model, stop):
    script = f"import everken; m = everken.Classifier(r'{model.path}'); print(flush=True); m.info()"
    with closing(sqlite3.connect(model.path, isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with subprocess.Popen(
            [sys.executable, "-c", script],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as waiter:
            waiter.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                waiter.wait(0.3)
            waiter.send_signal(stop)
            assert waiter.wait(60) == -stop


@posix
def test_ctrl_c_ends_a_command_that_python_cannot_interrupt(model):
    script = """if True:
        import hashlib, signal, everken, everken.cli.app
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def endless(self):
            print(flush=True)
            hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
        everken.Classifier.info = endless
        everken.cli.app.main()"""
    command = [sys.executable, "-c", script, "info", model.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                busy.wait(0.3)
            busy.send_signal(signal.SIGINT)
            assert busy.wait(60) == 130
        finally:
            busy.kill()


def test_crossed_merges_finish(tmp_path, clusters, monkeypatch):
    a, b = Classifier(tmp_path / "a.ken"), Classifier(tmp_path / "b.ken")
    a.learn(*clusters(2, 5))
    b.learn(*clusters(3, 5, seed=1))
    in_step, writing = threading.Barrier(2, timeout=60), Database.writing

    @contextmanager
    def locking_together(self):
        in_step.wait()
        with writing(self) as tables:
            in_step.wait()
            yield tables

    monkeypatch.setattr(Database, "writing", locking_together)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Classifier.merge, [a, b], [b.path, a.path]))
    assert a.classes == b.classes == {"c0": 10, "c1": 10, "c2": 5}


def test_predictions_that_arrive_together_share_one_fit(model, monkeypatch):
    fits, inverse = [], np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: (fits.append(1), inverse(matrix))[1])
    answers(Classifier(model.path))
    alone, shared = len(fits), Classifier(model.path)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: answers(shared), range(16)))
    assert len(fits) == 2 * alone > 0


def test_rows_forgotten_largest_first_leave_no_error(clusters):
    z, labels = clusters(4, 400)
    model, clean = Classifier(), Classifier()
    huge = [row * 10.0**power for row, power in zip(z, range(9, 1, -1), strict=False)]
    model.learn(z, labels)
    with pytest.warns(EverkenWarning):
        model.learn(huge, "c0")
    for row in huge:
        model.forget(row)
    clean.learn(z, labels)
    assert answers(model, 16) == pytest.approx(answers(clean, 16), abs=1e-7)


def test_a_relative_path_stays_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Classifier("m.ken")
    (tmp_path / "elsewhere").mkdir()
    os.chdir("elsewhere")
    model.learn(np.ones(3), "a")
    assert (tmp_path / "m.ken").exists() and not os.listdir()


@posix
def test_saving_keeps_a_link_and_a_mode(model, tmp_path):
    model.save(real := tmp_path / "real.ken")
    real.chmod(0o600)
    (link := tmp_path / "link.ken").symlink_to(real)
    model.learn(np.ones(48), "new")
    model.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert "new" in Classifier(real).classes


def test_a_scrub_that_failed_is_finished_by_a_check(model, monkeypatch):
    def full(self):
        raise StorageError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="stale copies"):
        patch.setattr(Database, "erase_stale_copies", full)
        model.forget(label="zero")
    due = "SELECT value != '' FROM settings WHERE name = 'scrub'"
    assert execute(model.path, due) == [(1,)]
    model.check()
    assert execute(model.path, due) == [(0,)]


def test_forgetting_leaves_no_stale_copy_in_any_kind_of_page(tmp_path):
    z, model = np.random.default_rng(0).normal(size=(1500, 8)), Classifier(tmp_path / "m.ken")
    model.learn(z, np.arange(1500) % 3)
    gone, *kept = (bytes.fromhex(example.id) for example in model.examples())
    # SQLite leaves few stale copies, and not predictably, so every kind of page is given one.
    data, kinds = bytearray(model.path.read_bytes()), set()
    for header in (100, *range(8192, len(data), 8192)):
        cells, first_cell = struct.unpack_from(">HH", data, header + 3)
        if data[header] and first_cell > 2 * cells + 120:
            end = header // 8192 * 8192 + first_cell
            data[end - 8 : end] = gone
            kinds.add(data[header])
    model.path.write_bytes(data)
    model.forget(examples=gone.hex())
    after = model.path.read_bytes()
    assert kinds == {2, 5, 10, 13} and gone not in after
    assert all(id_ in after for id_ in kept)
    assert model.check().examples == 1499


def test_other_systems_paths_and_new_files(tmp_path):
    assert uri_of(PureWindowsPath(r"\\nas\share\m.ken")) == "file:////nas/share/m.ken"
    assert uri_of(PureWindowsPath(r"C:\a b\m?.ken")) == "file:///C:/a%20b/m%3F.ken"
    (path := tmp_path / "50% #1?.ken").write_bytes(b"S")  # as macOS begins one on a FAT drive
    assert Classifier(path).learn(np.ones(3), "a").added == {"a": 1}
