"""What a model of a table must keep true through edits, overrides and further training."""

# ruff: noqa: F811

import json
import shutil

import pytest
import torch

from cmr_model import Examples, Reasoner, Vocabulary, load
from cmr_verify import Group, InputError, Rule, Rulebook, Task
from tests.model.test_commands import TASK, run, table  # noqa: F401
from tests.model.toys import QUICK

LOANS = Vocabulary(
    ["age>=25", "age>=45", "age=missing", "job=paid", "job=none", "owner"],
    ["loan"],
    [
        Group("age", "ordered", ("age>=25", "age>=45")),
        Group("job", "at_most_one", ("job=paid", "job=none")),
    ],
)
AGELESS, ADULT = [0, 0, 1, 1, 0, 1], [1, 0, 0, 1, 0, 1]


def lender(**settings):
    """It lends exactly where the age is missing, if it may."""
    rows = torch.tensor([AGELESS, ADULT] * 20).float()
    return Reasoner(LOANS, **QUICK, **settings), Examples(rows, rows, rows[:, 2])


def test_further_training_keeps_held_out_rows_only_if_it_left_them_out(
    command, run, table, tmp_path
):
    copy = tmp_path / "copy.csv"
    copy.write_text(table.read_text() + "\n")
    for name, edit in [("edit", []), ("apply", [run / "rulebook.json"])]:
        for data, status in [(table, 0), (copy, 2)]:
            out = tmp_path / f"{name}{status}"
            output = command(name, run, *edit, "--data", data, "--epochs", 1, "--out", out)
            assert ("none are held out now" in output.err) == bool(status)
            command("evaluate", out, table, "--held-out", status=status)
    model = load(run)
    model.fit(model.read(table), epochs=1).save(tmp_path / "python")
    error = command("evaluate", tmp_path / "python", table, "--held-out", status=2).err
    assert "held out no rows" in error


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m["preprocessing"]["schema"]["columns"].reverse(),
        lambda m: m["preprocessing"]["schema"]["columns"][0]["values"].reverse(),
        lambda m: m["vocabulary"].update(exclusive=True),
        lambda m: m.update(input_shape=[6]),
    ],
)
def test_a_manifest_that_reads_inputs_another_way_does_not_load(run, tmp_path, change):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "manifest.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest, sort_keys=True))
    assert load(tmp_path).rulebook == Rulebook.load(run / "rulebook.json")
    change(manifest)
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="no longer reads inputs"):
        load(tmp_path)


def test_a_trace_replaces_only_a_trace(command, run, table, tmp_path):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    shutil.copy(table, tmp_path / "copy.csv")
    for path in tmp_path.iterdir():
        content = path.read_bytes()
        assert "no trace" in command("predict", tmp_path, table, "--trace", path, status=2).err
        assert path.read_bytes() == content
    for _ in range(2):
        command("predict", tmp_path, table, "--trace", tmp_path / "trace.csv")


@pytest.mark.parametrize("way", ["hide", "forbid"])
def test_a_column_is_kept_out_with_its_missing_flag(way):
    model, data = lender(hide="age, job" if way == "hide" else ())
    if way == "forbid":
        model.forbid("age,job")
    assert model.fit(data).rulebook.task("loan").concepts <= {"owner"}
    assert way == "forbid" or model.rulebook.selector.inputs == ("owner",)


def test_a_set_threshold_and_a_missing_value_exclude_each_other():
    model, data = lender()
    model.fit(data)
    for values, ages in [({"age>=45": True}, [1, 1, 0]), ({"age=missing": True}, [0, 0, 1])]:
        assert model.predict([AGELESS, ADULT], values).concepts[:, :3].tolist() == [ages] * 2
    with pytest.raises(InputError, match="so is one of its thresholds"):
        model.predict([ADULT], {"age>=25": True, "age=missing": True})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.add_rule('loan <- "job=paid" & "job=none"'), 'cannot fire.*group "job"'),
        (lambda m: m.add_rule('loan <- "age>=45" & !"age>=25"'), 'cannot fire.*group "age"'),
        (lambda m: m.add_rule('loan <- "age>=30"'), "cuts of age are age>=25, age>=45"),
        (lambda m: m.remove("loan", "1"), "a whole number, not '1'"),
    ],
)
def test_a_refused_edit_names_its_cause(edit, message):
    with pytest.raises(InputError, match=message):
        edit(lender()[0])


def test_a_rule_that_breaks_a_group_is_not_counted_as_able_to_fire(command, run, tmp_path):
    rulebook = load(run).rulebook
    idle = Task(TASK, (Rule(1, ("colour=red", "colour=green")),))
    Rulebook(rulebook.concepts, (idle,)).save(tmp_path / "idle.json")
    output = command("apply", run, tmp_path / "idle.json", "--out", tmp_path / "out")
    assert "rules that can fire  0" in output.out
    assert "no rule can fire" in output.err and "--label-noise" not in output.err
