"""Example data: real meat spectra, and seeded simulators."""

from bayescal.datasets.mixture import simulate_mixtures
from bayescal.datasets.seeds import simulate
from bayescal.datasets.tecator import load_tecator

__all__ = ["load_tecator", "simulate", "simulate_mixtures"]
