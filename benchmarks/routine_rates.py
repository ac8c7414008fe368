"""Whether validate, monitor and decide keep their stated rates.

The validation tests should fail 5% of sound calibrations, and specification probabilities should be
within 5 points of the frequencies on tablet assay.
"""

import numpy as np
import pandas as pd
from routine_models import MODELS, options, show
from yardstick import task_split

import bayescal as bc

SIMULATIONS = 1000
#: Milligrams. One specification leaves a few dozen tablets in a bin, so its table is noisy.
SPECIFICATIONS = {
    "lower limits from 160 to 225": [(limit, None) for limit in np.arange(160, 226, 2.5)],
    "200 ± 5%": [(190, 210)],
    "195 ± 5%": [(185.25, 204.75)],
}
BINS = [0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1]


def mixtures(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Linear mixtures of three bands, whose references have a normal error."""
    bands = np.exp(-0.5 * ((np.arange(40) - np.array([[10], [20], [28]])) / 5) ** 2)
    amounts = rng.normal(10, 1, (n, 3))
    return amounts @ bands + rng.normal(0, 0.01, (n, 40)), amounts[:, 0] + rng.normal(0, 0.2, n)


def simulated_rates() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for _ in range(SIMULATIONS):
        model = bc.PLSR(n_components=3, random_state=0).fit(*mixtures(400, rng))
        for n in (20, 60):
            X, y = mixtures(n, rng)
            failed = ~bc.validate(model, X, y)["tests"]["passed"].to_series()
            alarm = not bc.monitor(model, X, y).attrs["in_control"]
            rows.append({"samples": n, **failed, "any": failed.any(), "monitor": alarm})
    return 100 * pd.DataFrame(rows).groupby("samples").mean()


def reliability(name: str, splits: int) -> pd.DataFrame:
    parts = []
    cases = [(kind, limits) for kind, several in SPECIFICATIONS.items() for limits in several]
    for seed in range(splits):
        calibration, test = task_split("tablet-assay", seed)
        model, y = MODELS[name]().fit(calibration, "y"), test.y.values
        for kind, (lower, upper) in cases:
            stated = bc.decide(model, test, lower=lower, upper=upper)["samples"]["probability"]
            met = (y >= (lower or -np.inf)) & (y <= (upper or np.inf))
            parts.append(pd.DataFrame({"kind": kind, "stated": stated.values, "met": met}))
    every = pd.concat(parts, ignore_index=True)
    binned = every.groupby(["kind", pd.cut(every.stated.rename("bin"), BINS, include_lowest=True)])
    table = 100 * binned.mean()
    return table.assign(gap=table.met - table.stated, cases=binned.size())


if __name__ == "__main__":
    args = options(__doc__, ["GPR", "PLSR"], splits=20)
    for name in args.models:
        show(f"{name}: reliability on tablet assay, %", reliability(name, args.splits))
    if "PLSR" in args.models:
        show(f"% of {SIMULATIONS} sound calibrations that fail", simulated_rates())
