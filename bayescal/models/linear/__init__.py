"""Linear calibrations on factors."""

from bayescal.models.linear.estimators import PCR, PLSR

__all__ = ["PCR", "PLSR"]
