import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

TABLE = '[tool.pytest.ini_options]\ntestpaths = ["tests"]\n[tool.cmr-verify]\n'
FRUIT = TABLE + 'rulebook = "fruit.json"\n'


@pytest.fixture
def run(write):
    """Runs pytest with our plugin alone. Gives the status, each test's outcome and the output."""

    def run(config, *arguments, test="pass"):
        write("pyproject.toml", config)
        write("tests/test_it.py", f"import sys\ndef test_it(): {test}")
        command = [sys.executable, "-m", "pytest", "-p", "cmr-verify", "-v", "--strict-markers"]
        ran = subprocess.run(
            [*command, *arguments],
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        outcomes = re.findall(r"(?m)^\S+?::(.+?)(?: <- \S+)? (PASSED|FAILED) ", ran.stdout)
        return ran.returncode, sorted(outcomes), ran.stdout

    return run


def test_each_statement_is_a_test_even_outside_testpaths(run, write):
    write("tests/inside.prop", "apple -> round")
    listed = 'properties = ["good.prop", "bad.prop", "vacuous.prop", "tests/*.prop"]'
    status, outcomes, out = run(FRUIT + listed + "\nstrict = false")
    passed = [(name, "PASSED") for name in ("empty", "green", "line 1", "round", "test_it")]
    assert (status, outcomes) == (1, sorted([*passed, ("red", "FAILED")]))
    assert "[2] apple when green and round" in out and "Traceback" not in out
    assert "vacuous.prop:1: PropertyWarning: empty: vacuous" in out


def test_vacuous_and_unknown_fail_for_each_rulebook(run, write, project):
    write("new.json", (project / "fruit.json").read_text())
    checks = """properties = "vacuous.prop"
        checks = [{rulebook = "fruit.json"}, {rulebook = "new.json", timeout = 0}]"""
    status, outcomes, out = run(TABLE + checks, "-m", "cmr_verify")
    assert (status, outcomes) == (
        1,
        [("empty[fruit.json]", "FAILED"), ("empty[new.json]", "FAILED")],
    )
    assert "empty is vacuous" in out and "empty is unknown" in out


def test_one_statement_can_be_picked(run):
    config = FRUIT + 'properties = ["good.prop", "bad.prop"]'
    assert run(config, "good.prop::round")[:2] == (0, [("round", "PASSED")])


@pytest.mark.parametrize(
    ("listed", "status", "message"),
    [("hostile.prop", 2, "hostile.prop:2:"), ("absent.prop", 4, "no property file matches")],
)
def test_bad_input_stops_the_run(run, listed, status, message):
    ran = run(FRUIT + f'properties = "{listed}"')
    assert ran[:2] == (status, []) and message in ran[2] and "Traceback" not in ran[2]


def test_other_projects_import_nothing_of_the_verifier(run):
    test = "assert [name for name in sys.modules if name.startswith('cmr_')] == ['cmr_pytest']"
    config = '[project]\ndependencies = ["cmr-verify"]'
    assert run(config, test=test)[:2] == (0, [("test_it", "PASSED")])


def test_naming_the_root_folder_runs_every_file(run, write):
    write("build/skipped.prop", "property red: apple -> red")
    assert ("red", "FAILED") in run(FRUIT + 'properties = "build/skipped.prop"', ".")[1]


def test_a_misspelt_table_is_an_error(run):
    status, _, out = run('[tool.cmr_verify]\nrulebook = "fruit.json"')
    assert status == 4 and "write [tool.cmr-verify]" in out
