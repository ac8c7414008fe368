"""Calibration and validation sets that keep each sample whole."""

import logging
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.kinship import Kinship, kinship_by_columns
from bayescal.core.repeats import blank, combine, first_copies, first_rows, join, means_by
from bayescal.core.space_filling import duplex, kennard_stone
from bayescal.core.spectra import (
    SAMPLE,
    Floats,
    Ints,
    as_matrix,
    as_rows,
    listing,
    per_row,
    row_labels,
)

logger = logging.getLogger("bayescal")

METHODS = ("random", "kennard-stone", "duplex")
_DEFAULT_SHARE = 0.7
#: More related samples than this are a stretch of a series, which may be cut once more.
_LONG_STRETCH = 12


def split[Data: (xr.Dataset, xr.DataArray)](
    data: Data,
    n_calibration: int | float | None = None,
    *,
    method: str = "random",
    random_state: Any = None,
    by: Any = None,
    calibration: Any = None,
    validation: Any = None,
    replicates: Any = None,
    n_components: int | None = None,
) -> tuple[Data, Data]:
    """Divide spectra into a calibration and a validation set, keeping related rows together.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
    n_calibration : int or float, optional
        Spectra in the calibration set, or their share; by default 70%. It gets slightly fewer
        where whole samples do not add up to this number.
    method : {"random", "kennard-stone", "duplex"}
        Kennard-Stone gives the most different spectra to the calibration set. Duplex deals them
        to the two sets in turn.
    random_state : int, optional
        Seed of the random method.
    by : str or array-like, optional
        A column that decides the split instead, with ``calibration`` or ``validation``.
    calibration, validation : value or list of values, optional
        The values of ``by`` in each set. If only one is given, the other set takes the rest.
        Validation rows that repeat a calibration sample move to the calibration set.
    replicates : str, array-like or False, optional
        Equal for scans of one sample. By default they are found, as in ``fit``. False takes each
        row alone.
    n_components : int, optional
        Kennard-Stone and duplex then use Mahalanobis distances on this many principal components,
        and not Euclidean distances between the spectra.

    Returns
    -------
    calibration, validation
        Rows of ``data``, in their original order.

    Examples
    --------
    >>> import bayescal as bc
    >>> cal, val = bc.split(bc.datasets.simulate(40, 20), 30, method="duplex")
    >>> cal.sizes["sample_id"], val.sizes["sample_id"]
    (30, 10)
    """
    if not isinstance(data, xr.Dataset | xr.DataArray) or SAMPLE not in data.dims:
        raise ValueError(
            f"split needs spectra on a {SAMPLE} dimension, as read_spectra gives, but got "
            f"{type(data).__name__}."
        )
    X = data["spectra"] if isinstance(data, xr.Dataset) else data
    if isinstance(data, xr.Dataset):
        X = X.assign_coords({name: v for name, v in data.items() if v.dims == (SAMPLE,)})
    if by is None:
        if calibration is not None or validation is not None:
            raise ValueError("calibration= and validation= are values of a column. Name it in by=.")
        kinship = _kinship(X, replicates)
        wanted = _count(n_calibration, len(kinship.sample))
        chosen = _by_method(X, kinship.related, wanted, method, random_state, n_components)
        chosen = _topped_up(chosen, kinship, wanted)
        if not chosen.any():
            raise ValueError(
                f"Every sample has at least {np.bincount(kinship.related).min()} scans, which stay "
                f"together, so n_calibration={wanted} spectra cannot hold one. Ask for more, or "
                "pass replicates=False if the rows are different samples."
            )
        held_out = ~chosen
    elif n_calibration is not None or method != "random" or n_components is not None:
        raise ValueError("by= decides the split alone. Leave out n_calibration and method.")
    else:
        chosen, held_out = _by_column(X, by, calibration, validation, replicates)
    return data.isel({SAMPLE: chosen}), data.isel({SAMPLE: held_out})


def _kinship(X: xr.DataArray, replicates: Any) -> Kinship:
    spectra = as_rows(X)[0]
    return kinship_by_columns(spectra, row_labels(X, len(spectra)), replicates)


def _count(n_calibration: Any, n_rows: int) -> int:
    wanted = _DEFAULT_SHARE if n_calibration is None else n_calibration
    if isinstance(wanted, float) and 0 < wanted < 1:
        wanted = int(wanted * n_rows + 1e-9)
    if not isinstance(wanted, int | np.integer) or not 0 < wanted < n_rows:
        raise ValueError(
            f"n_calibration is {n_calibration!r}, and there are {n_rows} spectra. Give a whole "
            f"number from 1 to {n_rows - 1}, or a share between 0 and 1."
        )
    return int(wanted)


def _by_method(
    X: xr.DataArray, sample: Ints, wanted: int, method: str, seed: Any, n_components: int | None
) -> np.ndarray:
    method = str(method).lower().replace("_", "-")
    if method not in METHODS:
        raise ValueError(f"method={method!r} is unknown. Choose from {', '.join(METHODS)}.")
    sizes = np.bincount(sample)
    if method == "random":
        if n_components is not None:
            raise ValueError("n_components is for the kennard-stone and duplex methods only.")
        return fill(np.random.default_rng(seed).permutation(len(sizes)), sample, wanted)
    points = _sample_points(as_matrix(X)[0], sample, n_components)
    if method == "duplex":
        return fill(duplex(points, sizes, wanted), sample, wanted)
    return fill(kennard_stone(points), sample, wanted)


def _topped_up(chosen: np.ndarray, kinship: Kinship, wanted: int) -> np.ndarray:
    """With the start of one more stretch of a series, since whole ones seldom add up."""
    lengths = np.bincount(kinship.related[first_rows(kinship.sample)])[kinship.related]
    spare = ~chosen & (lengths > _LONG_STRETCH)
    if not (kinship.is_series and spare.any() and chosen.sum() < 0.95 * wanted):
        return chosen
    stretch = kinship.related == kinship.related[spare][0]
    return chosen | fill(np.unique(kinship.sample[stretch]), kinship.sample, wanted - chosen.sum())


def fill(order: Any, sample: Ints, wanted: int) -> np.ndarray:
    """A mask of ``wanted`` rows: whole samples, taken in ``order`` if there is room for them."""
    sizes = np.bincount(sample).tolist()
    taken = np.zeros(len(sizes), dtype=bool)
    smallest = min(sizes)
    for code in order:
        if sizes[code] <= wanted:
            taken[code] = True
            wanted -= sizes[code]
            if wanted < smallest:
                break
    return taken[sample]


def _sample_points(spectra: Floats, sample: Ints, n_components: int | None) -> Floats:
    """Each sample's mean spectrum, centred, or its standardised principal scores."""
    points = np.ascontiguousarray(means_by(sample, spectra))
    points -= points.mean(axis=0)
    if n_components is None:
        return points
    _, sizes, axes = np.linalg.svd(np.linalg.qr(points, "r"), full_matrices=False)
    rank = int(np.sum(sizes > 1e-10 * sizes[0]))
    if not isinstance(n_components, int | np.integer) or not 1 <= n_components <= rank:
        raise ValueError(
            f"n_components is {n_components!r}. Give a whole number from 1 to the rank, {rank}."
        )
    return points @ axes[:n_components].T / sizes[:n_components]


def _by_column(
    X: xr.DataArray, by: Any, calibration: Any, validation: Any, replicates: Any
) -> tuple[np.ndarray, np.ndarray]:
    labels = row_labels(X, X.sizes[SAMPLE])
    column = per_row(by, labels, "by")
    levels = f"Its values are {listing(list(dict.fromkeys(column[~blank(column)].tolist())), 20)}."
    if calibration is None and validation is None:
        raise ValueError(f"Say which values of by= go in calibration= or validation=. {levels}")

    def rows_with(values: Any) -> np.ndarray:
        wanted = np.atleast_1d(np.array(values, dtype=object))
        matches = [(column.astype(object) == v) | (column.astype(str) == str(v)) for v in wanted]
        if absent := [v for v, match in zip(wanted, matches, strict=True) if not match.any()]:
            raise ValueError(f"No row has {absent[0]!r} in the column by=. {levels}")
        return np.any(matches, axis=0) if matches else np.zeros(len(column), dtype=bool)

    chosen = ~rows_with(validation) if calibration is None else rows_with(calibration)
    held_out = ~chosen if validation is None else rows_with(validation)
    if (chosen & held_out).any() or not chosen.any() or not held_out.any():
        raise ValueError(f"Each set needs values of by= that the other does not have. {levels}")
    # The column has settled what is merely related.
    sample = _kinship(X, replicates).sample
    if replicates is not False:
        sample = join(sample, combine(first_copies(as_rows(X)[0])))
    shared = held_out & np.isin(sample, sample[chosen])
    if shared.sum() == held_out.sum():
        raise ValueError(
            "Every validation spectrum is a scan of a sample that is also in the calibration set, "
            "so the validation would flatter the model. Split the samples first, then choose rows "
            "from each set; or pass replicates=False to split by the column all the same."
        )
    if shared.any():
        logger.warning(
            f"Moved {shared.sum()} validation spectra to the calibration set, which has the same "
            f"samples: {listing(labels[SAMPLE].values[shared])}. replicates=False leaves them."
        )
    return chosen | shared, held_out & ~shared
