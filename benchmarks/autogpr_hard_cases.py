"""AutoGPR on published splits, new seasons, wrong references and replicate scans.

python benchmarks/autogpr_hard_cases.py [published|seasons|references|replicates|instruments ...]
"""

import logging
import sys
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from yardstick import TASKS, read_set, score, task_spectra, task_split

import bayescal as bc


def fit(*data: Any, response: str = "identity", **marks: Any) -> Any:
    return bc.AutoGPR(response=response, random_state=0).fit(*data, **marks)


def published() -> pd.DataFrame:
    rows = {}
    for name, target, calibrate, test in (
        ("tecator.csv", "fat", ["C", "M"], "T"),
        ("wheat_kernels.csv", "protein", ["cal"], "test"),
    ):
        spectra = read_set(name).assign_coords(y=read_set(name)[target])
        model = fit(spectra[spectra["set"].isin(calibrate)], "y")
        rows[f"{name} {target}"] = score(model, spectra[spectra["set"] == test])
    return pd.DataFrame(rows).T


def seasons() -> pd.DataFrame:
    """Each cassava harvest, predicted from the others."""
    spectra, rows = task_spectra("cassava-carotene"), {}
    for year in np.unique(spectra.year):
        others, harvest = spectra[spectra.year != year], spectra[spectra.year == year]
        rows[year] = score(fit(others, "y", groups="year"), harvest)
        rows[year]["95% without groups"] = score(fit(others, "y"), harvest)["95%"]
    return with_mean(rows)


def references() -> pd.DataFrame:
    """One reference in a hundred (at least one) multiplied by ten, on each task's first split."""
    rows = {}
    for task in TASKS:
        calibration, validation = task_split(task, 0)
        y = calibration.y.values.copy()
        wrong = np.random.default_rng(0).choice(len(y), int(np.ceil(len(y) / 100)), replace=False)
        y[wrong] *= 10
        model = fit(calibration, y)
        clean = score(fit(calibration, "y"), validation)["rmsep"]
        rows[task] = {
            "rmsep/clean": score(model, validation)["rmsep"] / clean,
            "wrong": len(wrong),
            "of them set aside": np.isin(calibration.sample_id[wrong], model.set_aside_).sum(),
        }
    return with_mean(rows)


def replicates() -> pd.DataFrame:
    """Three scans of each sample, with simulated repeat noise, on each task's first split."""
    rows, rng = {}, np.random.default_rng(0)
    for task in TASKS:
        calibration, validation = task_split(task, 0)
        scans = rescanned(calibration, 3, rng).values
        y, sample = calibration.y.values.repeat(3), np.arange(len(calibration)).repeat(3)
        single, rows[task] = rescanned(validation, 1, rng), {}
        for how, marks in (("marked", sample), ("unmarked", None)):
            model = fit(pd.DataFrame(scans, columns=single.wavelength), y, replicates=marks)
            result = score(model, single)
            rows[task][f"own/rmsep, {how}"] = result["own"] / result["rmsep"]
            rows[task][f"95%, {how}"] = result["95%"]
    return with_mean(rows)


def instruments() -> pd.DataFrame:
    """Real replicates: every sample on each of its set's instruments."""
    rows = {}
    for name, target in (("corn.csv", "protein"), ("tablets_idrc2002.csv.gz", "assay")):
        spectra = read_set(name).assign_coords(y=read_set(name)[target])
        ids = np.random.default_rng(0).permutation(np.unique(spectra.id))
        chosen = spectra.id.isin(ids[: min(360, int(0.7 * len(ids)))])
        rows[f"{name} {target}"] = score(fit(spectra[chosen], "y"), spectra[~chosen])
    return pd.DataFrame(rows).T


def rescanned(spectra: xr.DataArray, times: int, rng: np.random.Generator) -> xr.DataArray:
    """Repacking shifts and scales a spectrum, and the detector adds its noise again."""
    scans = spectra.drop_vars("sample_id")[np.arange(len(spectra)).repeat(times)]
    values = scans.values
    between = values.std(axis=0).mean()
    detector = np.median(np.abs(np.diff(values - values.mean(axis=0), 4)), axis=0).mean() / 5.6
    offset, gain = 0.02 * between * rng.standard_normal((2, len(values), 1))
    noise = detector * rng.standard_normal(values.shape)
    return scans.copy(data=values * (1 + gain / values.mean()) + offset + noise)


def with_mean(rows: dict[Any, dict[str, float]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    cases = {
        case.__name__: case for case in (published, seasons, references, replicates, instruments)
    }
    for name in sys.argv[1:] or cases:
        print(f"{name}\n{cases[name]().to_string(float_format='{:.3f}'.format)}\n", flush=True)
