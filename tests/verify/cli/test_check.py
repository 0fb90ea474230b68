import hashlib
import json
import os
import subprocess
import sys

import pytest

from cmr_verify import __version__
from cmr_verify.checking import runner
from tests.verify.helpers import CASES, FRUIT_JSON, FRUIT_PROP


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["-e", "apple -> round"], 0),
        (["-e", "apple -> red"], 1),
        (["-e", "red & green -> apple"], 1),
        (["-e", "red & green -> apple", "--no-strict"], 0),
        (["-e", "red & green -> apple", "--strict"], 1),
        (["-e", "red -> !green", "--no-groups"], 1),
        (["-e", "assume red\nred", "-e", "red"], 1),
        (["-e", "true", "--timeout", "0"], 3),
        ([], 2),
        (["absent.prop"], 2),
        (["-e", "aple"], 2),
        ([FRUIT_PROP, "-e", "assume false\nred"], 2),
        ([FRUIT_JSON], 2),
        ([FRUIT_PROP, "--engine", "fast"], 2),
        ([FRUIT_PROP, "--timeout", "-1"], 2),
        ([FRUIT_PROP, "--timeout", "nan"], 2),
        ([FRUIT_PROP, "--output", FRUIT_PROP.parent], 2),
    ],
)
def test_exit_statuses_and_streams(cli, arguments, status):
    ran = cli("check", FRUIT_JSON, *arguments)
    assert ran.status == status
    assert (bool(ran.out), bool(ran.err)) == (status != 2, status == 2)


def test_any_other_failure_is_status_4(cli, monkeypatch):
    monkeypatch.setattr(runner, "judge", lambda *_: 1 / 0)
    ran = cli("check", FRUIT_JSON, FRUIT_PROP)
    assert ran.status == 4
    assert "internal fault" in ran.err and "Traceback" not in ran.err


def test_the_json_report(cli, write, tmp_path):
    path = write("fruit.prop", "assume fresh: !bruised\n\nproperty apples_are_red: apple -> red")
    ran = cli("check", FRUIT_JSON, path, "--format", "json", "--output", tmp_path / "out/r.json")
    assert (ran.status, ran.out) == (1, "")
    report = json.loads((tmp_path / "out/r.json").read_text())

    def origin(path):
        return {"path": str(path), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}

    assumed = {"name": "fresh", "file": str(path), "line": 1, "text": "!bruised"}
    assert report.items() >= {"format": "cmr-report", "version": 1, "ok": False}.items()
    assert report["scope"].items() >= {
        "tool": f"cmr-verify {__version__}", "engine": "sat", "selector": "free", "groups": True,
        "rulebook": origin(FRUIT_JSON),
        "files": [origin(path) | {"assumptions": ["fresh"], "assumed": [assumed]}],
    }.items()  # fmt: skip
    assert report["results"][0].items() >= {
        "name": "apples_are_red", "kind": "property", "file": str(path), "line": 3,
        "verdict": "violated", "vacuous": False, "instances": 1, "bindings": {}, "cause": "rules",
        "witness": {
            "concepts": ["green", "round"], "selected": {"apple": 2}, "tasks": {"apple": True},
            "essential": {"green": True, "round": True},
        },
    }.items()  # fmt: skip


def test_the_output_never_replaces_an_input(cli, write):
    inner = write("inner.prop", "red")
    ran = cli("check", FRUIT_JSON, write("outer.prop", 'include "inner.prop"'), "--output", inner)
    assert (ran.status, inner.read_text()) == (2, "red")


def test_control_characters_do_not_reach_the_terminal(cli):
    assert "\x1b" not in cli("check", FRUIT_JSON, "-e", '## \x1b]0;x\nproperty "\x1b]": red').out
    assert "\x1b" not in cli("check", FRUIT_JSON, "-e", "typo # \x1b]0;x").err


def test_an_ascii_terminal():
    ran = subprocess.run(
        [
            sys.executable,
            "-m",
            "cmr_verify",
            "check",
            CASES / "language/rulebook.json",
            "-e",
            "größe",
        ],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (ran.returncode, ran.stderr) == (1, b"")
    assert b"VIOLATED" in ran.stdout


def test_show(cli):
    assert "[2]   may say apple when green and round\n" in cli("show", FRUIT_JSON).out
    assert "[2] apple <- green & round & !red & !yellow\n" in cli("show", FRUIT_JSON, "--full").out
    assert cli("show", FRUIT_PROP).status == 2


@pytest.mark.parametrize("name", ["", "rulebook.json", "manifest.json"])
def test_a_senn_model_is_sent_to_the_audit(cli, write, name):
    run = write("run/manifest.json", '{"format": "cmr-run", "model": "senn"}').parent
    for arguments in (["check", run / name, "-e", "true"], ["show", run / name]):
        ran = cli(*arguments)
        assert ran.status == 2 and "has no rulebook" in ran.err and "cmr-model audit" in ran.err


@pytest.mark.parametrize("name", ["other.prop", "pyproject.toml", "rows.csv", "other.json"])
def test_a_forgotten_output_name_loses_nothing(cli, write, name):
    kept = write(name, FRUIT_JSON.read_bytes())
    assert cli("check", FRUIT_JSON, "--output", kept, FRUIT_PROP).status == 2
    assert kept.read_bytes() == FRUIT_JSON.read_bytes()


def test_a_forgotten_rulebook(cli):
    assert "the rulebook comes first" in cli("check", FRUIT_PROP).err
