"""GPR against stock PyMC and scikit-learn, side by side.

python benchmarks/gp_speed.py [stock] [point] [large] [predict] [hard]     (all by default)

``stock`` takes some minutes, nearly all of them PyMC's. It also times AutoGPR on 700 channels.
"""

import logging
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import peak_gigabytes, report, seconds
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from yardstick import task_split

import bayescal as bc
from bayescal.core.distances import median_distance

STEPS = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]


def pretreated(spectra):
    for step in STEPS:
        spectra = step.fit_transform(spectra)
    return spectra


def real(task: str) -> tuple[np.ndarray, np.ndarray]:
    calibration = task_split(task, 0)[0]
    return pretreated(calibration).values, calibration.y.values


def simulated(n_samples: int, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    data = bc.datasets.simulate(n_samples, random_state=seed)
    return pretreated(data.spectra).values, data.nitrogen.values


def like(X: np.ndarray, n_rows: int) -> np.ndarray:
    """New spectra between pairs of these."""
    return X[np.random.default_rng(0).integers(len(X), size=(2, n_rows))].mean(axis=0)


def ours(X, y, inference="nuts"):
    model = bc.GPR(inference=inference, random_state=0).fit(X, y)
    assert model.converged_ and "cross_validation" in model.idata_
    return model


def scikit_learn(X, y):
    unit = median_distance(X)
    kernel = ConstantKernel(1.0, (1e-5, 1e8)) * RBF(unit, (unit / 1e3, unit * 1e4))
    kernel += WhiteKernel(0.1, (1e-10, 10))
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)


def stock_nuts(model, draws=1000):
    import pymc as pm

    options = {"chains": 4, "nuts_sampler": "nutpie", "progressbar": False, "random_seed": 0}
    return pm.sample(draws, model=model.pymc_model(), **options)


def against_stock() -> None:
    stock_nuts(ours(*simulated(30)), draws=50)
    X, y = real("wheat-protein")
    model = ours(X, y)
    peer = seconds(lambda: stock_nuts(model))
    report("NUTS fit, 360 wheat spectra", seconds(lambda: ours(X, y), 5), peer, 200)
    report("The same as a `bayescal fit` process", whole_process(X, y), peer, 40)
    bc.AutoGPR().fit(*simulated(60))
    soil = task_split("soil-nitrogen", 0)[0]
    auto = seconds(lambda: bc.AutoGPR(random_state=0).fit(soil, "y").idata_, 3)
    report("AutoGPR fit, 360 × 700, against that run of one GP", auto, peer, 40)


def whole_process(X: np.ndarray, y: np.ndarray) -> float:
    with tempfile.TemporaryDirectory() as folder:
        header = ",".join(["y", *(str(850 + 2 * channel) for channel in range(X.shape[1]))])
        table = np.column_stack([y, X])
        np.savetxt(Path(folder, "cal.csv"), table, delimiter=",", header=header, comments="")
        command = [sys.executable, "-m", "bayescal", "fit", "cal.csv", "--target", "y"]
        command += ["--model", "gpr", "-o", "model.nc"]

        def run() -> None:
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        run()
        return seconds(run, 3)


def against_point_estimates(X, y, name: str, repeats: int, targets: dict[str, float]) -> None:
    scikit_learn(*simulated(100, seed=2))
    peer = seconds(lambda: scikit_learn(X, y), repeats)
    for inference, target in targets.items():
        ours(*simulated(100, seed=2), inference)
        time = seconds(lambda inference=inference: ours(X, y, inference), max(repeats, 3))
        report(f"{inference} fit, {name}", time, peer, target)


def point() -> None:
    targets = {"map": 4, "evidence": 4}
    against_point_estimates(*real("wheat-protein"), "360 wheat spectra", 7, targets)


def large() -> None:
    targets = {"map": 5, "evidence": 5, "nuts": 2}
    against_point_estimates(*simulated(2000), "2,000 spectra", 1, targets)
    peak = peak_gigabytes("from gp_speed import *; ours(*simulated(2000))")
    print(f"Peak memory of a process that fits 2,000 spectra by NUTS: {peak:.2f} GB (target 2)")


def stock_conditionals(model, new: np.ndarray, every: int = 20) -> tuple[float, float]:
    """Seconds for ``conditional`` at all the draws, and for its means and variances alone.

    Every draw costs the same, so some are timed. Compiling is not counted.
    """
    import pymc as pm

    stock, inputs = model.pymc_model(), model.pymc_inputs(new)
    parameters, draws = list(stock.free_RVs), np.exp(model.trace_.points[::every])
    with stock:
        conditional = stock.gp.conditional("new", inputs, pred_noise=True)
        moments = stock.gp._predict_at(inputs, diag=True, pred_noise=True)

    def timed(outputs) -> float:
        function = pm.compile(parameters, outputs)
        function(*draws[0])
        return every * seconds(lambda: [function(*draw) for draw in draws])

    return timed(conditional), timed(moments)


def predict() -> None:
    X, y = real("wheat-protein")
    model, peer = ours(X, y), scikit_learn(X, y)
    new = like(X, 880)
    model.predictive(X)
    time = seconds(lambda: model.predictive(new), 9)
    conditional, moments = stock_conditionals(model, new)
    report("`predictive`, 880 spectra, 4,000 draws", time, conditional, 1000)
    print(f"Stock means and variances alone: {moments:.3g} s, {moments / time:.0f}× ours")
    for n_rows, repeats in ((1, 501), (10_000, 7)):
        new = like(X, n_rows)
        time, other = (seconds(lambda m=m, x=new: m.predict(x), repeats) for m in (model, peer))
        report(f"`predict` of a NUTS fit, {n_rows:,} spectra", time, other, 1)


def hard() -> None:
    """NUTS on hard data against clean data, on sets that the sampler was not tuned on."""
    sets = {"soil": real("soil-nitrogen"), "dough": real("dough-fat"), "simulated": simulated(2000)}
    ours(simulated(40)[0], np.arange(40.0) % 7)
    for name, (X, y) in sets.items():
        typo = np.arange(len(y)) == 5
        kinds = {
            "a tenfold typo": np.where(typo, 10 * y, y),
            "a hundredfold typo": np.where(typo, 100 * y, y),
            "two classes": 1.0 * (y > np.median(y)),
            "no signal": np.random.default_rng(0).permutation(y),
        }
        clean = seconds(partial(ours, X, y), 3)
        times = (f"{kind} {seconds(partial(ours, X, v)) / clean:.1f}×" for kind, v in kinds.items())
        print(f"{name}, {len(y)} samples, {clean:.2f} s when clean:", ", ".join(times), flush=True)


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    parts = {
        "stock": against_stock,
        "point": point,
        "large": large,
        "predict": predict,
        "hard": hard,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
