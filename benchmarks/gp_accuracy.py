"""GPR on the yardstick: convergence, accuracy, coverage, small sets and the sparse GP."""

import logging
import warnings

import numpy as np
import pandas as pd
from harness import SHARED_DATA
from joblib import Parallel, delayed
from yardstick import SEEDS, TASKS, score, task_split

import bayescal as bc

PAPER = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]
#: Options, and the number of calibration samples where it is not the yardstick's.
RUNS = {
    "evidence": ({"preprocess": PAPER, "inference": "evidence"}, None),
    "nuts": ({"preprocess": PAPER}, None),
    "nuts, raw spectra": ({}, None),
    "evidence, 30": ({"preprocess": PAPER, "inference": "evidence"}, 30),
    "nuts, 30": ({"preprocess": PAPER}, 30),
    "nuts, 60": ({"preprocess": PAPER}, 60),
    "sparse, a third": ({"preprocess": PAPER, "inference": "evidence"}, None),
}


def one_fit(run: str, task: str, seed: int) -> dict:
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    options, size = RUNS[run]
    calibration, validation = task_split(task, seed)
    n_inducing = len(calibration) // 3 if run.startswith("sparse") else None
    model = bc.GPR(**options, n_inducing=n_inducing, random_state=seed).fit(calibration[:size], "y")
    spread = model.predict(validation).std() / validation.y.values.std()
    row = {"run": run, "task": task, "spread": spread, "failed": not model.converged_}
    return row | score(model, validation) | model.trace_.diagnostics


def main() -> None:
    jobs = [(run, task, seed) for run in RUNS for task in TASKS for seed in SEEDS]
    fits = pd.DataFrame(Parallel(-1)(delayed(one_fit)(*job) for job in jobs))
    recorded = pd.read_csv(SHARED_DATA / "yardstick.csv").groupby("task").mean()
    rmsep = fits.pivot_table("rmsep", "task", "run")
    summary = fits.groupby("run", sort=False).agg(
        coverage=("95%", "mean"),
        least_spread=("spread", "min"),
        not_converged=("failed", "sum"),
        max_rhat=("max_rhat", "max"),
        min_ess=("min_ess_bulk", "min"),
        divergences=("divergences", "sum"),
        likelihood_error=("likelihood_error", "max"),
    )
    summary.insert(0, "gain", np.exp(np.log(rmsep.rdiv(recorded.pls, axis=0)).mean()))
    ratios = {
        "evidence / recorded GPR": rmsep["evidence"] / recorded.gpr,
        "sparse / exact": rmsep["sparse, a third"] / rmsep["evidence"],
    }
    for table in (summary, pd.DataFrame(ratios)):
        print(table.to_string(float_format="{:.4f}".format), end="\n\n")


if __name__ == "__main__":
    main()
