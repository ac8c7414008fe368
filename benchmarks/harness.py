"""Timing and reporting shared by the benchmarks. Run them alone on the machine."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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
