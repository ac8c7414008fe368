"""Progress bars, which appear only once work has lasted long enough to need one."""

from collections.abc import Iterable
from typing import Any

_DELAY_SECONDS = 2.0


def progress(items: Iterable[Any] | None, description: str, total: int | None = None) -> Any:
    """A tqdm bar over ``items`` on standard error. ``TQDM_DISABLE=1`` turns all of them off."""
    from tqdm import tqdm

    return tqdm(
        items, desc=description, total=total, delay=_DELAY_SECONDS, mininterval=0.5, leave=False
    )
