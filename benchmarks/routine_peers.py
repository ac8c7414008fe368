"""What 0.1 makes of the changes in routine_shifts.csv, for routine_adapt.py to compare with.

It writes routine_peers.csv, in about ten minutes.
"""

from pathlib import Path

import pandas as pd
from harness import SHARED_DATA, python, released

HERE = Path(__file__).resolve().parent


def measure() -> None:
    import numpy as np
    import protocol

    import bayescal as bc

    rows, fitted = [], {}
    for task in protocol.tasks(HERE / "routine_shifts.csv"):
        for seed in protocol.SEEDS:
            calibration, checks, rest = protocol.split(task, seed)
            key, y = (task.task, calibration.values.tobytes()), rest.y.values
            if key not in fitted:
                linear = bc.choose_preprocessing(calibration, "y", random_state=0)
                fitted = {key: (linear, bc.AutoGPR(random_state=0).fit(calibration, "y"))}
            linear, auto = fitted[key]
            bias = np.mean(linear.predict(checks) - checks.y.values)
            found = bc.update(auto, checks, "y").predictive(rest)
            lower, upper = found.lower.values, found.upper.values
            miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
            errors = np.array([linear.predict(rest) - bias, found.estimate.values]) - y
            score = np.mean(upper - lower + 40 * miss)
            rows.append((task.task, seed, *np.sqrt(np.mean(errors**2, axis=1)), score))
    names = ["task", "seed", "pls_bias", "auto_update", "update_interval_score"]
    table = pd.DataFrame(rows, columns=names)
    table.to_csv(HERE / "routine_peers.csv", index=False, float_format="%.5g")


if __name__ == "__main__":
    paths = [str(HERE), str(SHARED_DATA)]
    program = f"import sys; sys.path += {paths}; import routine_peers; routine_peers.measure()"
    python(released(), "-c", program)
