"""Simulation-based calibration of GPR's posterior, for each option.

python benchmarks/gp_calibration.py [REPEATS] [OPTION ...]

Parameters are drawn from the priors and references from the model, by the code below and not by
bayescal's. If the posterior is right, the true values' ranks among the draws are uniform.
"""

import logging
import re
import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from scipy.spatial.distance import cdist

import bayescal as bc

N, LEVEL, SIGMA, k = 30, 50.0, 1.0, bc.kernels
PLAIN = {"length_scale": 4.0, "signal_sd": 2.0, "noise_sd": 0.3}
RATIONAL = {"length_scale": 2.0, "signal_sd": 1.0, "alpha": 1.0}
#: The options of the model, and the median of each log-normal prior.
OPTIONS = {
    "plain": ({}, PLAIN),
    "groups": ({}, PLAIN | {"group_sd": 0.5}),
    "student_t": ({"noise": "student_t"}, PLAIN),
    "censored": ({}, PLAIN),
    "sum": (
        {"kernel": k.RBF() + k.Linear()},
        {"rbf_length_scale": 2.0, "rbf_signal_sd": 1.0, "linear_signal_sd": 1.0, "noise_sd": 0.3},
    ),
    "bands": ({"bands": 3}, PLAIN | {"relevance": 1.0}),
    "three kernels": (
        {"kernel": k.RationalQuadratic() + k.Matern32(on=(890, 910), name="first") + k.Linear()},
        {f"rational_quadratic_{name}": m for name, m in RATIONAL.items()}
        | {"first_length_scale": 2.0, "first_signal_sd": 1.0, "linear_signal_sd": 1.0}
        | {"noise_sd": 0.3},
    ),
    "covariates": (
        {"covariates": ["heat", "kind"]},
        {f"rbf_{name}": PLAIN[name] for name in ("length_scale", "signal_sd")}
        | {"heat_length_scale": 3.0, "kind_signal_sd": 0.5, "noise_sd": 0.3},
    ),
}


def references(option: str, true: dict, X: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    spectra, same = X.iloc[:, :3].to_numpy(), X.kind.to_numpy()[:, None] == X.kind.to_numpy()
    value = {re.sub("^(rbf|rational_quadratic)_", "", name): v for name, v in true.items()}
    stretched = spectra * value.get("relevance", 1.0) / value["length_scale"]
    squares = cdist(stretched, stretched, "sqeuclidean")
    if option == "covariates":
        squares += (np.subtract.outer(*[X.heat.to_numpy()] * 2) / value["heat_length_scale"]) ** 2
    covariance = value["signal_sd"] ** 2 * np.exp(-squares / 2)
    if option == "three kernels":
        alpha, first = value["alpha"], spectra[:, :1] / value["first_length_scale"]
        r = np.sqrt(3) * np.abs(first - first.T)
        covariance = value["signal_sd"] ** 2 * (1 + squares / (2 * alpha)) ** -alpha
        covariance += value["first_signal_sd"] ** 2 * (1 + r) * np.exp(-r)
    covariance += value.get("group_sd", value.get("kind_signal_sd", 0.0)) ** 2 * same
    centred = (spectra - spectra.mean(axis=0)) / np.sqrt(spectra.var(axis=0).sum())
    covariance += value.get("linear_signal_sd", 0.0) ** 2 * centred @ centred.T
    noise = rng.standard_t(4, N) if option == "student_t" else rng.standard_normal(N)
    y = rng.multivariate_normal(np.full(N, LEVEL), covariance) + value["noise_sd"] * noise
    if option != "censored":
        return y
    limit = np.sort(y)[int(0.3 * N)]
    return np.array([f"<{limit}" if v < limit else v for v in y], dtype=object)


def ranks(option: str, seed: int) -> list[dict]:
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    (options, medians), rng = (
        OPTIONS[option],
        np.random.default_rng([seed, list(OPTIONS).index(option)]),
    )
    X = pd.DataFrame(rng.normal(size=(N, 3)), columns=[900.0, 950.0, 1000.0])
    X = X.assign(heat=rng.normal(size=N), kind=list("abcdef") * (N // 6))
    sizes = {"relevance": 3}
    true = {name: m * rng.lognormal(0, SIGMA, sizes.get(name)) for name, m in medians.items()}
    priors = {n: bc.Prior("LogNormal", mu=np.log(m), sigma=SIGMA) for n, m in medians.items()}
    model = bc.GPR(**options, priors=priors, draws=250, random_state=seed)
    model.fit(
        X if option == "covariates" else X.iloc[:, :3],
        references(option, true, X, rng),
        replicates=np.arange(N),
        groups=X.kind if option == "groups" else None,
    )
    draws = model.process_.values(model.trace_.points)
    # Noise breaks the ties among the thousand possible ranks. A vector gives its first element.
    below = {n: np.ravel(np.sum(draws[n] < true[n], axis=0))[0] + rng.random() for n in true}
    count = len(model.trace_.points) + 1
    return [{"option": option, "parameter": n, "rank": below[n] / count} for n in true]


def main(repeats: int, options: list[str]) -> None:
    summary = {
        "fits": "size",
        "in 90%": lambda rank: np.mean(np.abs(rank - 0.5) < 0.45),
        "mean rank": "mean",
        "p (uniform)": lambda rank: stats.kstest(rank, "uniform").pvalue,
    }
    for option in options:
        found = sum(Parallel(-1)(delayed(ranks)(option, seed) for seed in range(repeats)), [])
        table = pd.DataFrame(found).groupby(["option", "parameter"], sort=False)["rank"]
        print(table.agg(**summary).to_string(float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:] or list(OPTIONS))
