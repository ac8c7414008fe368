"""Refuse work that cannot fit in memory before it starts."""

import psutil


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise unless ``what`` fits in the machine's memory. ``way_out`` is a whole sentence."""
    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise ValueError(
            f"{what} needs about {n_bytes / 1e9:,.0f} GB of memory, and this machine has "
            f"{total / 1e9:,.0f} GB. {way_out}"
        )
