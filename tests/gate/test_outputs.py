import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cmr_verify.checking import runner
from cmr_verify.reports.formats import FORMATS
from tests.gate.helpers import NAMES, looks_green, words

REPORTS = [f"--report={form}=out/{form}" for form in FORMATS]


def green():
    return [form for form in FORMATS if looks_green(form, Path("out", form).read_text("utf-8"))]


def test_several_reports_in_one_run_that_fails(cli):
    ran = cli("check", "fruit.json", "bad.prop", *REPORTS)
    assert (ran.status, green(), sorted(os.listdir("out"))) == (1, [], sorted(FORMATS))  # noqa: PTH208
    assert ran.out == Path("out/text").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["fruit.json", "absent.prop"],
        ["absent.json", "good.prop"],
        ["fruit.json", "-e", "aple"],
        ["fruit.json", "-e", "assume false\nred"],
        ["fruit.json"],
        [],
        ["fruit.json", "good.prop", "--engine", "fast"],
        ["fruit.json", "good.prop", "--stirct"],
        ["fruit.json", "good.prop", "--report", "pdf=out/pdf"],
        ["fruit.json", "good.prop", "--report", "json=out"],
        ["fruit.json", "good.prop", "--report", "json=./out/html2", "--output", "out/html2"],
        ["fruit.json", "good.prop", "--report", "json=-"],
    ],
)
def test_bad_input_leaves_no_green_report(cli, arguments):
    assert (cli("check", "fruit.json", "good.prop", *REPORTS).status, green()) == (0, [*FORMATS])
    ran = cli("check", *arguments, *REPORTS)
    assert (ran.status, ran.out, green()) == (2, "", [])
    assert json.loads(Path("out/json").read_text())["error"].split("\n")[0] in ran.err


def test_earlier_reports_are_void_while_the_check_runs_and_after_a_fault(cli, monkeypatch):
    cli("check", "fruit.json", "good.prop", *REPORTS)
    during = []
    monkeypatch.setattr(runner, "judge", lambda *_: during.append(green()) or 1 / 0)
    assert cli("check", "fruit.json", "good.prop", *REPORTS).status == 4
    assert (during, green()) == ([[]], [])


@pytest.mark.parametrize("rulebook", ["fruit.json", "absent.json"])
@pytest.mark.parametrize("victim", ["fruit.json", "good.prop", "trace.csv"])
def test_a_report_never_replaces_an_input(cli, write, rulebook, victim):
    before, outer = Path(victim).read_bytes(), write("outer.prop", 'include "good.prop"')
    ran = cli("check", rulebook, outer, "--data", "trace.csv", "--report", f"html={victim}")
    assert (ran.status, Path(victim).read_bytes()) == (2, before)


def commands(output):
    """The lines that GitHub's runner would obey."""
    return [line for line in output.split("\n") if line.lstrip().startswith("::") or "##[" in line]


def test_annotations(cli, monkeypatch, project, write):
    files = [
        "good.prop",
        write("a,b.prop", '\nproperty "50%:": red'),
        "vacuous.prop",
        "-e",
        "green",
    ]
    assert commands(cli("check", "fruit.json", *files).out) == []
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.parent))
    found = commands(cli("check", "fruit.json", *files, "--no-strict").out)
    assert [line.split("::")[1] for line in found] == [
        f"error file={project.name}/a%2Cb.prop,line=2,title=property 50%25%3A is violated",
        "error title=property green is violated",
        f"warning file={project.name}/vacuous.prop,line=1,title=property empty is vacuous",
    ]
    assert "%0Abecause   red is false" in found[0]
    unknown = cli("check", "fruit.json", "bad.prop", "--timeout", "0").out
    assert commands(unknown)[0].startswith(f"::error file={project.name}/bad.prop,line=2,")


def test_an_error_is_annotated_and_its_excerpt_is_no_command(cli, monkeypatch, write):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    write("typo.prop", "red\n::error x::y")
    (only,) = commands(cli("check", "fruit.json", "typo.prop").err)
    assert only.startswith("::error file=typo.prop,line=2,title=cmr-verify stopped::")


@pytest.mark.parametrize("form", FORMATS)
def test_names_are_no_workflow_commands(cli, monkeypatch, form):
    plain = cli("check", "hostile.json", "hostile.prop", "--format", form).out
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    ran = cli("check", "hostile.json", "hostile.prop", "--format", form)
    assert [line.partition(",")[0] for line in commands(ran.out + ran.err)] == [
        "::error file=hostile.prop"
    ] * len(NAMES)
    if form not in ("text", "markdown"):
        assert words(form, ran.out) == words(form, plain)


@pytest.mark.parametrize("form", ["junit", "markdown", "html"])
def test_an_ascii_locale(form):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ["hostile.json", "hostile.prop", "--format", form, "--report", f"{form}=file"]
    command = [sys.executable, "-m", "cmr_verify", "check", *arguments]
    ran = subprocess.run(command, env=os.environ | ascii_only, capture_output=True)
    assert (ran.returncode, ran.stderr, b"\x1b" in ran.stdout) == (1, b"", False)
    assert "größe" in words(form, ran.stdout.decode())
    assert "größe" in words(form, Path("file").read_text("utf-8"))


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "cmr_verify", "check", "fruit.json", "bad.prop"]
    subprocess.run(
        [*command, "--report", "text=file"], env=os.environ | {"NO_COLOR": no_color}, stdout=theirs
    )
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"VIOLATED" in shown and (b"\x1b[" in shown) == coloured
    assert "\x1b" not in Path("file").read_text()


def test_a_plain_check_imports_nothing_slow():
    command = [sys.executable, "-Ximporttime", "-m", "cmr_verify", "check", "fruit.json"]
    ran = subprocess.run([*command, "good.prop"], capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +([\w.]+)", ran.stderr))
    assert "click" in imported
    assert not imported & {"jinja2", "xml", "tomllib", "numpy", "z3", "rich", "torch"}
