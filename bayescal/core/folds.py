"""Cross-validation folds over physical samples."""

import numpy as np

from bayescal.core.spectra import Ints


def assign_folds(
    n_samples: int, cv: int | str, rng: np.random.Generator, units: Ints | None = None
) -> Ints:
    """Each sample's fold 0, 1, ..., for a number of folds or ``"loo"``.

    Units stay whole. With fewer samples or units than folds, each is a fold of its own.
    """
    if isinstance(cv, str) and cv == "loo":
        return np.arange(n_samples) if units is None else units
    if not isinstance(cv, int | np.integer) or cv < 2:
        raise ValueError(f"cv is {cv!r}. Give a number of folds, at least 2, or 'loo'.")
    if units is None:
        return rng.permutation(n_samples) % cv
    from sklearn.model_selection import GroupKFold  # slow to import, and prediction does without

    # Its own shuffling would give up folds of equal size, so the units get random names instead.
    names, folds = rng.permutation(units.max() + 1), np.zeros(n_samples, dtype=np.intp)
    if len(names) > 1:
        splits = GroupKFold(min(int(cv), len(names))).split(folds, groups=names[units])
        for fold, (_, rows) in enumerate(splits):
            folds[rows] = fold
    return folds


def fold_rows(folds: Ints) -> list[Ints]:
    """The rows of each fold."""
    return np.split(np.argsort(folds, kind="stable"), np.cumsum(np.bincount(folds))[:-1])


def stacked_by_size(members: list[Ints]) -> list[Ints]:
    """Folds of one size together, as arrays of (fold, row in the fold). Empty ones are left out."""
    sizes = sorted({len(rows) for rows in members} - {0})
    return [np.array([rows for rows in members if len(rows) == size]) for size in sizes]
