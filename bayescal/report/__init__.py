"""Self-contained HTML reports."""

from bayescal.report.page import Page

__all__ = [
    "Page",
]
