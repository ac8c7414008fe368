"""Spectra, samples, folds, distributions, records and result trees."""
