import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets, which cannot be distributed with the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets in ../shared/data are not on this machine")
    return SHARED_DATA
