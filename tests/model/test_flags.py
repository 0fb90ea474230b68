"""Messages name flags in the commands, and keywords in Python."""

import ast
import inspect
import re
from dataclasses import fields
from pathlib import Path

import click
import pandas as pd
import pytest

import cmr_model
import cmr_verify
from cmr_model import CMRClassifier, api
from cmr_model.api.keywords import Keywords
from cmr_model.api.problems import Source
from cmr_model.api.revising import Destination, Edits
from cmr_model.api.training import Requirements
from cmr_model.cli import cli as model_cli
from cmr_model.core import flags as model_flags
from cmr_model.core.errors import Note
from cmr_model.core.evaluation import Scores
from cmr_model.core.media import Media
from cmr_model.core.settings import Settings
from cmr_model.data.choices import Choices
from cmr_model.data.layout import Layout
from cmr_model.model.base import Model
from cmr_model.model.rule_model import RuleModel
from cmr_model.research.audit.settings import AuditSettings
from cmr_verify import InputError
from cmr_verify import flags as verifier_flags
from cmr_verify.cli import COMMANDS
from cmr_verify.cli import cli as verifier_cli
from cmr_verify.cli.sections import Sectioned
from cmr_verify.wording import Flag

ROOT = Path(cmr_model.__file__).parents[1]
ALL_COMMANDS = [
    *model_cli.commands.values(),
    *(verifier_cli.get_command(None, n) for n in COMMANDS),
]
FLAGS = [
    each
    for module in (model_flags, verifier_flags)
    for each in vars(module).values()
    if isinstance(each, Flag)
]
ONLY_FOR_COMMANDS = ("evidence/exporting.py", "rulebook/roles.py", "reports/listing_text.py")
OWNERS = {  # of what a function takes as `**keywords`
    "train": (Destination, Choices, Layout, Source, Media, Edits, Requirements, Settings),
    "edit": (Destination, Edits, Layout, Settings),
    "apply": (Destination, Layout, Settings),
    "measure_stability": (AuditSettings,),
}
ROWS = pd.DataFrame({"age": [20, 30, 50, 60] * 15, "ok": ["no", "no", "yes", "yes"] * 15})


@pytest.fixture(autouse=True)
def flags_in_messages():
    """Here, messages are worded for their real caller."""


def texts():
    """Each string in the source that is no docstring, with its file."""
    for path in [*ROOT.glob("cmr_model/**/*.py"), *ROOT.glob("cmr_verify/**/*.py")]:
        if re.search("--[a-z]", source := path.read_text("utf-8")):
            nodes = list(ast.walk(ast.parse(source)))
            alone = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and node not in alone:
                    yield path.relative_to(ROOT).as_posix(), str(node.value)


def test_every_flag_that_a_message_names_exists_and_can_become_a_keyword():
    known = {o for c in ALL_COMMANDS for p in c.params for o in p.opts + p.secondary_opts}
    for path, text in texts():
        named = set(re.findall(r"(?<![-\w])--[a-z][a-z-]*[a-z]\b(?!-)", text))
        assert named <= known | {"--help"}, path
        if not ("/cli/" in path or path.endswith(("flags.py", *ONLY_FOR_COMMANDS))):
            assert not named or "`cmr-" in text, f"{path} spells out {named}: use its flags.py"
    assert {each.flag for each in FLAGS} <= known


def takes(home, keyword):
    owner, name = home.split(".")
    if home == "CMRClassifier.fit":
        return keyword in CMRClassifier().get_params()
    classes = {each.__name__: each for each in (CMRClassifier, Model, RuleModel, Scores)}
    packages = {"cmr_verify": cmr_verify, "cmr_model": api if hasattr(api, name) else cmr_model}
    parameters = inspect.signature(getattr((classes | packages)[owner], name)).parameters
    owners = OWNERS.get(name, [Layout] * ("layout" in parameters))
    (field,) = Keywords({keyword: 1}).left if keyword != "target" else ["targets"]
    return keyword in parameters or any(field == f.name for each in owners for f in fields(each))


def test_each_function_takes_the_keywords_that_messages_send_to_it():
    for flag in FLAGS:
        for home in flag.homes:
            assert takes(home, flag.keyword.partition("=")[0]), (flag.flag, home)
        for home, keyword in flag.renamed.items():
            assert takes(home, keyword)


def test_one_hint_has_a_flag_in_the_command_and_a_keyword_in_python(command, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("pay;ok\n" + "1,234;yes\n2,345;no\n" * 20)
    said = command("train", path, "--target", "ok", "--out", tmp_path / "run", status=2).err
    assert "pass --decimal . or --decimal ," in said
    with pytest.raises(InputError) as refusal:
        cmr_model.train(path, "ok")
    assert refusal.value.hint == 'pass decimal="." or decimal=","'


def test_a_keyword_of_another_function_comes_with_its_place_and_a_cell_stays_as_it_is():
    model, odd = cmr_model.train(ROWS, "ok"), pd.DataFrame({"age": ["--ignore", "30"]})
    with pytest.raises(InputError) as refusal:
        model.predict(odd)
    assert '"--ignore"' in refusal.value.message
    assert 'missing="--ignore" (in cmr_model.train or model.read) if' in refusal.value.hint
    with pytest.raises(InputError, match='pass missing="--ignore" if'):
        model.read(odd)


def test_warnings_name_keywords_and_leave_a_column_s_name_alone():
    rows = ROWS.assign(**{"--cut": pd.date_range("2024-01-01", periods=len(ROWS))})
    with pytest.warns(Note, match='column "--cut" is left out.* cut="--cut=2024-01-31" lets'):
        cmr_model.train(rows, "ok")


def test_the_estimator_is_told_its_own_name_for_an_option():
    with pytest.raises(ValueError, match="named by both `categorical` and `cut`"):
        CMRClassifier(categorical="age", cut={"age": [40]}).fit(ROWS[["age"]], ROWS["ok"])


def test_a_keyword_may_differ_from_its_flag(monkeypatch):
    monkeypatch.setattr("cmr_verify.wording.caller", lambda: "CMRClassifier.fit")
    assert model_flags.cost("bad=5") == "`class_weight`"
    assert model_flags.skip_row(3) == "skip_row=3 (in cmr_model.train or model.read)"
    assert str(verifier_flags.no_groups).startswith("groups=False (in cmr_verify.check")


@pytest.mark.parametrize("each", [c for c in ALL_COMMANDS if len(c.params) > 10], ids=str)
def test_long_help_has_every_option_under_a_job(each):
    assert isinstance(each, Sectioned)
    shown = each.get_help(click.Context(each, help_option_names=["-h", "--help"]))
    assert shown.split("Other options:")[1].split()[:2] == ["-h,", "--help"]
    assert shown.index("Usual options:") < shown.index("\n  -")


def test_the_short_flag_for_help_works(command):
    assert "Usual options:\n  --target" in command("train", "-h").out
