"""NUTS for models off the fast path, against stock PyMC on the same definition.

python benchmarks/gp_general_speed.py [sum] [bands] [student_t] [censored]
python benchmarks/gp_general_speed.py soil       (the same on a set with many real outliers)
python benchmarks/gp_general_speed.py others     (our times alone, on other sets and sizes)

Stock PyMC would take from ten minutes to hours for each, so its time is scaled up from a short run:
the time of one compiled gradient at 360 spectra, times the leapfrog steps that its NUTS takes for
each draw after warming up on 40 of them, times 4 × (400 + 1000) draws, shared between the cores.
Its compiling and its longer steps while warming up are not counted.
"""

import logging
import os
import sys
import warnings
from functools import cache
from itertools import product

import numpy as np
import pymc as pm
from gp_speed import real
from harness import report, seconds

import bayescal as bc

k = bc.kernels
OPTIONS = {
    "sum": {"kernel": k.RBF() + k.Matern32() + k.Linear()},
    "bands": {"bands": 10},
    "student_t": {"noise": "student_t"},
    "censored": {},
}
OTHERS = [("soil-nitrogen", 360), ("tablet-assay", 360), ("meat-fat", 150), ("dough-fat", 50)]
real = cache(real)


def fit(option: str, n: int, inference: str, task: str = "wheat-protein") -> bc.GPR:
    X, y = (part[:n] for part in real(task))
    if option == "censored":
        limit = np.quantile(y, 0.3)
        y = np.array([f"<{limit}" if value < limit else value for value in y], dtype=object)
    return bc.GPR(**OPTIONS[option], inference=inference, random_state=0).fit(X, y)


def stock_seconds(option: str, task: str) -> float:
    small = fit(option, 40, "map", task).pymc_model()
    run = pm.sample(100, tune=200, chains=1, model=small, random_seed=0, progressbar=False)
    steps = float(run["sample_stats"]["n_steps"].mean())
    definition = fit(option, 360, "map", task).pymc_model()
    gradient, point = definition.compile_dlogp(), definition.initial_point()
    gradient(point)
    each = seconds(lambda: gradient(point), 31)
    print(f"Stock: {1e3 * each:.1f} ms for a gradient, and {steps:.0f} steps for a draw")
    return each * steps * 4 * 1400 / min(os.cpu_count() or 1, 4)


def compare(option: str, task: str = "wheat-protein") -> None:
    models: list[bc.GPR] = []
    real(task)
    ours = seconds(lambda: models.append(fit(option, 360, "nuts", task)))
    report(f"NUTS fit of 360, {task}, {option}", ours, stock_seconds(option, task), 30)
    pointwise = seconds(lambda: models[0].idata_)
    print(f"Converged: {models[0].converged_}. The pointwise likelihood adds {pointwise:.1f} s")


def other(option: str, task: str, n: int) -> None:
    models: list[bc.GPR] = []
    real(task)
    ours = seconds(lambda: models.append(fit(option, n, "nuts", task)))
    print(f"{option}, {n} of {task}: {ours:.1f} s. Converged: {models[0].converged_}", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    assert fit("sum", 30, "nuts").idata_
    if sys.argv[1:] == ["others"]:
        for option, (task, n) in product(["sum", "bands"], OTHERS):
            other(option, task, n)
    elif sys.argv[1:] == ["soil"]:
        for name in OPTIONS:
            compare(name, "soil-nitrogen")
    else:
        for name in sys.argv[1:] or OPTIONS:
            compare(name)
