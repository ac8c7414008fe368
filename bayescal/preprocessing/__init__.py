"""Preprocessing steps: scikit-learn transformers that keep labels."""

from bayescal.preprocessing.absorbance import Absorbance
from bayescal.preprocessing.channels import Resample, SelectRange
from bayescal.preprocessing.derivative import SavitzkyGolay
from bayescal.preprocessing.scatter import EMSC, MSC, SNV, Detrend

__all__ = [
    "EMSC",
    "MSC",
    "SNV",
    "Absorbance",
    "Detrend",
    "Resample",
    "SavitzkyGolay",
    "SelectRange",
]
