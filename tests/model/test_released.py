"""What users stored with the first release opens whole, and decides as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cmr_model import load
from cmr_model.cli import cli
from cmr_verify import Rulebook
from cmr_verify.cli import cli as verifier
from tests.model.released.make import RESUMED, fit_fruit

STORED = Path(__file__).with_name("released")


def run(*words, command=cli):
    result = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("name", "data"), [("table", "cards.csv"), ("arrays", "fruit.npz"), ("senn", "cards.csv")]
)
def test_a_stored_run_decides_as_before_and_after_it_is_saved_again(name, data, tmp_path):
    before = json.loads((STORED / f"{name}.json").read_text())["decisions"]
    load(STORED / name).save(tmp_path)
    for folder in (STORED / name, tmp_path):
        now = json.loads(run("predict", folder, STORED / data, "--held-out", "--format", "json"))
        for old, new in zip(before, now["decisions"], strict=True):
            for key in old.keys() & {"row", "class", "concepts", "selected", "tasks"}:
                assert new[key] == old[key]
            for task, score in old.get("scores", {}).items():
                assert new["scores"][task] == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize("name", ["table", "arrays"])
def test_a_stored_run_keeps_its_rulebook(name):
    stored, now = Rulebook.load(STORED / name / "rulebook.json"), load(STORED / name).rulebook
    assert (now.concepts, now.groups, now.tasks) == (stored.concepts, stored.groups, stored.tasks)
    assert json.loads(now.dumps())["version"] == 1


def test_a_stored_trace_conforms_and_is_written_again_the_same(tmp_path):
    run("conform", STORED / "table/rulebook.json", STORED / "trace.csv", command=verifier)
    run("predict", STORED / "table", STORED / "cards.csv", "--trace", tmp_path / "trace.csv")
    assert (tmp_path / "trace.csv").read_text() == (STORED / "trace.csv").read_text()


def test_a_stored_schema_gives_the_same_names(tmp_path):
    schema = STORED / "table/schema.json"
    run("train", STORED / "cards.csv", "--schema", schema, "--out", tmp_path)
    old, new = load(STORED / "table").vocabulary, load(tmp_path).vocabulary
    assert (new.concepts, new.tasks) == (old.concepts, old.tasks)


def test_a_stored_checkpoint_resumes(tmp_path):
    shutil.copytree(STORED / "interrupted", tmp_path, dirs_exist_ok=True)
    steps = []
    model, examples = fit_fruit(tmp_path, on_step=steps.append)
    assert [step.finished[0] for step in steps if step.finished] == [3, 4]
    assert np.array_equal(model.predict(examples).tasks, examples.tasks)


def test_a_killed_command_resumes_to_the_model_that_it_was_training(tmp_path):
    shutil.copytree(STORED / "killed", tmp_path, dirs_exist_ok=True)
    run("train", STORED / "cards.csv", *RESUMED.split(), "--out", tmp_path, "--resume")
    resumed, whole = load(tmp_path), load(STORED / "table")
    assert resumed.history == whole.history and resumed.rulebook.tasks == whole.rulebook.tasks
