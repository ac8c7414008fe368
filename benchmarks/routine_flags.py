"""How often ordinary and foreign spectra are flagged, over repeated splits of the real sets.

The targets are at most 6% of ordinary held-out spectra, and at least 95% of foreign ones.
"""

import numpy as np
import pandas as pd
from routine_models import MODELS, options, show
from yardstick import TASKS, read_set, task_split

TASKS |= {
    "gasoline-octane": ("gasoline.csv", "octane", None),
    "soil-carbon": ("soil_neospectra_spain.csv", "OC", None),
}
# A small set has few held-out spectra, so it is split more often.
SMALL = ("corn-protein", "dough-fat", "gasoline-octane")


def faults(spectra: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    n, p = spectra.shape
    spiked = spectra.copy()
    spiked[np.arange(n), rng.integers(p, size=n)] += 0.25 * np.ptp(spectra, axis=1)
    ceiling = np.quantile(spectra, 0.9, axis=1, keepdims=True)
    return {
        "spike": spiked,
        "saturated": np.minimum(spectra, ceiling),
        "shifted": np.pad(spectra, ((0, 0), (3, 0)), "edge")[:, :p],
        "flat": np.repeat(spectra.mean(axis=1, keepdims=True), p, axis=1),
    }


def other_materials(file: str, spectra: np.ndarray) -> np.ndarray:
    """Spectra of other sets, given the axis, the level and the contrast of these."""
    places, rows = np.linspace(0, 1, spectra.shape[1]), []
    for other in sorted({"corn.csv", "gasoline.csv", "tecator.csv", "biscuit_dough.csv"} - {file}):
        own = read_set(other).values[:10]
        own = np.array([np.interp(places, np.linspace(0, 1, own.shape[1]), row) for row in own])
        rows.append((own - own.mean()) / own.std() * spectra.std() + spectra.mean())
    return np.vstack(rows)


def flagged(model: str, task: str, seed: int) -> dict[str, float]:
    calibration, held_out = task_split(task, seed)
    fitted = MODELS[model]().fit(calibration, "y")
    kinds = {"ordinary": held_out.values, **faults(held_out.values, np.random.default_rng(seed))}
    kinds["other materials"] = other_materials(TASKS[task][0], held_out.values)
    if TASKS[task][0].startswith("nirsoil"):
        kinds["corn"] = read_set("corn.csv").values
    return {k: 100 * float(fitted.predictive(X).out_of_domain.mean()) for k, X in kinds.items()}


if __name__ == "__main__":
    args = options(__doc__, ["PLSR", "PLSR-raw", "GPR", "GPR-raw"], splits=5)
    for model in args.models:
        rates = {
            task: pd.DataFrame(
                flagged(model, task, seed)
                for seed in range(args.splits * (1 + 3 * (task in SMALL)))
            ).mean()
            for task in TASKS
        }
        show(f"{model}: % flagged", pd.DataFrame(rates).T)
