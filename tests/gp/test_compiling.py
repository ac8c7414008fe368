import numba
import pytest
from filelock import FileLock, Timeout

from bayescal.gp import compiling


def test_no_other_process_can_write_the_cache_while_a_ufunc_is_compiled(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    guvectorize = numba.guvectorize

    def watched(*arguments, **options):
        (path,) = tmp_path.rglob("*.lock")
        with pytest.raises(Timeout):
            FileLock(path, blocking=False).acquire()
        return guvectorize(*arguments, **options)

    monkeypatch.setattr(numba, "guvectorize", watched)

    @compiling.ufunc("(n)->()")
    def total(values, out):
        out[0] = values.sum()

    assert total([1.0, 2.0]) == 3.0
    assert len(list(tmp_path.rglob("*.nbc"))) == 2
