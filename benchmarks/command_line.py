"""Whole processes: the start of the command line, and the memory of predicting a large file."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import seconds
from reading import write_csv


def python(*words: object) -> float:
    """Run a process to its end, and return its peak memory in MB."""
    command = [sys.executable, *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_maxrss / 1024


def main(folder: Path) -> None:
    bayescal = partial(python, "-m", "bayescal")
    model, output = folder / "model.nc", folder / "out.csv"
    calibration, one = write_csv(folder / "cal.csv", 360, 239), write_csv(folder / "1.csv", 1, 239)
    print(f"bayescal --help: {seconds(partial(bayescal, '--help'), 5):.3f} s (target: 0.3)")
    imports = seconds(partial(python, "-c", "import xarray, sklearn"), 3)
    for name in sys.argv[1:] or ("auto", "gpr", "plsr"):
        bayescal("fit", calibration, "-t", "nitrogen", "--model", name, "-o", model)
        ours = seconds(partial(bayescal, "predict", model, one, "-o", output), 3)
        print(
            f"predict one spectrum, {name}: {ours:.2f} s, {ours / imports:.2f} × the "
            f"{imports:.2f} s of importing xarray and scikit-learn (target: 1.5)"
        )
    for n_rows in (40_000, 400_000):
        large = write_csv(folder / "large.csv", n_rows, 239)
        peak = bayescal("predict", model, large, "-o", output)
        print(f"predict {n_rows:,} × 239 from CSV: {peak:.0f} MB at the peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
