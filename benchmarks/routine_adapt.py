"""A new season, product or instrument from ten references: every figure of docs/new-conditions.md.

The method was designed on the first 14 changes and on half of those in routine_shifts.csv. The
other half was set aside. ``speed`` is the only timed part. The others take some minutes each, and
less with a ``--cache`` of fitted models.
"""

import argparse
import hashlib
import logging
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from harness import SHARED_DATA, report, seconds
from routine_flags import faults, other_materials
from routine_models import MODELS, show

import bayescal as bc
from bayescal.evaluation.metrics import rmsep

sys.path.insert(0, str(SHARED_DATA))
import protocol

HERE = Path(__file__).parent
PEERS = pd.concat(map(pd.read_csv, [SHARED_DATA / "peers.csv", HERE / "routine_peers.csv"]))
PEERS = PEERS.groupby("task").mean()
ORDINARY = [task for task in protocol.tasks() if not task.new]
FURTHER = protocol.tasks(HERE / "routine_shifts.csv")
#: One of each pair of neighbours in the list.
DRAWN = np.arange(0, len(FURTHER), 2) + np.random.default_rng(15).integers(
    2, size=len(FURTHER) // 2
)
SHIFTS = {
    "first": [task for task in protocol.tasks() if task.new],
    "design": [task for row, task in enumerate(FURTHER) if row not in DRAWN],
    "aside": [FURTHER[row] for row in DRAWN],
}
SIZES, FRESH_SIZES = (3, 5, 10, 20, 50), (10, 20, 30, 50, 100)
#: At least this many samples are left to validate on.
LEFT = 15
SHARES = ("faulty", "other materials", "alarms")


@cache
def case(task, seed):
    """The fitted model, the checks and the validation spectra."""
    calibration, checks, validation = protocol.split(task, seed)
    digest = hashlib.sha256(calibration.values.tobytes() + task.target.encode()).hexdigest()[:12]
    if digest not in FITTED:
        path = ARGS.cache and ARGS.cache / f"{ARGS.model}-{digest}.nc"
        if path and path.exists():
            FITTED[digest] = bc.load(path)
        else:
            FITTED[digest] = MODELS[ARGS.model]().fit(calibration, "y")
            if path:
                FITTED[digest].save(path)
    return FITTED[digest], checks, validation


def scores(model, X):
    found, y = model.predictive(X), X.y.values
    miss = np.maximum(found.lower.values - y, 0) + np.maximum(y - found.upper.values, 0)
    return {
        "rmsep": rmsep(found.estimate.values - y),
        "stated": model.rmsecv_,
        "coverage": 100 * np.mean(miss == 0),
        "score": float((found.upper - found.lower + 40 * miss).mean()),
        "flagged": 100 * float(found.out_of_domain.mean()),
    }


def by_task(tasks, measure, seeds=protocol.SEEDS):
    """Means over the seeds."""
    rows = {t.task: pd.DataFrame(measure(t, s) for s in seeds).mean() for t in tasks}
    return pd.DataFrame(rows).T


def geometric(values):
    return np.exp(np.log(values).mean())


def accuracy(tasks):
    ways = {
        "adapt": lambda model, checks, rest: bc.adapt(model, checks, "y", unlabeled=rest),
        "adapt, no unlabeled": lambda model, checks, rest: bc.adapt(model, checks, "y"),
        "correct": lambda model, checks, rest: bc.correct(model, checks, "y"),
        "update": lambda model, checks, rest: bc.update(model, checks, "y"),
    }
    summary = {}
    for name in ARGS.ways or ways:

        def measure(task, seed, way=ways[name]):
            new, rest = way(*case(task, seed)), case(task, seed)[2]
            foreign = faults(rest.values[:60], np.random.default_rng(seed)).values()
            caught = [new.predictive(X).out_of_domain.mean() for X in foreign]
            others = new.predictive(other_materials(task.file, rest.values)).out_of_domain.mean()
            shares = np.mean(caught), float(others), bc.check_batch(new, rest).moved
            return scores(new, rest) | dict(zip(SHARES, 100 * np.array(shares), strict=True))

        table = by_task(tasks, measure)
        table["gain"] = PEERS.pls_bias / table.rmsep
        table["better score"] = PEERS.update_interval_score / table.score
        table["over 0.1"] = PEERS.auto_update / table.rmsep
        show(name, table, "{:.3g}")
        parts = {which: table.loc[[t.task for t in SHIFTS[which]]] for which in ARGS.shifts}
        for which, rows in (parts | {"all": table}).items():
            summary[name, which] = {
                "gain": geometric(rows.gain),
                "gain of 0.1's update": geometric((PEERS.pls_bias / PEERS.auto_update)[rows.index]),
                "median over 0.1": rows["over 0.1"].median(),
                "worst coverage": rows.coverage.min(),
                "better score": geometric(rows["better score"]),
                "stated / RMSEP": geometric(rows.stated / rows.rmsep),
                **rows[["coverage", "flagged", *SHARES]].mean(),
            }
    show("Summary", pd.DataFrame(summary).T, "{:.3g}")


def pooled(task, seed):
    """All the new samples in a random order, as a first part and those left to validate on."""
    model, checks, rest = case(task, seed)
    new = xr.concat([checks, rest], "sample_id")
    new = new[np.random.default_rng(seed).permutation(len(new))]
    n_first = min(len(new) - max(LEFT, len(new) // 4), max(FRESH_SIZES))
    return model, new[:n_first], new[n_first:]


def large_enough(tasks):
    return [task for task in tasks if len(pooled(task, 0)[1]) >= LEFT]


def curve(tasks):
    def measure(task, seed):
        model, first, rest = pooled(task, seed)
        both, found = xr.concat([first, rest], "sample_id"), {}
        for n in (n for n in SIZES if n <= len(first)):
            adapted = bc.adapt(model, first[:n], "y", unlabeled=both)
            own = scores(adapted, rest)
            found |= {f"rmsep {n}": own["rmsep"], f"coverage {n}": own["coverage"]}
            if n == 10:
                found["promised 20"] = float(adapted.summary_.error_with_ten_more / adapted.rmsecv_)
        picks = bc.select(model, first, 10)["picks"]["row"].values
        own = scores(bc.adapt(model, first[picks], "y", unlabeled=both), rest)
        found |= {"selected": own["rmsep"], "coverage selected": own["coverage"]}
        return found | {"rmsep 0": scores(model, rest)["rmsep"]}

    table = by_task(large_enough(tasks), measure)
    errors = table[[*(f"rmsep {n}" for n in (0, *SIZES)), "selected"]].div(
        table["rmsep 10"], axis=0
    )
    errors["promised 20"] = table["promised 20"]
    show("RMSEP over that with ten random references", errors, "{:.2f}")
    show("Geometric means", errors.apply(geometric).to_frame().T, "{:.2f}")
    show("Coverage", table.filter(like="coverage").agg(["mean", "min", "idxmin", "count"]).T)


def fresh(tasks):
    def measure(task, seed):
        model, first, rest = pooled(task, seed)
        adapted = bc.adapt(model, first[:10], "y", unlabeled=xr.concat([first, rest], "sample_id"))
        sizes = [n for n in FRESH_SIZES if n <= len(first)]
        errors = {
            str(n): scores(MODELS[ARGS.model]().fit(first[:n], "y"), rest)["rmsep"] for n in sizes
        }
        return errors | {"adapted": scores(adapted, rest)["rmsep"]}

    table = by_task(large_enough(tasks), measure, seeds=[0])
    table = table[list(map(str, FRESH_SIZES))].div(table.adapted, axis=0)
    show("A fresh calibration's RMSEP over that of adapting with ten", table, "{:.2f}")
    show("Geometric means", table.apply(geometric).to_frame().T, "{:.2f}")


def unchanged(_):
    def measure(task, seed):
        model, _, new = case(task, 0)
        new = new[np.random.default_rng(seed).permutation(len(new))]
        unit = new.id.values if "id" in new.coords else np.arange(len(new))
        first = np.isin(unit, pd.unique(unit)[:10])
        adapted = scores(bc.adapt(model, new[first], "y", unlabeled=new[~first]), new[~first])
        one_each = new[np.sort(np.unique(unit, return_index=True)[1])]
        return {
            "cost": adapted["rmsep"] / scores(model, new[~first])["rmsep"],
            "coverage": adapted["coverage"],
            **{
                f"alarms {n}": 100 * bc.check_batch(model, one_each[:n]).moved for n in (5, 15, 100)
            },
        }

    table = by_task(ORDINARY, measure, seeds=range(10))
    show("Where nothing changed", table, "{:.3g}")
    print(f"Cost {geometric(table.cost):.3f}; means:", table.mean().round(1).to_dict())


def batches(tasks):
    def measure(task, seed):
        model, checks, rest = case(task, seed)
        flagged = scores(model, rest)["flagged"]
        alarms = [100 * bc.check_batch(model, X).moved for X in (checks, rest)]
        return dict(
            zip(("flagged", "alarm at ten", "alarm at all"), (flagged, *alarms), strict=True)
        )

    table = by_task(tasks, measure)
    show("Before any reference", pd.concat([table, table.mean().to_frame("mean").T]))


def population(tasks):
    def measure(task, seed):
        model, checks, rest = case(task, seed)
        new = xr.concat([checks, rest], "sample_id")
        adapted = bc.adapt(model, unlabeled=new, same_population=True)
        with_ten = scores(bc.adapt(model, checks, "y", unlabeled=rest), rest)["rmsep"]
        return {"before": scores(model, rest)["rmsep"], "ten": with_ten} | scores(adapted, rest)

    instruments = [task for task in tasks if "instrument" in task.new]
    show("A second instrument with no reference", by_task(instruments, measure), "{:.3g}")


def speed(tasks):
    """Each ends with a prediction and its flags, since both find their limits on first use."""
    timed = [
        task for task in tasks if task.task in ("wheat-stored", "forage-trees", "tablet-second")
    ]
    for task in timed:
        model, checks, rest = case(task, 0)
        for name, finish in (("", lambda new: new), (", with flags", lambda new: new.domain_)):
            finish(bc.adapt(model, checks[:5], "y"))
            ours = seconds(lambda: finish(bc.adapt(model, checks, "y", unlabeled=rest)), 3)  # noqa: B023
            refit = seconds(lambda: finish(bc.update(model, checks, "y")))  # noqa: B023
            report(f"adapt against update, {task.task}{name}", ours, refit, 10)


PARTS = {f.__name__: f for f in (accuracy, curve, fresh, unchanged, batches, population, speed)}

if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed"], help=", ".join(PARTS))
    parser.add_argument("--model", choices=list(MODELS), default="AutoGPR")
    parser.add_argument("--ways", nargs="+", help="for accuracy: adapt, correct, update")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the fitted models")
    parser.add_argument("--shifts", nargs="+", choices=list(SHIFTS), default=list(SHIFTS))
    ARGS, FITTED = parser.parse_args(), {}
    for part in ARGS.parts:
        PARTS[part]([task for which in ARGS.shifts for task in SHIFTS[which]])
