"""The least-squares support vector machine."""

from bayescal.models.lssvm.model import LSSVM

__all__ = ["LSSVM"]
