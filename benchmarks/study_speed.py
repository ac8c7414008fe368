"""The paper's study on 1240 × 239 simulated spectra, against the same from scikit-learn's parts.

Three models on random splits with 360 calibration samples, and a learning curve on each split.
On both sides, the curve's last point is the comparison at 360, and BLAS has one thread. Time is
proportional to the number of splits, so --splits 1 gives the ratio sooner.
"""

import argparse
import time
import warnings

import numpy as np
from harness import report
from scipy.signal import savgol_filter
from scipy.spatial.distance import pdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import bayescal as bc
from bayescal.evaluation.resampling import Resampler

SIZES = (30, 60, 120, 240, 360)


def ours(data, n_splits, inference, sizes=SIZES):
    steps = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]
    models = {
        "PLSR": bc.PLSR(preprocess=steps),
        "LS-SVM": bc.LSSVM(preprocess=steps),
        "GPR": bc.GPR(preprocess=steps, inference=inference),
    }
    curve = bc.learning_curve(models, data.spectra, "nitrogen", n_splits=n_splits, sizes=sizes)
    return curve.summary.rmsep.values[-1]


def peer_models(X):
    distance = np.median(pdist(X))
    search = {"cv": KFold(10, shuffle=True, random_state=0), "scoring": "neg_mean_squared_error"}
    factors = {"n_components": range(1, min(25, int(0.9 * len(X)) - 1) + 1)}
    widths = distance * np.geomspace(0.5, 100, 15)
    grid = {"gamma": 0.5 / widths**2, "alpha": np.geomspace(1e-9, 1, 15)}
    kernel = 1.0 * RBF(distance, (1e-2 * distance, 1e3 * distance)) + WhiteKernel(0.1, (1e-8, 10))
    return [
        GridSearchCV(PLSRegression(scale=False), factors, **search),
        GridSearchCV(KernelRidge(kernel="rbf"), grid, **search),
        GaussianProcessRegressor(kernel, normalize_y=True),
    ]


@threadpool_limits.wrap(limits=1)
def peer(data, n_splits, sizes=SIZES):
    X = savgol_filter(scale(data.spectra.values, axis=1), 5, 2, deriv=1)
    y = data.nitrogen.values
    errors = np.empty((n_splits, len(sizes), 3))
    splits = Resampler(data.spectra, y, None, None, 0).splits(n_splits, sizes[-1])
    for split, rows_of in enumerate(splits):
        order, held_out = rows_of.calibration, rows_of.validation
        for step, size in enumerate(sizes):
            rows = order[:size]
            level = y[rows].mean()
            for number, model in enumerate(peer_models(X[rows])):
                estimate = level + model.fit(X[rows], y[rows] - level).predict(X[held_out])
                errors[split, step, number] = root_mean_squared_error(y[held_out], estimate)
    return errors[:, -1].mean(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    def timed(name, work):
        start = time.perf_counter()
        errors = work()
        elapsed = time.perf_counter() - start
        print(f"{name}: RMSEP of PLSR, LS-SVM and GPR {errors.round(4)}", flush=True)
        return elapsed

    other, data = bc.datasets.simulate(100, 50, random_state=1), bc.datasets.simulate()
    ours(other, 1, "nuts", sizes=(30,))
    for model in peer_models(other.spectra.values):
        getattr(model, "estimator", model).fit(other.spectra.values, other.nitrogen.values)
    reference = timed("scikit-learn", lambda: peer(data, args.splits))
    for inference in ("evidence", "nuts"):
        elapsed = timed(inference, lambda: ours(data, args.splits, inference))  # noqa: B023
        report(
            f"The paper's study, {args.splits} split(s), GPR by {inference}", elapsed, reference, 10
        )


if __name__ == "__main__":
    main()
