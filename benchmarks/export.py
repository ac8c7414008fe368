"""What exporting AutoGPR loses on the 27 tasks, and how fast the export predicts.

python benchmarks/export.py [fidelity|speed] [--models DIR]

DIR holds the models that autogpr_tasks.py saved. Without it they are fitted.
"""

import argparse
import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from autogpr_tasks import TASKS, fit, protocol, score
from harness import TODAY, python, released, report, seconds

import bayescal as bc
from bayescal.evaluation.metrics import rmsep

#: The files whose tasks the distilling was designed on.
DESIGNED_ON = {
    TASKS[name].file
    for name in (
        *("meat-fat", "soil-nitrogen", "cane-sugar", "grain-protein", "wheat-protein"),
        *("handheld-carbon", "milk-lactose", "forage-fibre"),
    )
}
#: Each is timed in a new process, where no thread of an earlier fit is still busy.
_TIMED = """
import timeit, bayescal as bc
X = bc.read_spectra("one.csv").spectra
{}
print(min(timeit.repeat(work, number=100, repeat=9)) / 100)
"""
_PREDICTIVE = 'model = bc.load("old.nc"); work = lambda: model.predictive(X)'
_ONNX = """
import onnxruntime
session, inputs = onnxruntime.InferenceSession("new.onnx"), {"spectra": X.values}
work = lambda: session.run(None, inputs)
"""


def fidelity(folder: Path, models: Path | None) -> None:
    rows = {}
    for name, task in TASKS.items():
        split = protocol.split(task, 0)
        model = bc.load(models / f"{name}-0.nc") if models else fit(split.calibration)
        took = seconds(partial(bc.export, model, folder / "out.nc"))
        exported, new = bc.export(folder / "out.nc", folder / "out.onnx"), split.validation
        full, small, wanted = score(model, new), score(exported, new), exported.predictive(new)
        session = onnxruntime.InferenceSession(folder / "out.onnx")
        found = session.run(None, {"spectra": new.values})
        names = [output.name for output in session.get_outputs()]
        gaps = [np.abs(1.0 * a - wanted[n].values).max() for n, a in zip(names, found, strict=True)]
        whole = model.predictive(new)
        rows[name] = {
            "spectra": len(new),
            "anchors": exported.loss_.n_anchors,
            "stated rise %": 100 * exported.loss_.rmsep_rise,
            "estimates' gap / sd": rmsep(((wanted.estimate - whole.estimate) / whole.sd).values),
            "sds' gap %": 100 * rmsep((wanted.sd / whole.sd).values - 1),
            "RMSEP rise %": 100 * (small["rmsep"] / full["rmsep"] - 1),
            "coverage change": small["coverage"] - full["coverage"],
            "ONNX gap / sd": max(gaps) / float(split.calibration.y.std()),
            ".nc MB": (folder / "out.nc").stat().st_size / 1e6,
            ".onnx MB": (folder / "out.onnx").stat().st_size / 1e6,
            "seconds": took,
        }
        print(name, rows[name], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    print(table.to_string(float_format="{:.3g}".format))
    used = np.array([TASKS[name].file in DESIGNED_ON for name in table.index])
    for title, part in (("All", table), ("Designed on", table[used]), ("Others", table[~used])):
        summary = part.agg(["mean", "median", "min", "max"])
        print(f"\n{title}: {len(part)} tasks\n{summary.to_string(float_format='{:.3g}'.format)}")


def speed(folder: Path, _: Path | None) -> None:
    for name in ("wheat-protein", "forage-fibre", "cassava-carotene"):
        X = protocol.split(TASKS[name], 0).calibration
        table = X.to_pandas().assign(y=X.y.values)
        table.to_csv(folder / "cal.csv", index=False)
        table[:1].to_csv(folder / "one.csv", index=False)
        old, new = (partial(python, package, folder=folder) for package in (released(), TODAY))
        old("-m", "bayescal", "fit", "cal.csv", "-t", "y", "-o", "old.nc")
        bc.export(bc.export(fit(X), folder / "new.nc"), folder / "new.onnx")
        ours = float(new("-c", _TIMED.format(_ONNX)))
        size = "{} × {}".format(*X.shape)
        peer = float(old("-c", _TIMED.format(_PREDICTIVE)))
        report(f"One spectrum in ONNX Runtime, against 0.1's predictive, {size}", ours, peer, 10)
        commands = [
            partial(run, "-m", "bayescal", "predict", f"{stem}.nc", "one.csv", "-o", f"{stem}.csv")
            for run, stem in ((new, "new"), (old, "old"))
        ]
        times = np.median([list(map(seconds, commands)) for _ in range(11)], axis=0)
        report(f"bayescal predict with an exported file, against 0.1's, {size}", *times, 2)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=["fidelity", "speed"])
    parser.add_argument("--models", type=Path)
    arguments = parser.parse_args()
    for part in (fidelity, speed):
        if arguments.part in (None, part.__name__):
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch), arguments.models)
