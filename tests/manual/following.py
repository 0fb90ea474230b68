"""Following a page from top to bottom in the current folder, as its reader would."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

from cmr_verify.cli.running import FAULT, status_of
from tests.manual.pages import ROOT, blocks, commands

# A session may show a command that fails, if the reader can see that it does.
FAILURE = re.compile(r"(?i)violated|fail|error|unknown|invalid|no decision|finding|differ|vacuous")


def program(name):
    return import_module(f"{name.replace('-', '_')}.cli").cli


class Installed:
    """Runs everything in processes of its own, with the programs beside this interpreter."""

    def __init__(self, python):
        self.python = python

    def run(self, *words):
        path = f"{Path(self.python).parent}{os.pathsep}{os.environ['PATH']}"
        ran = subprocess.run(
            words,
            env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        return ran.returncode, ran.stdout

    def command(self, line):
        return self.run("bash", "-o", "pipefail", "-c", line)

    def code(self, block):
        status, printed = self.run(self.python, "-c", block.text)
        assert status == 0, f"{block.place}:\n{printed}"
        return printed


class InProcess(Installed):
    """Starts a process only for what needs a shell. A page's Python blocks share their names."""

    def __init__(self):
        super().__init__(sys.executable)
        self.names = {"__name__": "__main__"}

    def command(self, line):
        name, *arguments = shlex.split(line, comments=True)
        unquoted = re.sub(r"""'[^']*'|"[^"]*"|\s#.*""", "", line)
        if name not in ("cmr-verify", "cmr-model") or re.search(r"[|&;<>*$`]", unquoted):
            return super().command(line)
        stream = io.TextIOWrapper(printed := io.BytesIO(), "utf-8", write_through=True)
        with redirect_stdout(stream), redirect_stderr(stream):
            return status_of(program(name), arguments), printed.getvalue().decode()

    def code(self, block):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(block.text, block.place, "exec"), self.names)
        return printed.getvalue()


def matches(shown, printed):
    """A line of `...` stands for any lines, and `...` within a line for any part of it."""
    pattern = "".join(
        r"(?:.*\n)*?"
        if line.strip() == "..."
        else ".*".join(map(re.escape, line.rstrip().split("..."))) + r" *\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, printed) is not None


def follow(page, runner):
    for name in ("examples", "properties"):
        shutil.copytree(ROOT / name, name)
    status, printed = 0, ""
    for block in blocks(page):
        if block.excuse:
            continue
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text, "utf-8")
        elif block.is_output:
            assert matches(block.text, printed), f"{block.place}: it printed\n{printed}"
        elif block.language == "python":
            printed = runner.code(block)
        elif block.language in ("sh", "console"):
            for line, shown in commands(block):
                status, printed = (0, f"{status}\n") if line == "echo $?" else runner.command(line)
                message = f"{block.place}: {line}\nended with status {status}:\n{printed}"
                assert status == 0 or (status < FAULT and FAILURE.search(shown or "")), message
                assert shown is None or matches(shown, printed), message
