"""No lock outlives its call, and none is dropped before its end."""

import os
import sqlite3
import subprocess
import sys
import threading
import warnings
from contextlib import closing

import numpy as np
import pytest

from everken import Classifier, EverkenError
from everken.model import repair as repairing
from everken.store.records import Records

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX locks")


@pytest.fixture
def model(tmp_path, clusters):
    model = Classifier(tmp_path / "m.ken")
    model.learn(*clusters(2, 400))
    return model


def is_locked(path):
    """As another process sees it."""
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN EXCLUSIVE')"
    done = subprocess.run([sys.executable, "-Sc", script, path], stderr=subprocess.PIPE)
    return b"locked" in done.stderr


def damage(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "UPDATE contents SET source = 'x' WHERE id = (SELECT min(id) FROM contents)"
        )


VERBS = {
    "rename": lambda model: model.rename("c0", "new"),
    "merge": lambda model: Classifier().merge(model),
    "audit": lambda model: model.audit(),
    "forget": lambda model: model.forget(label="c0"),
    "check": lambda model: model.check(),
    "examples": lambda model: model.examples(),
}


@pytest.mark.parametrize("verb", VERBS)
def test_a_kept_exception_keeps_no_lock(model, verb, monkeypatch):
    verified = Records.all_verified

    def interrupted(self, table, rows):
        if table == "contents" and len(rows) > 100:
            raise KeyboardInterrupt
        return verified(self, table, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:
        patch.setattr(Records, "all_verified", interrupted)
        VERBS[verb](model)
    assert kept.tb and not is_locked(model.path)
    assert model.check().examples == 800


@posix
def test_a_repair_holds_its_lock_to_the_end_and_a_waiting_lesson_lands(model, monkeypatch):
    damage(model.path)
    write_pages, writers = repairing.write_pages, []

    def slowly(*arguments, **named):
        script = (
            f"import everken; everken.Classifier({str(model.path)!r}).learn([1.0] * 16, 'late')"
        )
        writers.append(subprocess.Popen([sys.executable, "-c", script]))
        write_pages(*arguments, **named)
        assert is_locked(model.path)

    monkeypatch.setattr(repairing, "write_pages", slowly)
    inode = model.path.stat().st_ino
    assert model.check(repair=True).lost[0] == "1 example"
    assert writers[0].wait(120) == 0 and model.classes["late"] == 1
    assert model.path.stat().st_ino == inode  # Windows could not have replaced it
    assert sorted(os.listdir(model.path.parent)) == ["m.ken", "m.ken.damaged"]


def test_a_second_repair_keeps_the_first_ones_file(model):
    for name in ("m.ken.damaged", "m.ken.damaged-2"):
        damage(model.path)
        assert model.check(repair=True).damaged_file.endswith(name)
    with pytest.warns(UserWarning, match="m.ken.damaged and m.ken.damaged-2"):
        model.forget(label="c0")
    assert os.listdir(model.path.parent) == ["m.ken"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_file_is_open_when_it_is_replaced_or_deleted(model, tmp_path, monkeypatch):
    """Windows refuses both. Only POSIX systems unlink a scratch file while it is open."""
    seen = []

    def watched(call):
        def refusing(*paths, **named):
            opened = {os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")}
            if sys._getframe(2).f_code.co_name != "_nameless_database":
                assert not opened & set(map(os.path.realpath, paths))
            seen.append(call)
            return call(*paths, **named)

        return refusing

    for name in ("replace", "rename", "unlink", "remove"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    monkeypatch.delattr(os, "O_TMPFILE")
    for _ in "12":
        model.save(tmp_path / "backup.ken")
        model.embed(np.ones(16), out=tmp_path / "e.npz")
    damage(model.path)
    model.check(repair=True)
    with pytest.warns(UserWarning, match="damaged"):
        model.forget(label="c0")
    assert len(set(seen)) >= 2


@posix
def test_a_child_forked_during_another_threads_lesson_can_use_the_model(model, monkeypatch):
    inside, forking, write_seals = threading.Event(), threading.Event(), Records.write_seals

    def waiting(self):
        inside.set()
        forking.wait(120)
        write_seals(self)

    monkeypatch.setattr(Records, "write_seals", waiting)
    (teacher := threading.Thread(target=model.learn, args=(np.ones(16), "threaded"))).start()
    assert inside.wait(120)
    threading.Timer(0.2, forking.set).start()
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            threading.Timer(60, os._exit, [2]).start()
            model.learn(np.zeros(16), "inherited")
            Classifier(model.path).learn(-np.ones(16), "new")
        finally:
            os._exit(0)
    teacher.join()
    assert os.waitpid(child, 0)[1] == 0
    assert set(model.classes) == {"c0", "c1", "threaded", "inherited", "new"}


def test_too_old_an_sqlite_is_named(model, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(EverkenError, match=r"needs SQLite 3\.24"):
        model.info()
