"""The specification belongs to the run, and nothing leaks from a run or is lost of it."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.model_selection import FixedThresholdClassifier
from torch import nn

from cmr_model import CMRClassifier, Examples, RequirementError, export, load, train
from cmr_model.model import staging
from cmr_verify import InputError
from tests.model.toys import Encoder, photos, seeing

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
YES = '"ok=yes"'


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.integers(15, 70, 300), "pay": random.integers(9, 99, 300)})
    table["street"] = random.choice(["Elm Street 13", "Baker Street 221b", "Privet Drive 4"], 300)
    return table.assign(ok=np.where(table.pay >= 40, "yes", "no"))


@pytest.fixture
def run(loans, prop, tmp_path):
    part = prop(f"property minors: age < 18 -> !{YES}", "part.prop")
    policy = prop('include "part.prop"')
    train(loans, "ok", positive="yes", hide="street", enforce=policy, out=tmp_path / "run")
    part.unlink()
    policy.unlink()
    return tmp_path / "run"


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_rulebook_that_breaks_it_is_applied_only_by_dropping_it(command, run, tmp_path):
    rulebook = json.loads((run / "rulebook.json").read_text())
    del rulebook["tasks"][0]["vetoes"]
    (edited := tmp_path / "edited.json").write_text(json.dumps(rulebook))
    words = "apply", run, edited, "--out", tmp_path / "new"
    refusal = command(*words, status=1)
    assert "minors" in refusal.err and "age < 18" in refusal.out + refusal.err
    assert not (tmp_path / "new").exists()
    command(*words, "--drop-specification")
    said = load(tmp_path / "new").predict({"age": 12, "pay": 90})
    assert said.tasks.item() and not said.proved.item()
    assert load(run).predict({"age": 12, "pay": 90}).proved.item()


@pytest.mark.parametrize("change", ["delete", "weaken"])
def test_a_specification_that_was_edited_by_hand_does_not_load(run, change):
    text = (run / "manifest.json").read_text()
    manifest = json.loads(text.replace("age < 18", "age < 8") if change == "weaken" else text)
    if change == "delete":
        del manifest["specification"]
    (run / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="not the one that the rulebook names"):
        load(run)


def test_several_edits_may_pass_only_together(loans, prop):
    model = train(loans, "ok", positive="yes", enforce=prop(f"cover some: {YES}"))
    (rule,) = (rule.id for rule in model.rulebook.tasks[0].rules if not rule.never)
    with pytest.raises(RequirementError):
        model.remove("ok=yes", rule)
    with model.changing():
        model.remove("ok=yes", rule)
        model.add_rule(f"{YES} <- true")
    assert model.predict(loans).tasks.all()


def test_a_graph_tests_an_assumption_between_its_cuts(run, prop, tmp_path):
    further = prop(f"assume pay < 1234.5\nage < 18 -> !{YES}")
    export(run, tmp_path / "model.onnx", require=further, mark_undecided=True)
    rows = {"age": np.array([30.0, 30, 30]), "pay": np.array([1234.4, 1234.5, np.inf])}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(["decided"], rows)[0].tolist() == [True, False, False]


def test_a_graph_holds_no_value_of_a_column_that_it_does_not_read(run, tmp_path):
    export(run, tmp_path / "model.onnx")
    assert b"Street" not in (tmp_path / "model.onnx").read_bytes()


def test_a_float32_column_decides_alike_in_the_graph(tmp_path):
    table = pd.DataFrame({"share": np.float32(np.arange(200) % 10 / 10)})
    model = train(table.assign(ok=table.share > 0.65), "ok", cut={"share": [0.7]})
    export(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (tasks,) = session.run(["tasks"], {"share": table.share.to_numpy(float)})
    assert np.array_equal(tasks, model.predict(table).tasks)
    assert model.predict(table).classes() == [f"ok={each}" for each in table.share > 0.65]


def test_no_threshold_on_the_probability_gets_past_a_veto(loans, prop):
    classifier = CMRClassifier(enforce=prop(f"age < 18 -> !{YES}"))
    eager = FixedThresholdClassifier(classifier, threshold=1e-9, pos_label="yes")
    eager.fit(loans[["age", "pay"]], loans.ok)
    child = pd.DataFrame({"age": [12], "pay": [90]})
    assert eager.predict(child) == "no" and eager.estimator_.estimate_label(child)[0, 1] > 0.5


def test_a_ragged_row_is_one_undecided_row(command, run, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("age,pay\n30,50\n30,50,7\n12,50\n")
    printed = command("predict", run, rows, "--format=csv", status=2).out
    lines = list(csv.DictReader(io.StringIO(printed)))
    assert [(each["task:ok=yes"], each["last"]) for each in lines] == [
        ("1", "0"),
        ("", "0"),
        ("0", "1"),
    ]
    assert float(lines[2]["probability:ok=yes"]) == 0 < float(lines[2]["label_estimate:ok=yes"])


def test_a_write_error_leaves_the_old_run(run, monkeypatch):
    def full(path, *rest):
        if path.name == "manifest.json":
            raise OSError(28, "No space left on device")
        write(path, *rest)

    before, model, write = files_of(run), load(run), staging.write_atomically
    model.add_rule(f"{YES} <- true")
    monkeypatch.setattr(staging, "write_atomically", full)
    with pytest.raises(InputError, match="No space"):
        model.save(run, overwrite=True)
    assert files_of(run) == before


KILLED = """
import os, sys
from cmr_model import load

model, moves = load(sys.argv[1]), 0
model.add_rule('"ok=yes" <- true')


def stop(event, _):
    global moves
    moves += event == "os.rename"
    if moves == int(sys.argv[2]):
        os._exit(9)


sys.addaudithook(stop)
model.save(sys.argv[1], overwrite=True)
"""


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new(run):
    old, outcomes = files_of(run), []
    (run / "rulebook.json").chmod(0o640)
    for step in range(1, 30):
        status = subprocess.run([sys.executable, "-c", KILLED, run, str(step)]).returncode
        outcomes.append(load(run).predict({"age": 30, "pay": 10}).tasks.item())
        assert os.name == "nt" or (run / "rulebook.json").stat().st_mode & 0o777 == 0o640
        if status == 0:
            break
        for name, content in old.items():
            Path(run, name).write_bytes(content)
    assert outcomes == sorted(outcomes) and not outcomes[0] and all(outcomes[-2:])


class Changed(Encoder):
    def forward(self, inputs):
        return super().forward(-inputs)


class Sociable(Encoder):
    def forward(self, inputs):
        return super().forward(inputs - inputs.mean(0))


def test_an_encoder_with_other_code_does_not_load(tmp_path):
    seeing(epochs=1).fit(photos(50)).save(tmp_path)
    assert load(tmp_path, Encoder()).predict(photos(5)).tasks.shape == (5, 2)
    with pytest.raises(InputError, match="does not compute what it did"):
        load(tmp_path, Changed())


@pytest.mark.parametrize(
    "encoder",
    [
        Sociable,
        lambda: nn.Sequential(nn.BatchNorm1d(6, track_running_stats=False), nn.Linear(6, 6)),
    ],
)
def test_an_encoder_that_reads_the_rest_of_its_batch_is_refused(encoder):
    with pytest.raises(InputError, match="batch"):
        seeing(encoder(), epochs=1).fit(photos(50))


def test_a_requirement_on_a_concept_without_labels_is_refused(prop, tmp_path):
    data = photos(50)
    labels = data.concepts.clone()
    labels[:, 5] = torch.nan
    data, path = Examples(data.inputs, labels, data.tasks), prop("shiny -> !apple")
    with pytest.raises(InputError, match="shiny, of which training had no label"):
        seeing(epochs=1).enforce(path, data)
    model = seeing(epochs=1).fit(data)
    model.veto("apple <- shiny")
    model.save(tmp_path / "run")
    with pytest.raises(InputError, match="no label"):
        load(tmp_path / "run", Encoder(), require=path)
    scores = model.evaluate(data)
    assert (scores.concept_examples, scores.concept_labels) == (50, 150)  # The colour counts once.


def test_repeated_coin_flips_are_not_predicted():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((300, 6)).round(3)).add_prefix("x")
    table = pd.concat([table.assign(y=random.choice(["a", "b"], 300))] * 6)
    assert train(table, "y").held_out.accuracy < 0.65


def test_a_class_sets_scores_rank_as_well_as_it_decides():
    data = photos()
    red, green, yellow = data.concepts.bool().T[:3]
    data = Examples(data.inputs, data.concepts, torch.stack([red | green, yellow], 1))
    model = seeing(epochs=5)
    model.add_classes("apple")
    scores = model.fit(data).evaluate(data)
    assert scores.auc >= scores.accuracy > 0.98


def test_an_id_that_is_left_out_may_be_hidden_too(loans):
    table = loans.assign(email=[f"patient{at % 60}@example.org" for at in range(len(loans))])
    assert "@" not in train(table, "ok", hide=["email", "street"]).rulebook.dumps()


def test_another_row_never_changes_what_a_number_means(loans, prop):
    model = train(loans.assign(pay=loans.pay + 0.5), "ok", enforce=prop(f"pay > 7500 -> !{YES}"))
    claim, odd = {"pay": "9,000"}, {"pay": "12,5"}
    assert model.predict(claim).classes() == ["ok=no"]
    assert model.decide([claim, odd, {"pay": 50}])["error"].isna().tolist() == [False, True, True]


def test_a_misspelt_or_ragged_record_is_not_taken_for_a_blank(loans, prop):
    blanks = loans.assign(age=loans.age.where(loans.index > 20))
    model = train(
        blanks, "ok", positive="yes", ignore="street", enforce=prop(f"age < 18 -> !{YES}")
    )
    records = [{"age": None, "pay": 50}, {"aeg": 12, "pay": 50}, {"age": 1, "pay": 8, None: ["50"]}]
    for given in (records, iter(records)):
        decisions = model.decide(given)
        assert decisions["error"].isna().tolist() == [True, False, False]
        assert (decisions.index.tolist(), decisions["row"].tolist()) == ([0, 1, 2], [1, 2, 3])
    with pytest.raises(InputError, match='row 2: it has no column "age"'):
        model.predict(records[:2])


def test_an_input_of_nan_is_one_undecided_row():
    model, inputs = seeing(epochs=1).fit(photos(50)), photos(3).inputs
    expected = model.predict(inputs).tasks[[0, 2], 0].tolist()
    inputs[1, 0] = torch.nan
    decisions = model.decide(inputs)
    assert "NaN" in decisions["error"][1] and decisions["task:apple"].dropna().tolist() == expected


def test_an_assumption_on_a_protected_column_is_pointed_out(loans, prop):
    policy = prop(f"assume age < 65\nproperty blind: independent({YES}, group(age))")
    done = train(loans, "ok", enforce=policy).enforcement
    assert any("what blind is about" in each for each in done.warnings)
