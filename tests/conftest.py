import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets beside the checkout."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("CMR_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED} is missing")
        pytest.skip("needs the data sets in ../shared")
    return SHARED
