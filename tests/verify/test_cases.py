"""Cases whose expected results come from a separate implementation of the contract."""

import json

import pytest

from tests.verify.helpers import CASES, ENGINES

KEYS = ("verdict", "vacuous", "instances", "bindings")


def runs(folder):
    for path in sorted(folder.glob("*/expected.json")):
        for run, expected in json.loads(path.read_text("utf-8")).items():
            yield pytest.param(path.parent, run, expected, id=f"{path.parent.name}/{run}")


def assert_case(cli, folder, run, expected, engine):
    file, *flags = run.split()
    ran = cli(
        "check",
        folder / "rulebook.json",
        folder / file,
        *flags,
        "--engine",
        engine,
        "--format=json",
    )
    results = json.loads(ran.out)["results"]
    assert [(r["name"], {key: r[key] for key in KEYS}) for r in results] == list(expected.items())
    assert ran.status == any(r["verdict"] == "violated" for r in expected.values())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("folder", "run", "expected"), list(runs(CASES)))
def test_case(cli, folder, run, expected, engine):
    assert_case(cli, folder, run, expected, engine)


@pytest.mark.slow
def test_the_shared_cases_with_all_engines_agreeing(cli, shared):
    cases = [*runs(shared / "cases"), *runs(shared / "cases-2")]
    assert cases
    for case in cases:
        assert_case(cli, *case.values, "all")
