import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from cmr_model import load
from cmr_model.cli import cli
from cmr_model.core import errors
from cmr_model.model.runs import checkpoints
from cmr_verify import Rulebook
from cmr_verify.cli.running import status_of
from tests.model.toys import fruit, photos, rules_of

COLOURS = ["red", "green", "yellow"]
APPLE = ["--target", "kind", "--positive", "apple", "--selector", "concepts", "--epochs", "3"]
TASK = "kind=apple"


def write_table(path, size=400, seed=0):
    data = fruit(size, seed)
    lines = ["colour,round,soft,shiny,kind"]
    for concepts, (apple, banana) in zip(data.concepts.int().tolist(), data.tasks, strict=True):
        kind = "apple" if apple else "banana" if banana else "other"
        lines.append(",".join([COLOURS[concepts.index(1)], *map(str, concepts[3:]), kind]))
    path.write_text("\n".join(lines) + "\n")
    return path


def write_arrays(path, size=400):
    data = photos(size)
    np.savez(path, inputs=data.inputs, concepts=data.concepts, tasks=data.tasks)
    return path


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("data") / "fruit.csv")


@pytest.fixture(scope="module")
def run(tmp_path_factory, table):
    out = tmp_path_factory.mktemp("run")
    assert status_of(cli, ["train", str(table), *APPLE, "--out", str(out)]) == 0
    return out


def test_train_writes_a_run_and_records_its_command_without_paths(run):
    files = {"manifest.json", "model.safetensors", "rulebook.json", "schema.json"}
    assert {path.name for path in run.iterdir()} == {*files, "selector.safetensors"}
    assert Rulebook.load(run / "rulebook.json").metadata["commands"] == [
        "cmr-model train fruit.csv --out OUT --target kind --positive apple"
        " --selector concepts --epochs 3"
    ]
    true = {("colour=red", "round"), ("colour=green", "round", "!soft")}
    assert rules_of(load(run)) == {TASK: true}


def test_the_schema_of_a_run_trains_the_same_model(command, run, table, tmp_path):
    output = command("train", table, "--schema", run / "schema.json", *APPLE[4:], "--out", tmp_path)
    assert "held-out examples    80\naccuracy             100.00%" in output.out
    assert "training the network for 3 epochs\n" in output.err and "loss" not in output.err
    assert (tmp_path / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()


def test_train_never_overwrites_unasked(command, table, tmp_path):
    train = ["train", table, *APPLE, "--out", tmp_path]
    (tmp_path / "checkpoint.safetensors").write_bytes(b"of another run")
    assert "holds an interrupted run" in command(*train, status=2).err
    command(*train, "--overwrite")
    before = (tmp_path / "manifest.json").read_text()
    assert "already holds a run" in command(*train, "--seed", 2, status=2).err
    assert "already holds a run" in command(*train, "--seed", 2, "--resume", status=2).err
    command(*train, "--overwrite", "--ignore", "no such column", status=2)
    assert (tmp_path / "manifest.json").read_text() == before


def test_evaluate_reports_each_rule_on_the_held_out_rows(command, run, table):
    output = command("evaluate", run, table, "--held-out", "--format", "json")
    report = json.loads(output.out)
    assert (report["examples"], report["accuracy"], report["warnings"]) == (80, 1, [])
    lines, rules = table.read_text().splitlines(), report["tasks"][0]["rules"]
    assert sum(rule["selected"] for rule in rules) == 80
    assert sum(rule["fired"] for rule in rules) == report["tasks"][0]["positives"]
    assert all(rule["precision"] == 1 and len(rule["rows"]) == 3 for rule in rules)
    assert all(lines[row - 1].endswith("apple") for rule in rules for row in rule["rows"])
    whole = command("evaluate", run, table)
    assert (
        "trained on rows of this file" in whole.err and "when colour == red and round" in whole.out
    )


def test_the_gates_catch_a_model_that_says_no(command, run, table):
    gate = ["evaluate", run, table, "--min-accuracy", 0.7]
    command(*gate, "--min-recall", 1)
    command(*gate, "--set", "round", "false")
    failed = command(*gate, "--set", "round", "false", "--min-recall", 0.5, status=1)
    assert "failed: recall 0 of kind=apple is below 0.5" in failed.err
    assert "failed: accuracy" in command(*gate[:-1], 0.9, "--set", "round", "no", status=1).err


def test_recall_that_cannot_be_measured_fails_its_gate(command, run, tmp_path):
    (path := tmp_path / "none.csv").write_text("colour,round,soft,shiny,kind\nred,0,0,0,other\n")
    assert "unknown" in command("evaluate", run, path, "--min-recall", 0.1, status=1).err


def test_predict_gives_concepts_rule_and_trace(command, run, tmp_path):
    (path := tmp_path / "new.csv").write_text("colour,round,soft,shiny\nred,1,0,0\nblue,1,0,1\n")
    output = command("predict", run, path, "--trace", tmp_path / "trace.csv")
    assert output.out.startswith("row 2: kind=apple: yes\n  concepts: colour=red, round\n")
    assert "\n    1) colour == red, round [rule " in output.out
    assert "\nrow 3: kind=apple: no\n" in output.out
    assert "blue" in output.err and "(it is blue)" in output.out
    trace = list(csv.DictReader((tmp_path / "trace.csv").read_text().splitlines()))
    assert [row[f"task:{TASK}"] for row in trace] == ["1", "0"]
    as_json = command("predict", run, path, "--format", "json", "--set", "colour=green", "true")
    second = json.loads(as_json.out)["decisions"][1]
    assert (second["concepts"], second["tasks"]) == (
        ["colour=green", "round", "shiny"],
        {TASK: True},
    )


def test_predict_gives_a_number_its_own_value(command, tmp_path):
    path = tmp_path / "ages.csv"
    path.write_text("age,old\n" + "".join(f"{age},{int(age >= 45)}\n" for age in range(30, 70)))
    command("train", path, "--target", "old", "--cut", "age=25,45", "--out", tmp_path / "run")
    assert "  concepts: age = 30\n" in command("predict", tmp_path / "run", path).out


@pytest.mark.parametrize("abstain", [False, True])
def test_the_classes_of_a_target_give_one_class_or_with_abstain_none(
    command, table, tmp_path, abstain
):
    options = ["--target", "kind", *APPLE[4:], *["--abstain"] * abstain]
    command("train", table, *options, "--out", tmp_path / "a")
    (banana,) = (r for r in load(tmp_path / "a").rulebook.task("kind=banana").rules if r.positive)
    edits = ["--remove", "kind=banana", banana.id, "--add", '"kind=other" <- shiny']
    command("edit", tmp_path / "a", *edits, "--out", tmp_path / "b")
    path = tmp_path / "new.csv"
    path.write_text("colour,round,soft,shiny\nred,1,0,0\nyellow,0,0,0\nred,1,0,1\n")
    lines = command("predict", tmp_path / "b", path).out.splitlines()
    assert [line for line in lines if line.startswith("row")] == [
        "row 2: kind=apple",
        "row 3: no decision: no class is true" if abstain else "row 3: kind=other",
        "row 4: kind=other",
    ]
    report = json.loads(command("evaluate", tmp_path / "b", table, "--format", "json").out)
    assert (report["no_class"] > 0, report["several_classes"]) == (abstain, 0)


def test_a_run_without_a_class_set_may_name_several_classes(command, tmp_path):
    stored = Path(__file__).with_name("released")
    command("edit", stored / "table", "--add", '"card=gold" <- true', "--out", tmp_path)
    data = stored / "cards.csv"
    assert "no decision: several classes are true" in command("predict", tmp_path, data).out
    assert json.loads(command("evaluate", tmp_path, data, "--format", "json").out)[
        "several_classes"
    ]


def test_edit_changes_model_and_rulebook_and_trains_on(command, run, table, tmp_path):
    (rules := tmp_path / "rules.txt").write_text('# an expert\r\n"kind=apple" <- shiny & soft\r\n')
    edits = ["--add-from", rules, "--forbid-role", "round", "positive", "--freeze", TASK, 1]
    output = command("edit", run, *edits, "--data", table, "--epochs", 2, "--out", tmp_path / "new")
    edited = load(tmp_path / "new")
    assert "held-out examples    80" in output.out and len(edited.history) == 5
    assert rules_of(edited)[TASK] == {("colour=red",), ("colour=green", "!soft"), ("soft", "shiny")}
    assert len(edited.rulebook.metadata["commands"]) == 2


def test_train_can_start_from_a_tree(command, table, tmp_path):
    options = ["--add-tree", 4, "--rules", 0, "--forbid", "shiny", "--out", tmp_path]
    assert "rules-only accuracy  100.00%" in command("train", table, *APPLE, *options).out
    rules = Rulebook.load(tmp_path / "rulebook.json").task(TASK).rules
    assert all(rule.metadata["expert"] for rule in rules)


def test_arrays_train_and_true_concepts_can_be_substituted(command, tmp_path):
    data, out = write_arrays(tmp_path / "fruit.npz"), tmp_path / "run"
    command("train", data, "--epochs", 1, "--learning-rate", 1e-6, "--out", out)
    command("evaluate", out, data, "--held-out", "--min-accuracy", 1, status=1)
    command("evaluate", out, data, "--held-out", "--min-accuracy", 1, "--true-concepts")
    np.savez(tmp_path / "narrow.npz", inputs=np.zeros((2, 5)))
    assert "trained on [6]" in command("predict", out, tmp_path / "narrow.npz", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train mnist-add --out {new}", "needs --data-dir"),
        ("train mnist-sum --data-dir {new} --out {new}", "the recipes: "),
        ("train mnist-add --data-dir {new} --target x --out {new}", "options are for files"),
        ("train {table} --target kind --out {table}", "is a file"),
        ("train {table} --target kind --beta -1 --out {new}", "beta must be"),
        ("train {table} --target kind --test-fraction nan --out {new}", "held-out fraction"),
        ("train {table} --target kind --hide color --out {new}", "did you mean"),
        ("edit {run} --out {new}", "nothing to do"),
        ("edit {run} --forbid soft --epochs 2 --out {new}", "need --data"),
        ("edit {run} --forbid soft --out {run}", "already holds a run"),
        ("predict {new} {table}", "holds no manifest.json"),
        ("predict {run} {run}", "is a folder"),
        ("train {table} --target kind --positive a --positive b --out {new}", "given 2 times"),
        ("predict {run} {table} --trace {table}", "would overwrite the input"),
        ("predict {run} {table} --set soft yes --set soft no", "both true and false"),
        ("predict {run} {table} --set colour=red yes --set colour=green yes", "break the"),
    ],
)
def test_bad_usage_is_status_2_and_writes_nothing(
    command, run, table, tmp_path, arguments, message
):
    words = [word.format(run=run, table=table, new=tmp_path / "new") for word in arguments.split()]
    assert message in command(*words, status=2).err
    assert not (tmp_path / "new").exists()


def test_without_the_train_extra_the_command_says_how_to_install_it():
    hidden = "; ".join(f"sys.modules[{name!r}] = None" for name in errors._NEEDED)
    code = f"import sys; {hidden}; from cmr_model.cli import main; main()"
    arguments = ["train", "mnist-add", "--data-dir", "data", "--out", "run"]
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 2 and 'pip install ".[train]"' in result.stderr


@pytest.mark.slow
def test_after_kill_9_training_resumes_to_the_same_weights(tmp_path):
    data = write_arrays(tmp_path / "fruit.npz", 4000)
    train = [sys.executable, "-m", "cmr_model", "train", data, "--epochs", "30", "--out"]
    subprocess.run([*train, tmp_path / "whole"], check=True)
    with subprocess.Popen([*train, tmp_path / "cut"], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not checkpoints(tmp_path / "cut"):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "cut/manifest.json").exists()
    resumed = subprocess.run([*train, tmp_path / "cut", "--resume"], capture_output=True, text=True)
    assert resumed.returncode == 0 and "for 30 epochs, of which" in resumed.stderr
    for name in ("model.safetensors", "rulebook.json", "manifest.json"):
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


@pytest.mark.slow
def test_two_processes_train_the_same_model_as_one(command, tmp_path):
    data = write_table(tmp_path / "fruit.csv", 403)
    train = ["train", str(data), "--target", "kind", *APPLE[2:6], "--epochs", "6"]
    train += ["--batch-size", "45", "--start-from", "random", "--reset-every", "3"]
    train += ["--device", "cpu"]
    command(*train, "--out", tmp_path / "one")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launch, *local, "-m", "cmr_model", *train, "--out", tmp_path / "two"],
        capture_output=True,
        text=True,
        timeout=300,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("rules that can fire") == 1
    one, two = load(tmp_path / "one"), load(tmp_path / "two")
    assert one.rulebook.tasks == two.rulebook.tasks
    assert np.array(two.history) == pytest.approx(np.array(one.history), rel=1e-3)
    torch.testing.assert_close(one.module.state_dict(), two.module.state_dict(), atol=1e-3, rtol=0)
    # Sums in another order differ in their last bits: equal files would mean no sharing of batches.
    assert one.rulebook.metadata["weights_sha256"] != two.rulebook.metadata["weights_sha256"]


def test_each_target_has_its_own_chance_of_being_right(command, tmp_path):
    path, run = tmp_path / "rows.csv", tmp_path / "run"
    path.write_text("a,sure,open\n" + "1,x,p\n1,x,p\n1,x,q\n0,y,q\n0,y,q\n0,y,p\n" * 30)
    command("train", path, "--target", "sure", "--target", "open", "--out", run)
    said = command("predict", run, path, "--no-reasons").out
    chances = dict(re.findall(r"agrees with the decision on (\w+): (\d+)%", said))
    assert int(chances["sure"]) > 90 and 55 < int(chances["open"]) < 80
