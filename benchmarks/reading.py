"""Reading spectra: against pandas, in memory, and as rows and files grow."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import report, seconds

import bayescal as bc


def write_csv(path: Path, n_rows: int, n_channels: int = 700) -> Path:
    """A clean table. Its rows repeat after 2,000, which makes no difference to a parser."""
    data = bc.datasets.simulate(min(n_rows, 2000), n_channels)
    table = np.column_stack([data.nitrogen, data.spectra])
    pattern = ",".join(["%.6f"] * table.shape[1])
    lines = [pattern % tuple(row) for row in table.tolist()]
    with path.open("w") as file:
        print("id,nitrogen", *data.wavelength.values.round(4), sep=",", file=file)
        file.writelines(f"s{row},{lines[row % len(lines)]}\n" for row in range(n_rows))
    return path


def write_folder(folder: Path, n_files: int) -> Path:
    folder.mkdir()
    spectrum = bc.datasets.simulate(1, 700).spectra[0]
    text = spectrum.to_pandas().rename("absorbance").round(6).to_csv(float_format="%.6f")
    for number in range(n_files):
        (folder / f"scan{number}.csv").write_text(text)
    return folder


def read_each(folder: Path) -> np.ndarray:
    return np.array([pd.read_csv(path).absorbance for path in folder.iterdir()])


def main(folder: Path) -> None:
    warm_up = write_csv(folder / "warm.csv", 100, 50)
    bc.read_spectra(warm_up), pd.read_csv(warm_up)
    for n_rows in (400, 4000, 20_000):
        path = write_csv(folder / "table.csv", n_rows)
        ours, peer = (seconds(partial(read, path), 3) for read in (bc.read_spectra, pd.read_csv))
        report(f"Read a {n_rows:,} × 700 CSV, against `pandas.read_csv`", ours, peer, 1)
    tracemalloc.start()
    size = bc.read_spectra(path).spectra.nbytes
    print(f"Peak memory: {tracemalloc.get_traced_memory()[1] / size:.2f} × the array (target: 3)")
    tracemalloc.stop()
    for n_files in (200, 2000):
        scans = write_folder(folder / str(n_files), n_files)
        ours, peer = (seconds(partial(read, scans)) for read in (bc.read_spectra, read_each))
        report(f"Read {n_files:,} files of x, y lines, against a pandas loop", ours, peer, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
