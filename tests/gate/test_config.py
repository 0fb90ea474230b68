import json
from pathlib import Path

import pytest

from cmr_verify.reports.formats import FORMATS
from tests.gate.helpers import looks_green, words

TABLE = '[tool.cmr-verify]\nrulebook = "fruit.json"\n'
CHECK = "\n[[tool.cmr-verify.checks]]\n"


@pytest.mark.parametrize(
    ("table", "options", "status"),
    [
        ('properties = "good.prop"', [], 0),
        ('properties = ["good.prop", "b*.prop"]', [], 1),
        ('properties = ["vacuous.prop"]\nversion = 1', [], 1),
        ('properties = ["vacuous.prop"]\nstrict = false', [], 0),
        ('properties = ["vacuous.prop"]\nstrict = false', ["--strict"], 1),
        ('properties = ["vacuous.prop"]\nstrict = true', ["--no-strict"], 0),
        ('properties = ["vacuous.prop"]', ["--strict"], 1),
        ('properties = ["vacuous.prop"]\nstrict = true', [], 1),
        ('properties = ["vacuous.prop"]\ngroups = false', [], 1),
        ('properties = ["vacuous.prop"]\ngroups = true', ["--no-groups"], 1),
        ('properties = ["good.prop"]\ntimeout = 0', [], 3),
        ('properties = ["good.prop"]\ntimeout = 0', ["--timeout", "60"], 0),
        ('properties = ["bad.prop"]', ["fruit.json", "good.prop"], 0),
        ('properties = ["good.prop"]', ["-e", "red"], 2),
        (f'{CHECK}properties = "good.prop"\ntimeout = 0{CHECK}properties = "good.prop"', [], 3),
        (f'{CHECK}properties = "good.prop"\ntimeout = 0{CHECK}properties = "bad.prop"', [], 1),
        (f'{CHECK}properties = "good.prop"' * 2, ["--certificate", "proofs"], 2),
    ],
)
def test_a_bare_check_is_the_gate(cli, write, table, options, status):
    write("pyproject.toml", TABLE + table)
    assert cli("check", *options).status == status


def test_paths_are_relative_to_the_file(cli, write, monkeypatch):
    table = TABLE + 'properties = ["specs [old]/**/*.prop"]\ndata = "trace.csv"'
    write("pyproject.toml", "\ufeff" + table.replace("\n", "\r\n"))
    write("specs [old]/deep/a.prop", "apple -> red")
    monkeypatch.chdir(write("src/pyproject.toml", "[tool.other]").parent)
    for options in ([], ["--config", "../pyproject.toml"]):
        (result,) = json.loads(cli("check", "--format", "json", *options).out)["results"]
        assert (result["file"], result["impact"]["rows"]) == ("../specs [old]/deep/a.prop", 2)
    Path(".git").mkdir()
    assert "no pyproject.toml has a [tool.cmr-verify] table" in cli("check").err


@pytest.mark.parametrize("form", FORMATS)
def test_several_rulebooks_make_one_report(cli, write, form):
    second = 'rulebook = "hostile.json"\nproperties = "hostile.prop"'
    write("pyproject.toml", f'{TABLE}{CHECK}properties = "good.prop"{CHECK}{second}')
    ran = cli("check", "--format", form)
    assert (ran.status, looks_green(form, ran.out)) == (1, False)
    assert "fruit.json" in words(form, ran.out) and "hostile.json" in words(form, ran.out)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "names no properties"),
        ("properties = []", "properties must be a path or a list of them"),
        ('properties = ["good.prop", "*.porp"]', "no property file matches '*.porp'"),
        ('properties = "good.prop"\nstirct = true', 'did you mean "strict"?'),
        ('properties = "good.prop"\nstrict = "false"', "strict must be true or false"),
        ('properties = "good.prop"\ntimeout = nan', "timeout must be a number of seconds"),
        ('properties = "good.prop"\nengine = ["sat"]', "engine must be one of sat, smt"),
        ('properties = "good.prop"\nversion = 2', "upgrade cmr-verify"),
        ('properties = "good.prop"\nchecks = []', "checks must be a list of tables"),
        ('properties = "specs\\good.prop"', "separate folders with /"),
        (f'properties = "bad.prop"{CHECK}properties = "good.prop"', "would never be checked"),
        (f'properties = "good.prop"{CHECK}rulebook = "other.json"', "would never be checked"),
        (f'{CHECK}properties = "good.prop"{CHECK}propertys = "x"', "check 2: unknown key"),
    ],
)
def test_mistakes_are_named(cli, write, table, message):
    write("pyproject.toml", TABLE + table)
    ran = cli("check")
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err and "pyproject.toml" in ran.err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('properties = "good.prop"\n[[tool.cmr_verify.checks]]', "would not be read"),
        ('properties = "**.prop"', "would reach no folder"),
    ],
)
def test_slips_that_would_weaken_the_gate(cli, write, table, message):
    write("pyproject.toml", TABLE + table)
    ran = cli("check")
    assert ran.status == 2 and message in ran.err
