import importlib
import sys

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


def test_a_change_to_a_called_file_is_not_hidden_by_the_callers_cache(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiling, "_FOLDER", tmp_path)
    head = "from bayescal.gp.compiling import compiled, ufunc\n"
    (tmp_path / "caller.py").write_text(
        f"{head}from callee import f\n@ufunc('(n)->()')\ndef g(x, out): out[0] = f(x[0])"
    )
    for factor in (2.0, 30.0):
        (tmp_path / "callee.py").write_text(f"{head}@compiled\ndef f(x): return {factor} * x")
        compiling._digest.cache_clear()
        importlib.invalidate_caches()
        assert importlib.import_module("caller").g([1.0]) == factor
        del sys.modules["caller"], sys.modules["callee"]
