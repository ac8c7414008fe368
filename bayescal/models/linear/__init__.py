"""Linear calibrations on factors."""

from bayescal.models.linear.estimators import PCR, PLSR
from bayescal.models.linear.pretreatment import choose_preprocessing

__all__ = ["PCR", "PLSR", "choose_preprocessing"]
