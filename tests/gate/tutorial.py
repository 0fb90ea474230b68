"""The guide to tables, followed from top to bottom in the current folder."""

import os
import re
import subprocess
from pathlib import Path

from tests.verify.helpers import ROOT

PAGE = ROOT / "docs/guide/your-table.md"
# A block that follows "`NAME`:" is the content of that file.
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)


def follow(python):
    """With the commands that are installed beside this interpreter."""
    env = os.environ | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}
    for file, language, text in BLOCK.findall(PAGE.read_text("utf-8")):
        if file:
            Path(file).write_text(text, "utf-8")
        elif language == "python":
            subprocess.run([python, "-c", text], check=True)
        else:
            assert language == "console"
            for command, shown in (run.split("\n", 1) for run in text.split("$ ")[1:]):
                ran = subprocess.run(["sh", "-c", command], env=env, capture_output=True, text=True)
                pattern = ".*".join(map(re.escape, shown.split("...\n")))
                assert re.fullmatch(pattern, ran.stdout, re.S), ran.stdout + ran.stderr
                assert ran.returncode == shown.startswith("VIOLATED")
