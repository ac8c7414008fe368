"""Give the libraries somewhere to keep their caches, for an account with no writable home."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def provide_caches() -> None:
    """If need be, point PyTensor, Numba and Matplotlib at a folder that lasts for this process.

    PyTensor fails on import without one, so this runs first. The user's own settings stand.
    """
    home = Path(os.path.expanduser("~"))
    usual = (home, home / ".pytensor")
    if any(folder.is_dir() and os.access(folder, os.W_OK) for folder in usual):
        return
    # Private and new: the caches hold code, which another user must not be able to plant.
    folder = tempfile.mkdtemp(prefix="bayescal-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if "compiledir" not in flags and "PYTENSORRC" not in os.environ:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir='{folder}',{flags}".rstrip(",")
    for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR"):
        os.environ.setdefault(name, os.path.join(folder, name.lower()))
