"""init, demo, schema and completion."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from cmr_verify import Rule, Rulebook, RulebookError, Task, __version__
from cmr_verify.rulebook.names import format_name
from tests.gate.helpers import HOSTILE
from tests.verify.helpers import CASES, FRUIT, LOANS, MNIST, ROOT

BARE = Rulebook([], [Task("y", [Rule(1)])])
GUARDED = Rulebook.load(CASES / "loans/rulebook.json")


@pytest.mark.parametrize("rulebook", [FRUIT, MNIST, LOANS, HOSTILE, BARE, GUARDED])
def test_a_starter_checks_nothing_until_a_pattern_is_taken_up(cli, write, rulebook):
    rulebook.save("book.json")
    ran = cli("init", "book.json")
    write("pyproject.toml", ran.out[ran.out.index("[tool") :])
    assert "nothing to check" in cli("check").err
    text = Path("model.prop").read_text("utf-8")
    assert all(format_name(name) in text for name in rulebook.position)
    write("model.prop", re.sub(r"(?m)^# (?=property |cover )", "", text))
    assert cli("check").status in (0, 1)
    write("model.prop", re.sub(r"(?m)^# (?=assume |cover )", "", text))
    assert cli("check").status in (0, 1)


def test_no_name_escapes_a_starter_s_comments(cli):
    Rulebook(["a\u2028true"], BARE.tasks).save("book.json")
    lines = cli("init", "book.json", "--output", "-").out.splitlines()
    assert {line[:1] for line in lines} == {"#", ""}


def test_init_replaces_nothing(cli):
    assert cli("init", "fruit.json", "--output", "good.prop").status == 2
    assert Path("good.prop").read_text().startswith("property round")


def test_demo_checks_the_clone_s_own_files(cli):
    ran = cli("demo", "--format", "json")
    scope = json.loads(ran.out)["scope"]
    assert (ran.status, scope["strict"]) == (0, True)
    assert scope["rulebook"]["path"] == str(ROOT / "examples/mnist_add/rulebook.json")
    assert cli("demo", "-e", "sum_3").status == 1


@pytest.mark.parametrize(
    ("old", "new", "valid"),
    [
        ("", "", True),
        ('"id": 1, ', "", True),
        ('"tasks"', '"selector": {"inputs": "embedding"}, "tasks"', True),
        ('"negative": ["bruised"]', '"never": true', True),
        ('"id": 1', '"id": 0', False),
        ('"id": 1', '"never": true', False),
        ('"positive"', '"postive"', False),
        ('"version": 1', '"version": 4', False),
        ('"exactly_one"', '"one"', False),
        ('"apple"', '"ap\\nple"', False),
        ('"tasks"', '"selector": {"inputs": "pixels"}, "tasks"', False),
    ],
)
def test_the_rulebook_schema_agrees_with_the_reader(cli, old, new, valid):
    schema, text = json.loads(cli("schema", "rulebook").out), FRUIT.dumps().replace(old, new)
    assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)) == valid
    try:
        Rulebook.loads(text)
    except RulebookError:
        assert not valid
    else:
        assert valid


def test_version(cli):
    assert cli("--version").out == f"cmr-verify {__version__}\n"


def test_completion_in_bash(require):
    script = """
        eval "$(cmr-verify completion bash)"
        COMP_WORDS=(cmr-verify check --format ju) COMP_CWORD=3
        _cmr_verify_completion cmr-verify
        echo "${COMPREPLY[@]}"
    """
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = subprocess.check_output([require("bash"), "-c", script], env=os.environ | path)
    assert printed == b"junit\n"
