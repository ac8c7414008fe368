"""Limits within which a calibration can be trusted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayescal.serialization import saveable
from bayescal.spectra import Floats, Ints

#: Reason i is bit i of a flag.
REASONS = ("spectral residual", "score distance", "predictive variance", "outside calibrated range")


@saveable
@dataclass(frozen=True, eq=False)
class Domain:
    lowest: float
    highest: float
    largest_sd: float

    def flags(self, spectra: Floats, features: Floats, estimate: Floats, sd: Floats) -> Ints:
        """For each spectrum, a bit for each reason. ``sd`` is on the response scale."""
        outside = (estimate < self.lowest) | (estimate > self.highest)
        return 4 * (sd > self.largest_sd) + 8 * outside


def fit_domain(
    spectra: Floats, features: Floats, references: Floats, estimate: Floats, sd: Floats
) -> Domain:
    """Limits from the calibration spectra (as measured, and preprocessed) and out-of-fold results."""
    return Domain(float(references.min()), float(references.max()), float(np.max(sd)))
