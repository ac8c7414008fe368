"""AutoGPR: a stack of GPs whose pretreatments and metrics are learned from the data."""

from bayescal.models.auto.estimator import AutoGPR

__all__ = ["AutoGPR"]
