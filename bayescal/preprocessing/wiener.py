"""A linear filter that discounts the directions in which scans of one sample disagree."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from bayescal.core.records import stored
from bayescal.core.spectra import Floats

_NOISE_WINDOW = 9


@stored("wiener_filter", "centre gain basis")
@dataclass(frozen=True, eq=False)
class WienerFilter:
    """The best linear estimate of the first instrument's spectrum from a standardised one.

    With S the covariance of the calibration spectra and N that of the differences which
    standardisation leaves, the estimate is m + S (S + N)⁻¹ (x − m). It discounts the directions
    in which the instruments disagree, which a model fitted on one of them may lean on heavily.
    """

    centre: Floats
    #: The map is ``gain @ basis``, which is far smaller in this form when spectra are wide.
    gain: Floats
    basis: Floats

    @classmethod
    def fit(
        cls, centre: Floats, basis: Floats, differences: Floats, noise: float, share: float
    ) -> Self:
        """``centre`` is m, and ``basis`` is the :func:`scatter_root` of S.

        N is the differences' covariance, plus a diagonal for what a few pairs cannot span:
        ``noise`` times their channel-to-channel noise and ``share`` of their variance.
        """
        disagreement = scatter_root(differences)
        diagonal = noise * _channel_noise(disagreement) + share * np.sum(disagreement**2, axis=0)
        diagonal += 0.1 * np.median(diagonal) + 1e-10 * np.sum(basis**2) / len(centre)
        return cls.against(centre, basis, disagreement, diagonal)

    @classmethod
    def against(cls, centre: Floats, basis: Floats, others: Floats, diagonal: Floats) -> Self:
        """For S = basisᵀ basis and N = othersᵀ others + ``diagonal``."""
        # Woodbury's identity keeps the solve to the number of spectra, however many channels.
        roots = np.vstack([basis, others]) / np.sqrt(diagonal)
        inner = roots @ roots.T + np.eye(len(roots))
        columns = scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(inner), np.eye(len(roots), len(basis))
        )
        return cls(centre, (roots / np.sqrt(diagonal)).T @ columns, basis)

    def __call__(self, values: Floats) -> Floats:
        return self.centre + ((values - self.centre) @ self.gain) @ self.basis

    def anonymous(self) -> Self:
        """The same map on its singular vectors. The rows of ``basis`` can be centred spectra."""
        left, sizes, axes = np.linalg.svd(self.basis, full_matrices=False)
        return type(self)(self.centre, self.gain @ (left * sizes), axes)


def scatter_root(rows: Floats) -> Floats:
    """R with RᵀR the rows' covariance, and no more rows than channels."""
    root = (rows - rows.mean(axis=0)) / np.sqrt(len(rows) - 1)
    return np.linalg.qr(root, mode="r") if len(root) > root.shape[1] else root


def _channel_noise(root: Floats) -> Floats:
    """The variance of white noise in each channel, from second differences along the axis."""
    curvature = scipy.ndimage.convolve1d(root, [1.0, -2.0, 1.0], axis=1, mode="mirror")
    variance = np.sum(curvature**2, axis=0) / 6
    return scipy.ndimage.convolve1d(variance, np.full(_NOISE_WINDOW, 1 / _NOISE_WINDOW))
