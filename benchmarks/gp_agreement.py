"""Our fits against stock PyMC's NUTS on ``pymc_model()``, for each option, on 30 wheat spectra.

python benchmarks/gp_agreement.py [OPTION ...]
"""

import logging
import sys
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from gp_speed import real
from joblib import Parallel, delayed

import bayescal as bc

N, k = 30, bc.kernels
OPTIONS = {
    "student_t": {"noise": "student_t"},
    "censored": {},
    "sum": {"kernel": k.Matern52() + k.Linear()},
    "covariates and groups": {"covariates": ["heat", "kind"]},
    "bands": {"bands": 3},
    "custom": {},
}


def build(X):
    shape = pm.gp.cov.RatQuad(X.shape[1], pm.LogNormal("alpha", 0, 1), pm.LogNormal("l", -1, 1.5))
    covariance = pm.LogNormal("s", 3, 1.5) ** 2 * shape
    gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(10.0), cov_func=covariance)
    return gp, pm.LogNormal("noise_sd", -1, 1)


def fitted(option: str):
    X, y = (part[: N + 20] for part in real("wheat-protein"))
    X, rows = pd.DataFrame(X, columns=850.0 + 2 * np.arange(X.shape[1])), np.arange(N + 20)
    groups = None
    if option == "student_t":
        y = y + 3.0 * (rows == 3) - 2.5 * (rows == 9)
    elif option == "censored":
        limit = np.quantile(y, 0.3)
        y = np.array([f"<{limit}" if value < limit else value for value in y], dtype=object)
    elif option == "covariates and groups":
        X, groups = X.assign(heat=np.sin(rows), kind=np.where(rows % 2, "a", "b")), rows[:N] % 5
        y = y + 0.5 * np.sin(rows) + 0.4 * (rows % 2) + 0.15 * (rows % 5)
    model = bc.CustomGP(build) if option == "custom" else bc.GPR(**OPTIONS[option])
    return model.set_params(random_state=0).fit(X[:N], y[:N], groups=groups), X[N:]


def compare(option: str) -> str:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    model, new = fitted(option)
    with model.pymc_model() as definition:
        # A short run spends too little or too much time in the narrow arm of a sum.
        length = 4000 if option == "sum" else 1000
        stock = pm.sample(
            length, chains=2, cores=1, target_accept=0.95, random_seed=0, progressbar=False
        )
        conditional = definition.gp.conditional("new", model.pymc_inputs(new), pred_noise=True)
    names = [name for name in model.idata_["posterior"] if name in stock["posterior"]]
    ours, theirs = (
        az.summary(np.log(tree["posterior"].to_dataset()[names]), round_to="none")
        for tree in (model.idata_, stock)
    )
    gaps = np.abs(ours["mean"].to_numpy() - theirs["mean"].to_numpy())
    errors = np.hypot(ours.mcse_mean.to_numpy(), theirs.mcse_mean.to_numpy())

    variables = [v for v in definition.free_RVs if v is not conditional]
    moments = pm.compile(variables, conditional.owner.inputs[-2:], mode="FAST_COMPILE")
    draws = az.extract(stock, keep_dataset=True).transpose("sample", ...)
    some = range(0, 2 * length, length // 250)
    each = [moments(*(draws[v.name].values[i] for v in variables)) for i in some]
    means, variances = np.array([(mean, cov.diagonal()) for mean, cov in each]).transpose(1, 0, 2)
    sd, result = np.sqrt(variances.mean(axis=0) + means.var(axis=0)), model.predictive(new)
    return (
        f"| {option} | {np.max(gaps / errors):.1f} | {np.max(gaps / theirs.sd.to_numpy()):.2f} | "
        f"{np.max(np.abs(result.estimate.values - means.mean(axis=0)) / sd):.3f} | "
        f"{np.max(np.abs(result.sd.values / sd - 1)):.3f} | {model.converged_} |"
    )


if __name__ == "__main__":
    print("The largest gaps. Parameters are on the log scale, and predictions are for 20 spectra.")
    print("| Option | Mean, in MCSE | Mean, in sd | Estimate, in sd | Predictive sd | Converged |")
    jobs = (delayed(compare)(option) for option in sys.argv[1:] or OPTIONS)
    for row in Parallel(-1, return_as="generator")(jobs):
        print(row, flush=True)
