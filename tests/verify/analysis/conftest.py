import pytest

from cmr_verify.analysis.espresso import Espresso, minimise


@pytest.fixture
def espresso(require, monkeypatch):
    """Runs Espresso without starting a process."""
    require("pyeda", module=True)
    monkeypatch.setattr(Espresso, "minimise", lambda self, *asked: minimise(*asked[:-1]))
