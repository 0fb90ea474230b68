"""The verifier's manual is run: its Python, its console sessions and its links."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def sessions():
    for page in PAGES:
        runs = [run for block in blocks(page, "console") for run in block.split("$ ")[1:]]
        if runs and all(run.startswith("cmr-verify") for run in runs):
            yield pytest.param(runs, id=page.name)


@pytest.fixture
def checkout(tmp_path):
    """A scratch folder that has the examples where the manual says they are."""
    for name in ("examples", "properties"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.mark.parametrize("runs", list(sessions()))
def test_console_sessions_print_what_is_shown(runs, checkout, require):
    for run in runs:
        if run.startswith("cmr-verify simplify"):
            require("pyeda", module=True)
        command, shown = run.split("\n", 1)
        printed = subprocess.run(
            [sys.executable, "-m", "cmr_verify", *shlex.split(command)[1:]],
            cwd=checkout,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ).stdout
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(pattern, printed, re.S), f"{command} printed:\n{printed}"


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md", "docs/guide/trees.md"])
def test_python_examples_run(page, checkout, require):
    if "trees" in page:
        require("treelite", module=True)
    code = "\n".join(blocks(ROOT / page, "python"))
    assert "assert" in code
    subprocess.run([sys.executable, "-c", code], cwd=checkout, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
