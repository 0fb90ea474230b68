import pytest

from cmr_verify.analysis import simplify as simplifying


@pytest.fixture
def espresso(require, monkeypatch):
    """Runs Espresso without starting a process."""
    require("pyeda", module=True)

    class InThisProcess:
        def apply_async(self, function, arguments):
            self.get = lambda _: function(*arguments)
            return self

        def terminate(self):
            self.get = None

    monkeypatch.setattr(simplifying._Espresso, "_pool", InThisProcess())
