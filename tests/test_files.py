import os
import signal
import subprocess
import sys

import pytest

from everken import files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")


@pytest.fixture(params=["nameless", "named"])
def replacing(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return files.replacing


@pytest.mark.parametrize(
    ("model", "old", "new"),
    [(0o600, 0o644, 0o600), (0o640, 0o666, 0o640), (0o644, 0o600, 0o600), (0o444, 0o664, 0o644)],
)
def test_a_file_is_as_private_as_its_model_and_as_the_one_it_replaces(
    replacing, tmp_path, model, old, new
):
    for name, mode in {"model": model, "out": old}.items():
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    with replacing(tmp_path / "out", like=tmp_path / "model") as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == new
        file.write(b"new")
    assert (tmp_path / "out").read_bytes() == b"new"
    assert (tmp_path / "out").stat().st_mode & 0o777 == new
    assert sorted(os.listdir(tmp_path)) == ["model", "out"]


def test_a_failed_write_leaves_the_old_file(replacing, tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyError), replacing(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyError
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("verb", ["replacing", "drafting"])
def test_what_a_killed_writer_wrote(tmp_path, verb):
    script = f"""if 1:
        import os, pathlib, everken.files
        with everken.files.{verb}(pathlib.Path("out")):
            os.kill(os.getpid(), 9)"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    left = verb == "drafting" or sys.platform != "linux"
    assert len(os.listdir(tmp_path)) == left
    files.remove_stale_drafts(tmp_path)
    assert not os.listdir(tmp_path)


def test_another_hosts_draft_stays_until_it_is_old(tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(files, "_HOST", "0" * 8)
        elsewhere.setattr(os, "getpid", lambda: 2**22 + 1)
        with files.draft_name(tmp_path / "out") as draft:
            pass
    draft.touch()
    files.remove_stale_drafts(tmp_path)
    assert draft.exists()
    os.utime(draft, (0, 0))
    files.remove_stale_drafts(tmp_path)
    assert not draft.exists()
