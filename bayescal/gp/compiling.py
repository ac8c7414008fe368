"""Numba's decorators, as the package uses them."""

import hashlib
import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock

_OPTIONS = {"error_model": "numpy", "nogil": True}
# Sums may be reordered, so that loops use the processor's vectors. Infinities keep their meaning.
_REORDERING = {"reassoc", "contract", "arcp"}
_FOLDER = Path(__file__).parent


@cache
def _digest(folder: Path) -> str:
    """Of every file that has compiled code."""
    sources = [path.read_bytes() for path in sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"".join(s for s in sources if b"gp.compiling" in s)).hexdigest()[:8]


def _cached(decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    # Numba names a cache by this, and checks only the function's own file. After an upgrade it
    # would go on running the old code of what the function calls in other files.
    function.__qualname__ = f"{function.__name__}_{_digest(_FOLDER)}"
    try:
        return decorator(cache=True)(function)
    except RuntimeError:  # no folder can be written to
        return decorator()(function)


compiled = partial(_cached, partial(numba.njit, **_OPTIONS))
reordered = partial(_cached, partial(numba.njit, fastmath=_REORDERING, **_OPTIONS))


def ufunc(layout: str) -> Callable[[Callable[..., Any]], Any]:
    """A generalised ufunc of doubles, whose last arguments take its results.

    A call of one runs no Python. On nutpie's thread, Python would allocate a new stack for each
    call, which takes longer than the density.
    """
    shapes = re.findall(r"\((.*?)\)", layout)
    types = tuple(numba.types.Array(numba.float64, s.count(",") + 1, "C") for s in shapes)
    decorator = partial(numba.guvectorize, [types], layout)

    def build(function: Callable[..., Any]) -> Any:
        # Numba caches a ufunc in two files. If two processes write one each, every later call
        # crashes: https://github.com/numba/numba/issues/10128.
        folder = compiled(function).stats.cache_path
        with FileLock(Path(folder, "ufuncs.lock")) if folder else nullcontext():
            return _cached(decorator, function).ufunc

    return build
