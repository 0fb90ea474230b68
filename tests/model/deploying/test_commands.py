"""From a table to a deployed model, on the command line."""

# ruff: noqa: F811

import json

import pytest

from cmr_model import load
from cmr_verify import check, conform, repair
from tests.model.test_commands import APPLE, run, table  # noqa: F401
from tests.model.toys import rules_of

FIRM = 'property firm: "kind=apple" -> !soft'
REPAIRED = {"kind=apple": {(f"colour={c}", "round", "!soft") for c in ("red", "green")}}


def test_apply_takes_a_repair(command, run, table, prop, tmp_path):
    path, new, out = prop(FIRM), tmp_path / "new.json", tmp_path / "out"
    repair(run / "rulebook.json", path).rulebook.save(new)
    assert (
        "has not learned when to pick"
        in command("apply", run, new, "--out", tmp_path / "quick").err
    )
    output = command("apply", run, new, "--data", table, "--epochs", 2, "--out", out)
    assert "rules changed        1" in output.out and "accuracy before      100.00%" in output.out
    assert rules_of(load(out, require=path, selector="exact")) == REPAIRED
    assert "need --data" in command("apply", run, new, "--epochs", 2, "--out", out, status=2).err


def test_enforce_saves_only_what_passes_within_the_limit(command, table, prop, tmp_path):
    path, out = prop(FIRM), tmp_path / "out"
    train = ["train", table, *APPLE, "--enforce", path, "--out", out]
    assert "the limit is 1" in command(*train, "--max-accuracy-loss", 0.01, status=1).err
    assert not (out / "rulebook.json").exists()
    output = command(*train, "--max-accuracy-loss", 0.2, "--resume").out
    assert "never kind == apple when soft  # for firm" in output and "(100.00% to " in output
    assert check(out / "rulebook.json", path).ok


def test_a_mistake_in_the_specification_is_found_before_training(command, table, prop, tmp_path):
    train = ["train", table, *APPLE, "--out", tmp_path / "out"]
    error = command(*train, "--enforce", prop("sofft"), status=2).err
    assert 'did you mean "soft"' in error and "epoch" not in error
    assert "go with --enforce" in command(*train, "--max-accuracy-loss", 0, status=2).err


def test_predict_decides_no_row_outside_the_proof(command, run, table, prop):
    everything = json.loads(command("predict", run, table, "--format=json").out)["decisions"]
    soft = [each["row"] for each in everything if "soft" in each["concepts"]]
    predict = ["predict", run, table, "--require", prop(f"assume ripe: !soft\n{FIRM}")]
    output = command(*predict, "--format", "json", status=2)
    result = json.loads(output.out)
    assert result["proof"]["ok"] and result["proof"]["scope"]["selector"] == "free"
    assert [each["row"] for each in result["undecided"]] == soft
    assert len(result["decisions"]) == 400 - len(soft) and f"{len(soft)} of 400" in output.err
    assert command(*predict, status=2).err.count("the assumption ripe") == len(soft)


@pytest.mark.parametrize(
    ("options", "status"), [([], 1), (["--selector", "exact"], 0), (["--timeout", 0], 3)]
)
def test_predict_decides_nothing_without_its_proof(command, run, table, prop, options, status):
    path = prop('"colour=red" & round -> "kind=apple"')
    trace = path.with_name("trace.csv")
    arguments = ["--require", path, "--trace", trace, *options]
    output = command("predict", run, table, *arguments, status=status)
    assert bool(output.out) == trace.exists() == (status == 0)
    assert ("VIOLATED" in output.err) == (status == 1)


def test_guards_by_hand_reach_the_proof_the_trace_and_the_reasons(command, run, prop, tmp_path):
    out, new, trace = tmp_path / "out", tmp_path / "new.csv", tmp_path / "trace.csv"
    (rules := tmp_path / "rules.txt").write_text('veto "kind=apple" <- soft & shiny\n')
    command("edit", run, "--add-from", rules, "--must", '"kind=apple" <- shiny', "--out", out)
    new.write_text("colour,round,soft,shiny\nred,1,1,1\nyellow,0,0,1\nyellow,0,0,0\n")
    path = prop('shiny -> ("kind=apple" <-> !soft)')
    said = command("predict", out, new, "--require", path, "--trace", trace).out
    acted = [row.splitlines()[2:] for row in said.split("\nrow ")]
    assert acted[0][:2] == ["  kind != apple because", "    1) soft, shiny [veto 1]"]
    assert acted[1][0] == "  kind == apple because"
    assert acted[1][1].startswith("    1) shiny [rule ")
    assert acted[2][1:3] == ["    1) colour not in [green, red] (it is yellow)", "    2) not shiny"]
    assert conform(out / "rulebook.json", trace).ok
    assert load(out, require=path, selector="exact").proof.ok
    forbid = ["edit", out, "--forbid", "shiny", "--out", tmp_path / "forbidden"]
    assert "a guard still reads shiny" in command(*forbid).err
