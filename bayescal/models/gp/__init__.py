"""Gaussian process regression. Only ``definition``, ``density`` and ``nuts`` import PyMC."""

from bayescal.models.gp.estimator import GPR
from bayescal.models.gp.priors import Prior

__all__ = ["GPR", "Prior"]
