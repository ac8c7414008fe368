"""The parameters of least cross-validated error, as Cui and Fearn (2017) tune the GP."""

import numpy as np
import scipy

from bayescal.core.spectra import Floats, Ints
from bayescal.gp.fast.separable import Separable, Slice
from bayescal.gp.process import GaussianProcess
from bayescal.gp.search import maximise_evidence
from bayescal.gp.solution import NOISE_FLOOR


def minimise_leave_out_error(process: GaussianProcess, folds: Ints | None) -> Floats:
    """ℓ and λ of least squared error, then the s that gives standardised residuals variance 1."""
    model, y, unit = Separable(process), process.tamed_y, process.distance("length_scale")
    shape = np.exp(model.coordinates(maximise_evidence(process, 1e-2).point))
    ratios = shape[2:3] if model.grouped else np.zeros(1)

    def left_out(log_multiple: float, noise: Floats) -> tuple[Floats, Floats]:
        at = Slice(np.log(unit) + log_multiple, 0.0, noise, ratios)
        mean, variance = model.factorise(at, 0.0).leave_out(folds)
        return y - mean[:, 0], variance[:, 0] + noise[:, None] * process.noise.shares

    def errors(log_multiple: float, noise: Floats) -> Floats:
        return np.log(np.mean(left_out(log_multiple, noise)[0] ** 2, axis=1) / y.var())

    levels, multiples = np.logspace(-11, 2, 27), np.log(np.geomspace(0.5, 128, 7))
    scan = np.array([errors(multiple, levels) for multiple in multiples])
    row, column = np.unravel_index(scan.argmin(), scan.shape)
    start = np.array([multiples[row], np.log(levels[column])])
    found = scipy.optimize.minimize(
        lambda point: errors(point[0], np.exp(point[1:]))[0],
        start,
        method="Nelder-Mead",
        bounds=[(np.log(0.02), np.log(1e3)), (np.log(2 * NOISE_FLOOR), np.log(1e4))],
        options={
            "initial_simplex": start + np.array([[0.0, 0.0], [0.4, -1.0], [0.0, 0.6]]),
            "xatol": 0.02,
            "fatol": 1e-4,
        },
    ).x
    noise = np.exp(found[1])
    residuals, variances = left_out(found[0], np.array([noise]))
    size = np.mean(residuals**2 / variances)
    squares = {
        "length_scale": (unit * np.exp(found[0])) ** 2,
        "signal_sd": size,
        "noise_sd": size * (noise - NOISE_FLOOR),
        "group_sd": size * noise * ratios[0],
    }
    return 0.5 * np.log([squares[name] for name in process.layout])
