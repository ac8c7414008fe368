"""AutoGPR on tasks outside the yardstick, and on small calibration sets.

python benchmarks/autogpr_other_sets.py [others] [small]

The peer is PLSR after the best of ten pretreatments by cross-validation, on the same splits.
"""

import logging
import sys
from collections.abc import Iterable

import numpy as np
import pandas as pd
from yardstick import OTHER_TASKS, SEEDS, TASKS, score, task_split

import bayescal as bc


def measure(tasks: Iterable[str], seeds: Iterable[int], most: int = 360) -> pd.DataFrame:
    rows = []
    for task in tasks:
        for seed in seeds:
            calibration, validation = task_split(task, seed, most)
            ours = score(bc.AutoGPR(random_state=0).fit(calibration, "y"), validation)
            peer = score(bc.choose_preprocessing(calibration, "y", random_state=0), validation)
            rows.append({"task": task, **ours, "plsr": peer["rmsep"]})
    table = pd.DataFrame(rows).groupby("task", sort=False).mean()
    return table.assign(own=table.own / table.rmsep, gain=table.plsr / table.rmsep)


def overall(table: pd.DataFrame) -> dict[str, float]:
    return {
        "gain": np.exp(np.log(table.gain).mean()),
        "least gain": table.gain.min(),
        **table[["own", "50%", "80%", "95%"]].mean(),
        "worst 95%": table["95%"].min(),
    }


def others() -> list[pd.DataFrame]:
    table = measure(OTHER_TASKS, SEEDS)
    return [table, pd.DataFrame([overall(table)], ["all"])]


def small() -> list[pd.DataFrame]:
    """Every task, in and outside the yardstick, on its first two splits."""
    sizes = (10, 20, 40, 60)
    rows = [overall(measure(TASKS | OTHER_TASKS, SEEDS[:2], size)) for size in sizes]
    return [pd.DataFrame(rows, sizes)]


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    cases = {case.__name__: case for case in (others, small)}
    for name in sys.argv[1:] or cases:
        for table in cases[name]():
            text = table.rename(columns={"own": "own/rmsep"}).to_string(float_format="%.3f")
            print(f"{name}\n{text}\n", flush=True)
