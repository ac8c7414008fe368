"""Seconds for the linear models, the steps and the splits, as the set grows to 100,000 rows."""

import logging

import numpy as np
from harness import seconds

import bayescal as bc

SIZES = (400, 4000, 100_000)
STEPS = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]


def works(n_rows):
    data = bc.datasets.simulate(n_rows, 239)
    X, y = data.spectra.values, data.nitrogen.values
    sample = np.arange(n_rows) // 3
    scans = X[sample] + np.random.default_rng(0).normal(0, 3e-4, X.shape)
    return {
        "`PLSR.fit`, SNV and derivative": lambda: bc.PLSR(preprocess=STEPS).fit(X, y),
        "`PCR.fit`, SNV and derivative": lambda: bc.PCR(preprocess=STEPS).fit(X, y),
        "`PLSR.fit`, MSC in each fold": lambda: bc.PLSR(preprocess=[bc.MSC()]).fit(X, y),
        "`PLSR.fit`, three unmarked scans of each sample": lambda: bc.PLSR().fit(scans, y[sample]),
        "`SavitzkyGolay.fit_transform`": lambda: STEPS[1].fit_transform(data.spectra),
        "`split`, random": lambda: bc.split(data),
        "`split`, Kennard-Stone": lambda: bc.split(data, method="kennard-stone"),
    }


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    for work in works(300).values():
        work()
    columns = [{name: seconds(work) for name, work in works(n).items()} for n in SIZES]
    print("| 239 channels |", " | ".join(f"{n:,} rows" for n in SIZES), "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2g} s" for column in columns), "|")
