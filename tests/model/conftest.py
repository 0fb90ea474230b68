from contextlib import ExitStack
from functools import cache

import pytest

from cmr_verify.cli.running import status_of
from cmr_verify.wording import COMMAND


@pytest.fixture(autouse=True)
def flags_in_messages(monkeypatch):
    """Tests expect messages as the commands word them. `test_flags.py` has Python's words."""
    monkeypatch.setattr("cmr_verify.wording.caller", lambda: COMMAND)


@pytest.fixture
def command(capsys):
    """Runs `cmr-model`, and gives what it printed."""
    from cmr_model.cli import cli

    def run(*arguments, status=0):
        capsys.readouterr()
        found = status_of(cli, [str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run


@pytest.fixture(scope="session")
def databases(require):
    """Gives the database of a dialect, which is started once."""
    from tests.model.databases import started

    with ExitStack() as stack:
        yield cache(lambda dialect: stack.enter_context(started(dialect, require)))


@pytest.fixture
def prop(tmp_path):
    """Writes a property file."""

    def write(text, name="spec.prop"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write
