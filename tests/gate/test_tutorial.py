"""The guide to tables is followed from top to bottom, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.verify.helpers import ROOT

PAGE = ROOT / "docs/guide/your-table.md"
# A block that follows "`NAME`:" is the content of that file.
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path}
    return subprocess.run(["sh", "-ec", command], env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_the_tutorial(project, monkeypatch):
    (project / "empty").mkdir()
    monkeypatch.chdir("empty")
    statuses = []
    for file, language, text in BLOCK.findall(PAGE.read_text("utf-8")):
        if file:
            Path(file).write_text(text, "utf-8")
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif language == "sh":
            ran = shell(text)
            assert ran.returncode == 0, ran.stderr
        else:
            assert language == "console"
            for command, shown in (run.split("\n", 1) for run in text.split("$ ")[1:]):
                ran = shell(command)
                pattern = ".*".join(map(re.escape, shown.split("...\n")))
                assert re.fullmatch(pattern, ran.stdout, re.S), ran.stdout + ran.stderr
                statuses += [ran.returncode] * command.startswith("cmr-verify check")
    assert statuses == [1, 0]
