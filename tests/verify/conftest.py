from types import SimpleNamespace

import pytest

from cmr_verify.cli import cli as command
from cmr_verify.cli.running import status_of


@pytest.fixture
def cli(capsys):
    """Runs cmr-verify in this process."""

    def run(*arguments):
        status = status_of(command, [str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def write(tmp_path):
    """Writes a scratch file, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
