"""Seconds for the public functions and the commands, on small, usual and large simulated sets.

python benchmarks/sweep.py [python] [own] [commands] [ROWSxCHANNELS ...]
"""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import seconds

import bayescal as bc

SHAPES = ("60x100", "400x700", "4000x700")
STEPS = [bc.SNV(), bc.SavitzkyGolay(window=7, polyorder=2, deriv=1)]
MODELS = {
    "PLSR": partial(bc.PLSR, preprocess=STEPS),
    "PCR": partial(bc.PCR, preprocess=STEPS),
    "LSSVM": partial(bc.LSSVM, preprocess=STEPS),
    "GPR, MAP": partial(bc.GPR, preprocess=STEPS, inference="map"),
    "GPR": partial(bc.GPR, preprocess=STEPS),
    "AutoGPR": bc.AutoGPR,
}
COMMANDS = {
    "inspect": "inspect old.csv",
    "fit --model plsr": "fit old.csv -t nitrogen --model plsr -o pls.nc",
    "fit": "fit old.csv -t nitrogen -o model.nc",
    "predict": "predict model.nc new.csv -o out.csv",
    "validate": "validate model.nc new.csv -o validation.html",
    "export": "export model.nc -o exported.onnx",
    "fit --report": "fit old.csv -t nitrogen -o reported.nc --report calibration.html",
    "decide": "decide model.nc new.csv --lower 3",
    "monitor": "monitor model.nc new.csv -t nitrogen",
    "adapt": "adapt model.nc checks.csv --unlabeled new.csv -o adapted.nc",
}

type Works = Iterator[tuple[str, Callable[[], object]]]


def in_python(old, new, folder: Path) -> Works:
    yield "read_spectra", lambda: bc.read_spectra(folder / "old.csv")
    yield "split, duplex", lambda: bc.split(old, method="duplex")
    steps = [*STEPS, bc.MSC(), bc.EMSC(), bc.Detrend(), bc.Resample(step=5), bc.SelectRange(1000)]
    yield "seven steps", lambda: [step.fit_transform(old) for step in steps]
    yield "choose_preprocessing", lambda: bc.choose_preprocessing(old, "nitrogen")
    models = {name: make(random_state=0) for name, make in MODELS.items()}
    for name, model in models.items():
        yield f"{name}: fit", partial(model.fit, old, "nitrogen")
        yield f"{name}: predictive", partial(model.predictive, new)
    auto = models["AutoGPR"]
    yield "AutoGPR: save", lambda: auto.save(folder / "model.nc")
    yield "AutoGPR: load", lambda: bc.load(folder / "model.nc")
    yield "AutoGPR: joint draws", lambda: auto.sample_posterior_predictive(new)
    checks, moved = new[:10], 1.02 * new + 0.01
    pairs = [row // 2 for row in range(len(new))]
    yield "AutoGPR: per sample", lambda: auto.predictive(new, replicates=pairs)
    yield "AutoGPR: elpd", auto.elpd
    yield "validate", lambda: bc.validate(auto, new)
    yield "decide", lambda: bc.decide(auto, new, lower=float(new.nitrogen.mean()))
    yield "monitor", lambda: bc.monitor(auto, new, "nitrogen")
    yield "check_batch", lambda: bc.check_batch(auto, new)
    yield "correct", lambda: bc.correct(auto, checks, "nitrogen")
    yield "adapt", lambda: bc.adapt(auto, moved[:10], "nitrogen", unlabeled=moved[10:])
    yield "transfer", lambda: bc.transfer(auto, new[:20], moved[:20])
    yield "select", lambda: bc.select(auto, new, 10)
    yield "update", lambda: bc.update(auto, checks, "nitrogen")
    yield "export", lambda: bc.export(auto, folder / "exported.nc")
    yield "export, again as ONNX", lambda: bc.export(folder / "exported.nc", folder / "out.onnx")
    yield "calibration_page", lambda: bc.report.calibration_page(auto).write(folder / "page.html")
    table = auto.predictive(new)
    yield "write_predictions", lambda: bc.write_predictions(table, folder / "out.xlsx")
    yield "PLSR: fit with unlabeled", lambda: MODELS["PLSR"]().fit(old, "nitrogen", unlabeled=new)
    results = []
    yield "compare", lambda: results.append(bc.compare(models, new, "nitrogen"))
    yield "comparison_page", lambda: bc.report.comparison_page(results[0], models)
    yield "plot_spectra", lambda: bc.plots.plot_spectra(old).figure.canvas.draw()
    linear = [MODELS["PLSR"](), MODELS["PCR"]()]
    yield "repeated_splits, linear", lambda: bc.repeated_splits(linear, old, "nitrogen")
    plt.close("all")


def build(X):
    import pymc as pm

    shape = pm.gp.cov.Matern52(X.shape[1], pm.LogNormal("length_scale", 0, 2))
    gp = pm.gp.Marginal(cov_func=pm.LogNormal("signal_sd", 1, 2) ** 2 * shape)
    return gp, pm.LogNormal("noise_sd", -2, 1.5)


def own_models(old, new, folder: Path) -> Works:
    """By NUTS, but for ``CustomGP``, which is exact, on thousands of samples."""
    k, y, rows = bc.kernels, old.nitrogen.values, np.arange(len(old))
    old = old.assign_coords(cup=("sample_id", rows % 2 == 0), heat=("sample_id", np.sin(rows)))
    limit, gp = np.quantile(y, 0.3), partial(bc.GPR, preprocess=STEPS, random_state=0)
    limits = np.array([f"<{limit}" if value < limit else value for value in y], dtype=object)
    yield "GPR, two kernels", lambda: gp(kernel=k.RBF() + k.Linear()).fit(old, y)
    yield "GPR, two covariates", lambda: gp(covariates=["cup", "heat"]).fit(old, y)
    yield "GPR, five groups", lambda: gp().fit(old, y, groups=rows % 5)
    yield "GPR, Student's t", lambda: gp(noise="student_t").fit(old, y)
    yield "GPR, censored", lambda: gp().fit(old, limits)
    yield "AutoGPR, Student's t", lambda: bc.AutoGPR(noise="student_t").fit(old, y)
    yield "AutoGPR, censored", lambda: bc.AutoGPR().fit(old, limits)
    inference = "nuts" if len(old) < 1000 else "map"
    yield "CustomGP", lambda: bc.CustomGP(build, preprocess=STEPS, inference=inference).fit(old, y)


def as_commands(old, new, folder: Path) -> Works:
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    for name, line in COMMANDS.items():
        yield f"bayescal {name}", partial(run, [sys.executable, "-m", "bayescal", *line.split()])


def measure(shape: str, interfaces: list[Callable[..., Works]]) -> dict[str, float]:
    rows, channels = map(int, shape.split("x"))
    sets = [bc.datasets.simulate(rows, channels, random_state=seed).spectra for seed in (11, 12)]
    with tempfile.TemporaryDirectory() as folder:
        for name, X in zip(("old", "new", "checks"), [*sets, sets[1][:10]], strict=True):
            table = pd.concat([X.nitrogen.to_series(), X.to_pandas()], axis=1)
            table.to_csv(Path(folder, f"{name}.csv"), float_format="%.6f")
        times = {}
        for name, work in chain(*(each(*sets, Path(folder)) for each in interfaces)):
            times[name] = seconds(work)
            print(f"{shape}, {name}: {times[name]:.2f} s", file=sys.stderr, flush=True)
        return times


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    known = {"python": in_python, "own": own_models, "commands": as_commands}
    chosen = [known[word] for word in sys.argv[1:] if word in known] or list(known.values())
    measure("40x30", [each for each in chosen if each is not as_commands])
    shapes = [word for word in sys.argv[1:] if word not in known] or SHAPES
    times = pd.DataFrame({shape: measure(shape, chosen) for shape in shapes})
    print(times.to_string(float_format=lambda time: f"{time:.{2 if time < 1 else 1}f}"))
