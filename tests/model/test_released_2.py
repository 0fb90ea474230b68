"""What users stored with the second release opens whole, and decides as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from cmr_model import check_export, load, train
from cmr_verify import InputError, Rulebook
from tests.model.released_2.make import train_fruit

STORED = Path(__file__).with_name("released_2")
RUNS = [("list", "loans.csv", "loans.prop"), ("network", "fruit.npz", "fruit.prop")]


@pytest.mark.parametrize(("name", "data", "required"), RUNS)
def test_a_stored_run_decides_as_before_and_after_it_is_saved_again(
    name, data, required, command, tmp_path
):
    before = json.loads((STORED / f"{name}.json").read_text())["decisions"]
    load(STORED / name).save(tmp_path)
    for folder in (STORED / name, tmp_path):
        options = "--held-out", "--require", STORED / required, "--format", "json"
        now = json.loads(command("predict", folder, STORED / data, *options).out)["decisions"]
        for old, new in zip(before, now, strict=True):
            for key in old.keys() & {"row", "concepts", "selected", "tasks", "proved", "safe"}:
                assert new[key] == old[key]


@pytest.mark.parametrize("name", ["list", "network"])
def test_a_stored_run_keeps_its_rulebook(name):
    stored, now = Rulebook.load(STORED / name / "rulebook.json"), load(STORED / name).rulebook
    assert (now.concepts, now.groups, now.tasks) == (stored.concepts, stored.groups, stored.tasks)


def test_a_stored_network_keeps_its_threshold_calibration_and_bans():
    model = load(STORED / "network", require=STORED / "fruit.prop")
    assert model.thresholds == {"round": 0.6}
    assert model.predict(STORED / "fruit.npz").safe.any()
    text = model.rulebook.dumps().replace('"negative": ["green"]', '"negative": []', 1)
    edited = text.replace('"positive": ["red", "round"]', '"positive": ["green"]', 1)
    with pytest.raises(InputError, match='"green" may not be positive'):
        model.apply(Rulebook.loads(edited))


def test_a_stored_list_keeps_what_it_hides_and_what_must_rise():
    model = load(STORED / "list").fit(STORED / "loans.csv")
    assert model.require(STORED / "loans.prop").ok
    with pytest.raises(InputError, match="may not be positive"):
        model.add_rule('"approved=yes" <- "sex=f"')


def test_a_stored_schema_gives_the_same_names():
    model = train(STORED / "loans.csv", schema=STORED / "list/schema.json")
    assert model.vocabulary == load(STORED / "list").vocabulary


def test_a_stored_checkpoint_resumes_to_the_model_that_it_was_training(tmp_path):
    shutil.copytree(STORED / "interrupted", tmp_path, dirs_exist_ok=True)
    steps = []
    resumed = train_fruit(tmp_path, resume=True, on_step=steps.append)
    whole = load(STORED / "unedited")
    assert next(step.finished[0] for step in steps if step.finished) == 3
    assert np.allclose(resumed.history, whole.history, rtol=1e-3)
    assert resumed.rulebook.tasks == whole.rulebook.tasks


def test_a_stored_graph_decides_as_its_run_does():
    table = pd.read_csv(STORED / "loans.csv")
    session = onnxruntime.InferenceSession(STORED / "list.onnx")
    kinds = {"tensor(string)": object, "tensor(double)": float}
    feeds = {
        each.name: table[each.name].to_numpy(kinds[each.type]) for each in session.get_inputs()
    }
    (tasks,) = session.run(["tasks"], feeds)
    assert np.array_equal(tasks, load(STORED / "list").predict(table).tasks)


@pytest.mark.parametrize(("name", "data", "required"), RUNS)
def test_a_stored_graph_is_said_to_be_unsafe(name, data, required):
    options = {"require": STORED / required, "data": STORED / data}
    (fault,) = check_export(STORED / name, STORED / f"{name}.onnx", **options).faults
    assert "version 1" in fault and "Export it again" in fault
