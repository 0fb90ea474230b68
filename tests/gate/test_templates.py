"""The GitHub Action, the pre-commit hook and the GitLab job. test_packaging.py installs them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.gate.helpers import junit_cases
from tests.verify.helpers import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def test_actionlint_accepts_the_workflow_and_the_action(require, write):
    workflow = (ROOT / "examples/ci/github.yml").read_text()
    # actionlint reads only an action's metadata, so its steps go into a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"check": job}}
    write("action.yml", (ROOT / "action.yml").read_text())
    write(".github/workflows/template.yml", workflow)
    write(".github/workflows/local.yml", workflow.replace("OWNER/REPOSITORY@COMMIT", "./"))
    write(".github/workflows/steps.yml", yaml.safe_dump(steps))
    ran = subprocess.run([require("actionlint"), "-verbose"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, "")
    assert "Found 0 errors in 3 files" in ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "file"), [("github-actions", "action.yml"), ("gitlab-ci", "examples/ci/gitlab.yml")]
)
def test_a_template_meets_its_host_s_schema(schema, file):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", schema, ROOT / file]
    assert subprocess.run(command).returncode == 0


@pytest.mark.parametrize(
    ("inputs", "status", "names"),
    [
        ({}, 1, ["empty"]),
        ({"RULEBOOK": "fruit.json", "PROPERTIES": "-my $(file).prop\n"}, 0, ["line 1"]),
        ({"OPTIONS": "--engine naive\n--timeout 0"}, 3, ["empty"]),
        ({"RULEBOOK": "absent.json", "PROPERTIES": "good.prop\nbad.prop"}, 2, ["check"]),
    ],
)
def test_the_action_s_check_step(require, write, project, inputs, status, names):
    write("pyproject.toml", '[tool.cmr-verify]\nrulebook="fruit.json"\nproperties="vacuous.prop"')
    write("-my $(file).prop", "apple -> round")
    Path("cmr-verify").symlink_to(sys.prefix)
    step = ACTION["runs"]["steps"][-1]
    env = {name.upper(): each["default"] for name, each in ACTION["inputs"].items()}
    env = {name: (env | inputs | {"PYTHON": sys.executable})[name] for name in step["env"]}
    env |= {"RUNNER_TEMP": str(project), "GITHUB_STEP_SUMMARY": "summary"}
    ran = subprocess.run(
        [require("bash"), "-eo", "pipefail", "-c", step["run"]], env=os.environ | env
    )
    assert ran.returncode == status
    assert [case.name for case in junit_cases(Path("cmr-reports/junit.xml").read_text())] == names
    assert Path("summary").read_text() == Path("cmr-reports/report.md").read_text()


def test_the_action_s_python_finds_its_library_in_a_container(require, write, project):
    """Each program here stands for one that starts only with libpython's folder on the path."""
    program = f'#!/bin/sh\ntest "$LD_LIBRARY_PATH" = "{project}/tool/lib:/own" && echo started\n'
    for name in ("tool/bin/python", "cmr-verify/bin/pip", "cmr-verify/bin/cmr-verify"):
        write(name, program).chmod(0o755)
    started = ""
    for step in ACTION["runs"]["steps"][1:]:
        env = dict.fromkeys(step["env"], f"{project}/tool/bin/python")
        env |= {"RUNNER_TEMP": str(project), "LD_LIBRARY_PATH": "/own", "GITHUB_STEP_SUMMARY": "s"}
        command = [require("bash"), "-eo", "pipefail", "-c", step["run"]]
        started += subprocess.check_output(command, env=os.environ | env, text=True)
    assert started.split() == ["started"] * 3
