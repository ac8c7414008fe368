"""What unlabeled spectra do to RMSEP: on simulated mixtures with drift, and on real sets."""

import logging

import numpy as np
import pandas as pd
from harness import SHARED_DATA

import bayescal as bc

STEPS = [bc.SNV(), bc.SavitzkyGolay(window=5, polyorder=2, deriv=1)]
# Name, file, reference, and the instruments of the labeled and the unlabeled spectra.
REAL = [
    ("wheat", "wheat_kernels.csv", "protein", None, None),
    ("soil", "nirsoil.csv.gz", "Nt", None, None),
    ("corn", "corn.csv", "protein", "mp5", "mp5"),
    ("corn, other instrument", "corn.csv", "protein", "mp5", "m5"),
    ("tablets, other instrument", "tablets_idrc2002.csv.gz", "assay", 1, 2),
]


def rmsep(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def drift_shapes():
    """Directions of unit length. Those along a band look like a change of concentration."""
    x = np.linspace(0, 1, 200)
    shapes = {
        "offset": np.ones_like(x),
        "slope": x - 0.5,
        "new band": np.exp(-0.5 * ((x - 0.3) / 0.02) ** 2),
        "analyte's band": np.exp(-0.5 * ((x - 0.2) / 0.1) ** 2),
    }
    return {"random": 1.0} | {name: d / np.linalg.norm(d) for name, d in shapes.items()}


def mixture_ratio(model, drift, n_repeats, **options):
    errors = []
    for seed in range(n_repeats):
        labeled, unlabeled, validation = bc.datasets.simulate_mixtures(
            drift=drift, random_state=seed, **options
        )
        X, y = labeled.spectra.values, labeled.concentration.values
        fits = (model(random_state=seed).fit(X, y, unlabeled=u) for u in (unlabeled.spectra, None))
        errors.append([rmsep(f, validation.spectra, validation.concentration.values) for f in fits])
    return np.divide(*np.mean(errors, axis=0))


def mixtures():
    print("Default over labeled-only mean RMSEP, with no drift (100 repeats):")
    for model in (bc.PLSR, bc.PCR):
        print(f"  {model.__name__}: {mixture_ratio(model, 0.0, 100):.2f}")
    for options in ({"n_channels": 100}, {"noise_sd": 0.01}, {"noise_sd": 0.1}):
        print(f"  PLSR with {options}: {mixture_ratio(bc.PLSR, 0.0, 40, **options):.2f}")
    for model in (bc.PLSR, bc.PCR):
        print(f"The same for {model.__name__}, by shape and size of the drift (40 repeats):")
        table = {
            size: {name: mixture_ratio(model, size * d, 40) for name, d in drift_shapes().items()}
            for size in (0.1, 0.2, 0.3, 1, 3, 10)
        }
        print(pd.DataFrame(table).round(2).to_string())


def real_split(spectra, others, y, n_labeled, seed):
    """Labeled, unlabeled and validation samples are all different. Half the rest validate."""
    known = np.random.default_rng(seed).permutation(np.flatnonzero(np.isfinite(y)))
    labeled, (validation, spare) = known[:n_labeled], np.array_split(known[n_labeled:], 2)
    unlabeled = others[np.union1d(spare, np.flatnonzero(np.isnan(y)))]
    methods = {
        "labeled only": ({}, None),
        "default": ({}, unlabeled),
        "PCA-PLSR": ({"unlabeled_method": "pca-plsr"}, unlabeled),
        "pooled": ({"unlabeled_method": "pca-plsr", "centring": "pooled"}, unlabeled),
    }
    fits = {
        name: bc.PLSR(preprocess=STEPS, random_state=seed, **options).fit(
            spectra[labeled], y[labeled], unlabeled=more
        )
        for name, (options, more) in methods.items()
    }
    use = fits["default"].unlabeled_
    errors = {name: rmsep(fit, spectra[validation], y[validation]) for name, fit in fits.items()}
    return errors | {"shifted": use.shifted, "used": use.used}


def real_sets():
    rows = {}
    for name, file, target, own, other in REAL:
        data = bc.read_spectra(SHARED_DATA / "sets" / file)
        first, second = (
            data if which is None else data.isel(sample_id=data.instrument == which)
            for which in (own, other)
        )
        arrays = first.spectra.values, second.spectra.values, first[target].values
        for n_labeled in (15, 30, 60):
            splits = [real_split(*arrays, n_labeled, seed) for seed in range(10)]
            rows[name, n_labeled] = pd.DataFrame(splits).mean()
    table = pd.DataFrame(rows).T
    table[["default", "PCA-PLSR", "pooled"]] /= table[["labeled only"]].to_numpy()
    print("Labeled-only RMSEP, the others' ratios to it, and shares of 10 splits:")
    print(table.round(3).to_string())


if __name__ == "__main__":
    logging.getLogger("bayescal").setLevel(logging.ERROR)
    mixtures()
    real_sets()
