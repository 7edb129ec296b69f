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
