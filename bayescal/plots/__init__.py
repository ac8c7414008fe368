"""Plots of spectra, models and results. Each takes an ``ax`` and returns it."""

from bayescal.plots.predictions import plot_predictions
from bayescal.plots.spectra import plot_references, plot_spectra

__all__ = [
    "plot_predictions",
    "plot_references",
    "plot_spectra",
]
