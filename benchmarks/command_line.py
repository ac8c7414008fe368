"""Whole processes of the command line. Name start_up, fit or memory to run only that part."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
from harness import SHARED_DATA, seconds
from reading import write_csv

import bayescal as bc


def python(*words: object) -> float:
    """Run a process to its end, and return its peak memory in MB."""
    command = [sys.executable, *map(str, words)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_maxrss / 1024


bayescal = partial(python, "-m", "bayescal")


def start_up(folder: Path) -> None:
    print(f"bayescal --help: {seconds(partial(bayescal, '--help'), 5):.3f} s (target: 0.3)")
    calibration, one = write_csv(folder / "cal.csv", 360, 239), write_csv(folder / "1.csv", 1, 239)
    model, imports = folder / "model.nc", partial(python, "-c", "import xarray, sklearn")
    for name in ("auto", "gpr", "plsr", "lssvm"):
        bayescal("fit", calibration, "-t", "nitrogen", "--model", name, "-o", model)
        predict = partial(bayescal, "predict", model, one, "-o", folder / "out.csv")
        ours, peer = np.median([(seconds(predict), seconds(imports)) for _ in range(5)], axis=0)
        print(
            f"predict one spectrum, {name}: {ours:.2f} s, {ours / peer:.2f} × the "
            f"{peer:.2f} s of importing xarray and scikit-learn (target: 1.5)"
        )


def fit(folder: Path) -> None:
    wheat = folder / "wheat.csv"
    pd.read_csv(SHARED_DATA / "sets" / "wheat_kernels.csv")[:360].to_csv(wheat, index=False)
    words = ["-t", "protein", "--model", "gpr", "-o", folder / "model.nc", "--preprocess"]
    bayescal("fit", wheat, *words, "snv")  # warms the compile cache
    for steps in ("snv,sg:5:2:1", "none"):
        took = seconds(partial(bayescal, "fit", wheat, *words, steps), 3)
        print(f"fit --model gpr --preprocess {steps}, 360 wheat spectra: {took:.2f} s")


def memory(folder: Path) -> None:
    table, cube, model = folder / "table.csv", folder / "cube.nc", folder / "model.nc"
    bayescal("fit", write_csv(table, 360, 239), "-t", "nitrogen", "--model", "plsr", "-o", model)
    for n_rows in (100_000, 1_000_000):
        write_csv(table, n_rows, 239)
        write_cube(cube, n_rows // 1000)
        for source, output in ((table, "out.csv"), (cube, "maps.nc")):
            start = time.perf_counter()
            peak = bayescal("predict", model, source, "-o", folder / output)
            took = time.perf_counter() - start
            print(f"predict {n_rows:,} × 239 from {source.name}: {took:.1f} s, {peak:.0f} MB")


def write_cube(path: Path, n_lines: int) -> None:
    """Written line by line, since a child's peak memory is at least this process's."""
    line = bc.datasets.simulate(1000, 239).spectra
    with h5netcdf.File(path, "w") as file:
        file.dimensions = {"y": n_lines, "x": 1000, "wavelength": 239}
        file.create_variable("wavelength", ("wavelength",), data=line.wavelength.values)
        image = file.create_variable("image", ("y", "x", "wavelength"), np.float32)
        for y in range(n_lines):
            image[y] = line.values


if __name__ == "__main__":
    for part in (start_up, fit, memory):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
