"""References that the priors alone would give."""

import numpy as np

from bayescal.core.inputs import Inputs
from bayescal.core.spectra import Floats
from bayescal.gp.noise import Noise
from bayescal.gp.pairs import Pairs
from bayescal.gp.prediction import matrix_root
from bayescal.gp.process import GaussianProcess


def draw_references(
    process: GaussianProcess, theta: Floats, inputs: Inputs, noise: Noise, rng: np.random.Generator
) -> Floats:
    """(draw, row), one for each row of ``theta``. The level is held at the centre of its prior."""
    points, n_rows = process.columns.points(inputs), len(inputs)
    pairs, codes, draws = Pairs(points, points), process.codes_of(inputs.groups), []
    codes = np.zeros(n_rows, dtype=np.intp) if codes is None else codes
    for values in map(process.values, theta):
        kernel, unknown = process.covariance(values, pairs), process.unknown_variance(values)
        own = unknown * noise.shares
        if noise.df < np.inf:
            own = own * noise.df / rng.chisquare(noise.df, n_rows)
        covariance = kernel.constant + kernel.rest + np.eye(n_rows) * (own + noise.known)
        offsets = values.get("group_sd", 0.0) * rng.standard_normal(codes.max() + 1)
        draws.append(matrix_root(covariance, 0.0) @ rng.standard_normal(n_rows) + offsets[codes])
    return process.offset + np.array(draws)
