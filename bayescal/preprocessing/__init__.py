"""Preprocessing steps: scikit-learn transformers that keep labels."""

from bayescal.preprocessing.derivative import SavitzkyGolay
from bayescal.preprocessing.scatter import EMSC, MSC, SNV, Detrend

__all__ = ["EMSC", "MSC", "SNV", "Detrend", "SavitzkyGolay"]
