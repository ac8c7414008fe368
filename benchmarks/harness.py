"""Timing and reporting shared by the benchmarks. Run them alone on the machine."""

import atexit
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

TODAY = Path(__file__).resolve().parents[1]
SHARED_DATA = TODAY.parent / "shared" / "data"
_RELEASE_0_1 = "f85c2cf"


@cache
def released() -> Path:
    """A folder with the package as it was in 0.1, from the git history."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    archive = folder / "release.zip"
    subprocess.run(
        ["git", "archive", "-o", archive, _RELEASE_0_1, "bayescal"], cwd=TODAY, check=True
    )
    shutil.unpack_archive(archive, folder)
    # Both as an installer leaves them, even where Python is told to write no bytecode.
    python(folder, "-m", "compileall", "-q", folder, TODAY / "bayescal")
    return folder


def python(package: Path, *words: object, folder: Path | None = None) -> str:
    """The output of Python run with ``TODAY``'s or the :func:`released` package."""
    command, env = (
        [sys.executable, "-P", *map(str, words)],
        os.environ | {"PYTHONPATH": str(package)},
    )
    return subprocess.run(
        command, cwd=folder, env=env, check=True, capture_output=True, text=True
    ).stdout


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time of ``work``. The caller warms up first, on other data."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report(work: str, ours: float, peer: float, target: float) -> None:
    """Print one row of a Markdown table. ``target`` is the speed ratio to reach."""
    ratio = peer / ours
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"| {work} | {ours:.3g} s | {peer:.3g} s | {ratio:.3g}× | {target:g}× {verdict} |",
        flush=True,
    )


def peak_gigabytes(program: str) -> float:
    """The peak resident memory of a new Python process that runs ``program`` in this folder."""
    ending = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [sys.executable, "-c", program + ending]
    done = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE)
    return int(done.stdout.split()[-1]) * 1024 / 1e9
