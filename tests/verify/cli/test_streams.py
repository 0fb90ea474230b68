"""The standard streams. Output that cannot be written ends every command with status 2."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.verify.helpers import FRUIT_JSON, ROOT

STORED = ROOT / "tests/verify/evidence/version_1"
COMMANDS = [
    ["lint", FRUIT_JSON],
    ["--help"],
    pytest.param(["diff", FRUIT_JSON, FRUIT_JSON], marks=pytest.mark.slow),
    pytest.param(["check", FRUIT_JSON, "-e", "red"], marks=pytest.mark.slow),
    pytest.param(
        ["validate", *(STORED / n for n in ("certificate", "rulebook.json", "main.prop"))],
        marks=pytest.mark.slow,
    ),
]


@pytest.fixture(params=["closed pipe", "full disk"])
def unwritable(request):
    if request.param == "closed pipe":
        reading, writing = os.pipe()
        os.close(reading)
    elif Path("/dev/full").exists():
        writing = os.open("/dev/full", os.O_WRONLY)
    else:
        pytest.skip("this system has no /dev/full")
    yield writing
    os.close(writing)


def run(arguments, **streams):
    return subprocess.run([sys.executable, "-m", "cmr_verify", *arguments], text=True, **streams)


@pytest.mark.parametrize("arguments", COMMANDS)
def test_standard_output(unwritable, arguments):
    ran = run(arguments, stdout=unwritable, stderr=subprocess.PIPE)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert ran.stderr.startswith("error: cannot write")


def test_both_streams(unwritable):
    assert run(["lint", FRUIT_JSON], stdout=unwritable, stderr=unwritable).returncode == 2


def test_redirected_output_is_utf_8_whatever_the_system_prefers(write):
    script = (
        "import sys; sys.stdout.reconfigure(encoding='cp1252')\n"  # As Windows opens a pipe.
        "from cmr_verify.cli import main; main()"
    )
    file = write("p.prop", 'property "Ωμέγα": apple -> round')
    plain = {key: value for key, value in os.environ.items() if key != "PYTHONIOENCODING"}
    command = [sys.executable, "-c", script, "check", FRUIT_JSON, file]
    assert "Ωμέγα".encode() in subprocess.check_output(command, env=plain)
