"""How drift changes what unlabeled spectra are worth, on simulated mixtures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.base import clone

from bayescal.core.progress import progress
from bayescal.core.results import Result, result_tree
from bayescal.core.samples import collect_samples
from bayescal.core.spectra import SAMPLE, Floats
from bayescal.core.threads import one_blas_thread
from bayescal.datasets.mixture import N_SPECIES, simulate_mixtures
from bayescal.evaluation import metrics
from bayescal.models.linear.estimators import PCR, PLSR
from bayescal.models.results import seed_from
from bayescal.preprocessing.base import require_integer

BASELINE = "labeled only"
METHODS = (BASELINE, "pooled centring", "separate centring", "default")
_DRIFTS = (0.0, 0.25, 0.5, 1.0, 2.0, 3.0)
_PARTS = {"modelling": "modelling error", "drift": "from drift", "disturbance": "disturbance"}


def error_parts(model: PLSR | PCR, data: xr.Dataset) -> xr.Dataset:
    """Split a linear model's errors on simulated mixtures by their cause.

    Parameters
    ----------
    model : PLSR or PCR
        Fitted, with no preprocessing and on the references' own scale.
    data : xarray.Dataset
        A set from :func:`bayescal.datasets.simulate_mixtures` that has concentrations.

    Returns
    -------
    xarray.Dataset
        For each sample, ``error`` (predicted − reference), which is the sum of ``modelling``,
        ``drift`` (dᵀb) and ``disturbance`` (noiseᵀb). Over the samples, ``bias`` and ``variance``,
        with ``rmsep``² = bias² + variance. And ``angle``, between d and the line of the
        coefficients b, in degrees: at 90, drift does no harm.
    """
    _require_linear(model)
    if missing := {"signal", "drift", "noise", "concentration"} - set(data.variables):
        raise ValueError(
            f"The data lack {', '.join(sorted(missing))}. The parts of an error are known only in "
            "a simulation: give a set from bc.datasets.simulate_mixtures."
        )
    b, d = model.coef_, data["drift"].values
    parts = {
        "modelling": model.predict(data["signal"]) - data["concentration"].values,
        "drift": np.full(data.sizes[SAMPLE], d @ b),
        "disturbance": data["noise"].values @ b,
    }
    error = np.sum(list(parts.values()), axis=0)
    cosine = metrics.ratio(np.abs(d @ b), np.linalg.norm(d) * np.linalg.norm(b))
    summary = {
        "rmsep": metrics.rmsep(error),
        "bias": metrics.bias(error),
        "variance": np.var(error),
        "angle": np.degrees(np.arccos(np.minimum(cosine, 1.0))),
    }
    by_sample = {name: (SAMPLE, values) for name, values in {"error": error, **parts}.items()}
    return xr.Dataset(by_sample | summary, {SAMPLE: data[SAMPLE].values})


def _require_linear(model: Any) -> None:
    if not isinstance(model, PLSR | PCR) or model.preprocess or model.response != "identity":
        raise ValueError(
            f"Got {model!r}, but errors split into parts only for a model that is linear in the "
            "spectra. Give a PLSR or PCR with no preprocess= or response=."
        )


def drift_study(
    model: PLSR | PCR | None = None,
    drifts: ArrayLike = _DRIFTS,
    *,
    n_repeats: int = 20,
    random_state: Any = None,
    n_jobs: int | None = None,
    **mixtures: Any,
) -> Result:
    """Calibrate with and without unlabeled spectra that have drifted, and predict drifted ones.

    Four methods are compared: the labeled samples alone; always using the unlabeled spectra, with
    pooled and with separate centring; and the default, which may fall back on the first.

    Parameters
    ----------
    model : PLSR or PCR, optional
        By default PCR with one factor for each species, as published. Where cross-validation
        chooses the rank, it often makes room for the drift, and pooled centring hurts less.
    drifts : array-like
        The lengths ‖d‖ to try. Each repeat has its own samples and direction of drift.
    n_repeats : int
    random_state : int, optional
    n_jobs : int, optional
        Processes, as in joblib. The result does not depend on it.
    **mixtures
        For :func:`bayescal.datasets.simulate_mixtures`, such as ``n_labeled``.

    Returns
    -------
    Result
        ``errors``: by ``drift_size`` and ``model``, the mean RMSEP, its ratio to the labeled-only
        model's and the mean angle. ``parts``: root mean squares of the parts of the error.
        ``repeats``: the same figures for every repeat.

    Examples
    --------
    >>> import bayescal as bc
    >>> study = bc.drift_study(drifts=[0, 3], n_repeats=2, random_state=0)
    >>> study.errors.rmsep.shape
    (2, 4)
    """
    model = PCR(n_components=mixtures.get("n_species", N_SPECIES)) if model is None else model
    _require_linear(model)
    require_integer("n_repeats", n_repeats, 1)
    sizes = np.unique(np.asarray(drifts, dtype=float))
    if not sizes.size or not (np.isfinite(sizes) & (sizes >= 0)).all():
        raise ValueError(f"drifts is {drifts!r}. Give some lengths of zero or more.")
    seed = seed_from(random_state)
    seeds = np.random.default_rng(seed).integers(2**31, size=n_repeats).tolist()
    tasks = (delayed(_repeat)(model, sizes, own, mixtures) for own in seeds)
    with one_blas_thread:
        results = Parallel(n_jobs=n_jobs, return_as="generator")(tasks)
        repeats = xr.concat(list(progress(results, "Fitting", total=n_repeats)), "repeat")
    errors = _error_table(repeats)
    return result_tree(
        f"Unlabeled spectra under drift: {model!r}, {n_repeats} repeats",
        {"errors": errors, "parts": _parts_table(repeats), "repeats": repeats},
        _verdict(errors),
        seed=seed,
    )


def _repeat(model: PLSR | PCR, sizes: Floats, seed: int, mixtures: dict[str, Any]) -> xr.Dataset:
    named = model.unlabeled_method
    named = model.unlabeled_methods[0] if named == "auto" else named
    settings = [
        {},
        {"unlabeled_method": named, "centring": "pooled"},
        {"unlabeled_method": named, "centring": "separate"},
        {"unlabeled_method": "auto", "centring": "separate"},
    ]
    rows = []
    for size in sizes:
        labeled, unlabeled, validation = simulate_mixtures(
            drift=size, random_state=seed, **mixtures
        )
        samples = collect_samples(labeled.spectra, labeled.concentration)
        for options in settings:
            fit = clone(model).set_params(random_state=seed, **options)
            fit.fit_samples(samples, unlabeled=unlabeled.spectra if options else None)
            parts = error_parts(fit, validation)
            rows.append(
                {name: float(parts[name]) for name in ("rmsep", "bias", "variance", "angle")}
                | {name: float(metrics.rmsep(parts[name].values)) for name in _PARTS}
                | {"used": float(bool(fit.unlabeled_ and fit.unlabeled_.used))}
            )
    dims, shape = ("drift_size", "model"), (len(sizes), len(METHODS))
    return xr.Dataset(
        {name: (dims, np.reshape([row[name] for row in rows], shape)) for name in rows[0]},
        {"drift_size": ("drift_size", sizes, {"long_name": "drift"}), "model": list(METHODS)},
    )


def _error_table(repeats: xr.Dataset) -> xr.Dataset:
    mean = repeats.mean("repeat", skipna=False)
    rmsep = mean["rmsep"]
    spread = metrics.standard_error(np.moveaxis(repeats["rmsep"].values, 0, -1))
    ratio = rmsep / rmsep.sel(model=BASELINE, drop=True)
    columns = {
        "rmsep": rmsep.assign_attrs(long_name="RMSEP"),
        "rmsep_se": (rmsep.dims, spread),
        "ratio": ratio.assign_attrs(long_name="ratio", format=".2f"),
        "angle": mean["angle"].assign_attrs(long_name="angle of d to b", units="°", format=".1f"),
        "used": mean["used"].assign_attrs(long_name="unlabeled used", format=".0%"),
    }
    return xr.Dataset(columns, attrs={"caption": "Mean error, and its ratio to labeled only"})


def _parts_table(repeats: xr.Dataset) -> xr.Dataset:
    squares = (repeats[[*_PARTS, "bias"]] ** 2).assign(sd=repeats["variance"])
    table = squares.mean("repeat") ** 0.5
    for name, heading in (_PARTS | {"bias": "bias", "sd": "sd"}).items():
        table[name].attrs.update(long_name=heading, format=".3f")
    return table.assign_attrs(caption="Parts of the error, as root mean squares over the repeats")


def regions(ratio: xr.DataArray) -> list[tuple[float, float, bool]]:
    """(from, to, helps) for each range of ‖d‖ over which a ratio of errors is on one side of 1."""
    sizes, excess = ratio["drift_size"].values, ratio.values - 1
    helps = excess < 0
    turns = np.flatnonzero(helps[1:] != helps[:-1])
    crossings = sizes[turns] - excess[turns] * np.diff(sizes)[turns] / np.diff(excess)[turns]
    edges = [sizes[0], *crossings, sizes[-1]]
    return list(zip(edges[:-1], edges[1:], helps[[0, *(turns + 1)]].tolist(), strict=True))


def _verdict(errors: xr.Dataset) -> Iterator[str]:
    for method in METHODS[1:]:
        ratio = errors["ratio"].sel(model=method)
        ranges = ", and ".join(
            f"{'help' if helps else 'do not help'} for a drift from {low:.2g} to {high:.2g}"
            for low, high, helps in regions(ratio)
        )
        yield (
            f"{method.capitalize()}: unlabeled spectra {ranges}. RMSEP is {float(ratio.min()):.2f} "
            f"to {float(ratio.max()):.2f} times that of the labeled samples alone."
        )
