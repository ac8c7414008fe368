"""What the baselines share: whose cross-validated errors count, and the intervals from them."""

import numpy as np
import pandas as pd

from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, listing
from bayescal.models.base import Calibration
from bayescal.models.classical import MIN_DF, error_scale


class Baseline(Calibration):
    """A model whose tuning, stated error and intervals all come from cross-validation."""

    def _sound_rows(self) -> np.ndarray:
        return ~self.samples_.in_tiny_group

    @property
    def notes_(self) -> list[str]:
        notes, samples = super().notes_, self.samples_
        if samples.group_labels is not None and (tiny := samples.in_tiny_group).any():
            errors = self.out_of_fold_[tiny].moments()[0] - samples.references[tiny]
            notes.append(
                f"Group(s) {listing(pd.unique(samples.group_labels[tiny]))} are too small to set "
                f"the tuning, the RMSECV or the intervals. Their {tiny.sum()} sample(s) are in the "
                f"fit. Left out, they have an error of {np.sqrt(np.mean(errors**2)):.3g}."
            )
        return notes


def scale_and_df(
    samples: Samples, errors: Floats, spread: Floats, n_parameters: int, n_tuned: int
) -> tuple[float, float]:
    """Of Student's t, from out-of-fold errors and their √(1 + leverage)."""
    counted = ~samples.in_tiny_group
    # A dominant group is left out in parts, so only the others show the error for a new group.
    parts = [rows for rows in (counted, counted & ~samples.dominant) if rows.any()]
    scale = max(error_scale(errors[rows], spread[rows], samples.y) for rows in parts)
    n = len(samples)
    if 2 * samples.n_independent < n:
        # The folds have few independent samples, and so leverages that new spectra will not get.
        usual = np.sqrt(1 + n_parameters / n)
        scale = max(scale, error_scale(errors[counted], np.full(1, usual), samples.y))
    # The least of many cross-validated errors is too small, as in Akaike's final prediction error.
    scale *= float(np.sqrt((n + n_tuned) / (n - n_tuned)))
    return scale, float(max(min(n - n_parameters, samples.n_independent - 1), MIN_DF))
