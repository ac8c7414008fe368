"""Distances and stationary kernels, shared by the GP and the LS-SVM.

Kernels are returned less one. NIR length scales are many times the distances between spectra,
so the kernel itself is 1 to several digits, and the information is in the rest.
"""

import numpy as np

from bayescal.core.spectra import Floats

_MATERN_ORDER = {"matern32": 3.0, "matern52": 5.0}


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def squared_distances(a: Floats, b: Floats | None = None, b_norms: Floats | None = None) -> Floats:
    """Squared distances between rows. Centre the rows first: the expansion cancels otherwise."""
    distances = a @ (a if b is None else b).T
    distances *= -2.0
    a_norms = squared_norms(a)
    distances += a_norms[:, None]
    if b is None:
        distances += a_norms
        np.fill_diagonal(distances, 0.0)
    else:
        distances += squared_norms(b) if b_norms is None else b_norms
    return np.maximum(distances, 0.0, out=distances)


def median_distance(rows: Floats) -> float:
    """The median distance between different rows, from at most 500 evenly spaced ones."""
    chosen = rows[:: -(-len(rows) // 500)]
    distances = squared_distances(chosen - chosen.mean(axis=0))
    distances = distances[np.triu_indices(len(chosen), 1)]
    distances = distances[distances > 1e-14 * distances.max()]
    if not distances.size:
        raise ValueError(
            "The spectra are all the same after preprocessing, so nothing can be learned from "
            "them. Check the file and the preprocessing steps."
        )
    return float(np.sqrt(np.median(distances)))


def kernel_less_one(kernel: str, distances: Floats, length_scale: float) -> Floats:
    """k − 1 from squared distances, with PyMC's length scale: the RBF is exp(−d² / 2ℓ²)."""
    if kernel == "rbf":
        scaled = distances * (-0.5 / length_scale**2)
        return np.expm1(scaled, out=scaled)
    r = np.sqrt(distances * (_MATERN_ORDER[kernel] / length_scale**2))
    polynomial = r if kernel == "matern32" else r * (1.0 + r / 3.0)
    result = np.expm1(-r)
    result *= 1.0 + polynomial
    result += polynomial
    return result
