"""Cui and Fearn's results beside ours, on the wheat kernels and on the yardstick's splits."""

import logging

import numpy as np
import pandas as pd
from yardstick import SEEDS, TASKS, make, task_spectra, task_split

import bayescal as bc

NAMES = ("PLSR", "LSSVM", "GPR")


def compared(task: str, seed: int):
    """The paper's three models, with its evidence-maximising GP, on one split."""
    calibration, validation = task_split(task, seed)
    models = {name: make(name) for name in NAMES}
    models["GPR"].set_params(inference="evidence")
    fitted = {name: model.fit(calibration, "y") for name, model in models.items()}
    return bc.compare(fitted, validation, "y", keep_seen=True)


def row(results: list) -> dict[str, float]:
    pls, lssvm, gpr = np.mean([result.metrics.rmsep for result in results], axis=0)
    verdicts = [result.pairs.better.sel(pair="PLSR / GPR").item() for result in results]
    return {
        "PLSR": pls,
        "LS-SVM": lssvm,
        "GPR": gpr,
        "PLSR/LS-SVM": pls / lssvm,
        "PLSR/GPR": pls / gpr,
        "GPR clearly better": verdicts.count("GPR"),
        "clearly worse": verdicts.count("PLSR"),
    }


def main() -> None:
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    results = {task: [compared(task, seed) for seed in SEEDS] for task in TASKS}
    table = pd.DataFrame({task: row(each) for task, each in results.items()}).T
    print(table.round(3).to_string())
    print("\nGeometric means:", np.exp(np.log(table.filter(like="/")).mean()).round(3).to_dict())
    coverage = np.mean([r.scores.coverage for each in results.values() for r in each], axis=0)
    print("Mean 95% coverage:", dict(zip(NAMES, coverage.round(3).tolist(), strict=True)))

    wheat = results["wheat-protein"]
    slopes = np.mean([result.metrics.slope for result in wheat], axis=0)
    print("\nWheat slopes:", dict(zip(NAMES, slopes.round(2).tolist(), strict=True)))
    tails = np.mean([result.tails.rmsep for result in wheat], axis=0)
    print("Wheat PLSR/GPR in the lowest and highest 5%:", (tails[:, 0] / tails[:, 2]).round(2))
    print(bc.inference_study(make("GPR"), task_spectra("wheat-protein"), "y").summary)


if __name__ == "__main__":
    main()
