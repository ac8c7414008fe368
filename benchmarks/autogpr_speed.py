"""AutoGPR's time to fit and to predict, as the calibration set grows.

python benchmarks/autogpr_speed.py [ROWSxCHANNELS ...]

The sets are simulated. Times are those of a process that has already made one small fit.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import seconds

import bayescal as bc
from bayescal.evaluation.metrics import rmsep

SIZES = ("60x700", "360x100", "360x700", "360x4000", "1000x700", "2000x700")
N_NEW = 10_000


def measure(rows: int, channels: int) -> list[str]:
    calibration = bc.datasets.simulate(rows, channels, random_state=1).spectra
    new = bc.datasets.simulate(N_NEW, channels, random_state=2).spectra
    model, y, tables = bc.AutoGPR(random_state=0), new.nitrogen.values, []
    times = [
        seconds(lambda: model.fit(calibration, "nitrogen")),
        seconds(lambda: model.predict(new)),
        seconds(lambda: tables.append(model.predictive(new))),
    ]
    table = tables[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.nc")
        model.save(path)
        size = path.stat().st_size
    return [
        f"{rows:,} × {channels:,}",
        model.approximation_,
        *(f"{time:.2g} s" for time in times),
        f"{size / 1e6:.0f} MB",
        f"{rmsep(table.estimate.values - y):.4f}",
        f"{np.mean((table.lower.values <= y) & (y <= table.upper.values)):.1%}",
    ]


def main() -> None:
    warm_up = bc.datasets.simulate(30, 30).spectra
    first = seconds(lambda: bc.AutoGPR(random_state=0).fit(warm_up, "nitrogen"))
    print(f"A first fit of 30 × 30, with its imports and compilation: {first:.2g} s\n")
    print(f"| set | members | fit | predict {N_NEW:,} | with intervals | file | RMSEP | coverage |")
    print("|---" * 8 + "|")
    for size in sys.argv[1:] or SIZES:
        print("|", " | ".join(measure(*map(int, size.split("x")))), "|", flush=True)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
