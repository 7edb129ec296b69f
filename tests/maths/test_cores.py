import os

import pytest
from threadpoolctl import ThreadpoolController

from everken.maths import cores


@pytest.mark.parametrize(("allowed", "busy", "left"), [(4, 1, 3), (4, 9, 1), (2, 1, 2)])
def test_blas_leaves_busy_cores_alone_and_keeps_a_lower_limit(monkeypatch, allowed, busy, left):
    blas = ThreadpoolController().select(internal_api="openblas")
    if not blas.info():
        pytest.skip("NumPy does not use OpenBLAS here")
    monkeypatch.setattr(cores, "thread_count", lambda: 4)
    monkeypatch.setattr(cores, "_libraries", lambda: blas)

    def threads():
        return {library["num_threads"] for library in blas.info()}

    with blas.limit(limits=allowed):
        with cores.leaving_cores(busy), cores.leaving_cores(0):
            assert threads() == {left}
        assert threads() == {allowed}


DOCKER_V1 = "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/a/b\n", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        (DOCKER_V1, {"cpu,cpuacct/cpu.cfs_quota_us": "400000"}, 4),
        (DOCKER_V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 64),
        ("", {}, 64),
    ],
)
def test_a_cpu_quota_limits_the_threads(tmp_path, monkeypatch, groups, files, expected):
    files = {"cpu,cpuacct/cpu.cfs_period_us": "100000"} | files
    tree = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{n}": text for n, text in files.items()}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    quotas = cores._quotas(tmp_path)
    monkeypatch.setattr(cores, "_quotas", lambda: quotas)
    monkeypatch.setattr(cores, "_cores", lambda: 64)
    monkeypatch.setattr(os, "environ", {})
    assert cores.thread_count() == expected
    cores.hold_libraries_to_quota()
    assert os.environ == ({} if expected == 64 else {"OMP_NUM_THREADS": str(expected)})
    os.environ["OMP_NUM_THREADS"] = "2"
    assert cores.thread_count() == min(2, expected)


def test_a_kept_error_leaves_the_cores_free(monkeypatch):
    monkeypatch.setattr(cores, "thread_count", lambda: 2)
    with pytest.raises(ZeroDivisionError) as kept:
        [1 / number for number in cores.on_all_cores(abs, [0, 1, 2])]
    assert kept.traceback and cores._turn.acquire(blocking=False)
    cores._turn.release()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_finds_the_cores_free():
    with cores._turn:
        if (child := os.fork()) == 0:
            os._exit(0 if cores._turn.acquire(blocking=False) else 1)
    assert os.waitpid(child, 0)[1] == 0
