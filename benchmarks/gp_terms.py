"""What censored likelihoods and covariates gain on real sets, at the posterior mode.

python benchmarks/gp_terms.py
"""

import logging
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from autogpr_tasks import TASKS, protocol
from gp_speed import STEPS
from yardstick import read_set

import bayescal as bc
from bayescal.evaluation.metrics import rmsep

SEEDS = range(3)
#: The choice of the response scale was designed on the first four, and not on the others.
CENSORED = (
    *("wheat-protein", "meat-fat", "soil-nitrogen", "cassava-carotene"),
    *("handheld-carbon", "reactor-glucose", "cane-sugar", "mir-carbon", "mash-glucose"),
)
#: The file, the reference, the covariates, and the column whose rows stay on one side.
COVARIATES = [
    ("temperature_wulfert.csv.gz", "ethanol", ["temperature"], "id"),
    ("temperature_wulfert.csv.gz", "water", ["temperature"], "id"),
    ("cereals_perten.csv.gz", "protein", ["cereal"], "id"),
    ("cereals_perten.csv.gz", "moisture", ["cereal"], "id"),
    ("cereals_perten.csv.gz", "protein", ["cereal", "instrument"], "id"),
]


def gp(**options):
    return bc.GPR(preprocess=STEPS, inference="map", random_state=0, **options)


def censored(task, seed: int) -> dict:
    calibration, _, validation = protocol.split(task, seed)
    if "id" in calibration.coords:
        calibration = calibration[np.unique(calibration.id, return_index=True)[1]]
    calibration = calibration[np.random.default_rng(seed).permutation(len(calibration))[:200]]
    y, limit = calibration.y.values, float(np.quantile(calibration.y, 0.3))
    low = validation[validation.y.values < limit]
    limits = np.array([f"<{limit}" if value < limit else value for value in y], dtype=object)
    halved, auto = np.where(y < limit, limit / 2, y), partial(bc.AutoGPR, random_state=0)
    fits = {
        "GPR: limits": gp().fit(calibration, limits),
        "identity": gp(response="identity").fit(calibration, limits),
        "half the limit": gp().fit(calibration, halved),
        "uncensored": gp().fit(calibration, y),
    }
    if seed == 0:
        fits["AutoGPR: limits"] = auto().fit(calibration, limits)
        fits["AutoGPR: half"] = auto().fit(calibration, halved)
    errors = {form: rmsep(m.predict(low) - low.y.values) for form, m in fits.items()}
    return {"task": task.task, "sqrt": fits["GPR: limits"].samples_.response == "sqrt"} | errors


def with_covariates(name: str, target: str, covariates: list[str], unit: str, seed: int) -> dict:
    spectra = read_set(name)
    spectra = spectra[spectra[target].notnull().values]
    units = np.random.default_rng(seed).permutation(np.unique(spectra[unit]))
    calibrates = np.isin(spectra[unit], units[: int(0.7 * len(units))])
    calibration, validation = spectra[calibrates], spectra[~calibrates]
    row = {"task": f"{target}, with {' and '.join(covariates)}"}
    for form, names in (("without", None), ("with", covariates)):
        model = gp(covariates=names).fit(calibration, target)
        row[form] = rmsep(model.predict(validation) - validation[target].values)
    return row


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    tasks = [TASKS[name] for name in CENSORED]
    for title, rows in (
        (
            "RMSEP below the limit, with 30% censored",
            (censored(*case) for case in product(tasks, SEEDS)),
        ),
        ("RMSEP", (with_covariates(*case, seed) for case in COVARIATES for seed in SEEDS)),
    ):
        table = pd.DataFrame(rows).groupby("task", sort=False).mean().astype(float)
        print(f"{title}\n{table.to_string(float_format='{:.3g}'.format)}\n", flush=True)
