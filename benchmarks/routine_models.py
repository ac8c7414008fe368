"""The models that the benchmarks of routine use run on, by name."""

import argparse
import logging

import pandas as pd

import bayescal as bc

STEPS = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]
MODELS = {
    "PLSR": lambda: bc.PLSR(preprocess=STEPS, random_state=0),
    "PLSR-raw": lambda: bc.PLSR(random_state=0),
    "GPR": lambda: bc.GPR(preprocess=STEPS, inference="map", random_state=0),
    "GPR-raw": lambda: bc.GPR(inference="map", random_state=0),
    "GPR-nuts": lambda: bc.GPR(preprocess=STEPS, random_state=0),
    "LSSVM": lambda: bc.LSSVM(preprocess=STEPS, random_state=0),
    "AutoGPR": lambda: bc.AutoGPR(random_state=0),
}


def options(description: str, models: list[str], splits: int) -> argparse.Namespace:
    """The command line's ``models`` and ``splits``, given their defaults."""
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=models)
    parser.add_argument("--splits", type=int, default=splits)
    return parser.parse_args()


def show(title: str, table: pd.DataFrame, form: str = "{:.1f}") -> None:
    print(f"\n{title}\n{table.to_string(float_format=form.format, na_rep='–')}", flush=True)
