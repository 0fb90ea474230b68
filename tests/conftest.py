import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Under GitHub Actions, commands would print annotations that the tests do not expect.
for variable in ("GITHUB_ACTIONS", "GITHUB_WORKSPACE"):
    os.environ.pop(variable, None)

# Importing OpenVINO's converter reports the import to its makers. The tests need the runtime alone.
sys.modules["openvino.tools.ovc"] = None

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Saving a run makes a key, which must not land in the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets beside the checkout."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("CMR_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED} is missing")
        pytest.skip("needs the data sets in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def require():
    """Finds a program, or with `module=True` a Python package. In CI, a missing one fails."""

    def require(name, module=False):
        found = find_spec(name) if module else shutil.which(name)
        if not found:
            (pytest.fail if os.environ.get("CMR_REQUIRE_TOOLS") else pytest.skip)(f"needs {name}")
        return found

    return require
