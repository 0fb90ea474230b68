"""`evaluate --by` and its gate, `--min-ratio`."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from cmr_model import load, train

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")


def borrowers(women=(900, 100), men=(980, 20)):
    """So many of each who repay, and who default. Those with no job default."""
    rows = [
        (sex, job, default)
        for sex, sizes in (("f", women), ("m", men))
        for job, default, size in zip(("paid", "none"), ("no", "yes"), sizes, strict=True)
        for _ in range(size)
    ]
    frame = pd.DataFrame(rows, columns=["sex", "job", "default"])
    return frame.assign(serial=np.arange(len(frame)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("credit"), borrowers()
    frame.assign(region=["far", *["a", "b"] * 999, "a"]).to_csv(folder / "own.csv", index=False)
    (folder / "policy.prop").write_text('property jobless: job == none -> "default=yes"')
    options = {"positive": "yes", "ignore": ["sex", "serial", "region"]}
    train(
        folder / "own.csv", "default", **options, enforce=folder / "policy.prop", out=folder / "run"
    )
    return folder


@pytest.fixture
def evaluate(command, folder, tmp_path):
    def run(data, *options, status=0, model=folder / "run"):
        if isinstance(data, pd.DataFrame):
            data.to_csv(data := tmp_path / "new.csv", index=False)
        output = command("evaluate", model, data, "--format=json", *options, status=status)
        return output.err if status == 2 else json.loads(output.out)

    return run


def figures(report, decision, key):
    (found,) = (each for each in report["ratios"]["decisions"] if each["decision"] == decision)
    return {group["value"]: group[key] for group in found["groups"]}


@pytest.mark.parametrize("name", ["no", "default=no", "!default=yes"])
def test_approval_may_be_the_no_of_a_task(evaluate, name):
    report = evaluate(borrowers(), "--by=sex", f"--min-ratio={name}=0.8")
    assert figures(report, "!default=yes", "ratio") == pytest.approx({"f": 900 / 980, "m": 1})
    report = evaluate(borrowers((600, 400)), "--by=sex", f"--min-ratio={name}=0.8", status=1)
    assert not report["ok"] and "!default=yes is below 0.8 for f" in report["failed"][0]


def test_each_decision_has_its_own_gate(evaluate):
    gates = "--min-ratio=no=0.8", "--min-ratio=yes=0.8"
    (failure,) = evaluate(borrowers(), "--by=sex", *gates, status=1)["failed"]
    assert "of default=yes is below 0.8 for m" in failure


def test_text_json_and_python_agree(command, evaluate, folder, tmp_path):
    frame = borrowers()
    ratios = load(folder / "run").predict(frame).ratios_by(frame.sex)
    assert evaluate(frame, "--by=sex")["ratios"] == json.loads(json.dumps(asdict(ratios)))
    text = command("evaluate", folder / "run", tmp_path / "new.csv", "--by=sex").out
    assert "  f: 900 of 1,000 (90.0%), ratio 0.918 (0.896 to 0.939)\n" in text
    assert "ratios" not in evaluate(frame)


def test_on_the_training_file_the_gate_takes_held_out_rows_of_every_group(evaluate, folder):
    report = evaluate(folder / "own.csv", "--by=sex", "--min-ratio=no=0.8")
    held = load(folder / "run").source["test_rows"].split()
    assert sum(figures(report, "default=yes", "rows").values()) == len(held) < 2000
    assert "2" not in held  # the one row of the region "far"
    report = evaluate(folder / "own.csv", "--by=region", "--min-ratio=no=0.8", status=1)
    assert report["failed"] == ["ratio is unknown for far: no row was held out"]


@pytest.mark.parametrize("label", ["no", None])
def test_rows_with_no_decision_stay_in_the_denominator(evaluate, label):
    frame = borrowers()
    frame.loc[:399, ["job", "default"]] = "unheard of", label
    report = evaluate(frame, "--by=sex", "--min-ratio=no=0.8", status=1)
    assert figures(report, "!default=yes", "rate") == {"f": 0.5, "m": 0.98}
    assert figures(report, "default=yes", "rate") == {"f": 0.1, "m": 0.02}
    assert report["ratios"]["undecided"] == 400
    assert {each["value"]: each["rows"] for each in report["groups"]} == {"f": 600, "m": 1000}


def test_a_file_with_no_decision_at_all_fails(evaluate):
    report = evaluate(borrowers().assign(job="odd"), "--by=sex", "--min-ratio=no=0.8", status=1)
    assert "no group gets this decision" in report["failed"][0]


def test_refused_people_count_though_they_have_no_label(evaluate):
    frame = borrowers((600, 400))
    frame.loc[frame.job == "none", "default"] = None
    report = evaluate(frame, "--by=sex", "--min-ratio=no=0.8", "--allow-missing-labels", status=1)
    assert figures(report, "!default=yes", "rate") == {"f": 0.6, "m": 0.98}


def test_many_blank_groups_fail_unless_they_are_allowed(evaluate):
    frame = borrowers((500, 500), (500, 500))
    frame.loc[::3, "sex"] = None
    gate = "--by=sex", "--min-ratio=no=0.8"
    assert evaluate(frame, *gate, status=1)["ratios"]["blank"] == 667
    report = evaluate(frame, *gate, "--allow-missing-labels")
    assert "the ratios leave out 667 rows with no group" in report["warnings"]


def test_classes_and_several_targets(evaluate, tmp_path):
    frame = borrowers().assign(late=lambda rows: rows.default.map({"no": "yes", "yes": "no"}))
    train(frame, "default", ignore=["sex", "serial", "late"], out=tmp_path / "one")
    report = evaluate(frame, "--by=sex", "--min-ratio=no=0.8", model=tmp_path / "one")
    assert {each["decision"] for each in report["ratios"]["decisions"]} == {
        "default=no",
        "default=yes",
    }
    train(frame, ["default", "late"], ignore=["sex", "serial"], out=tmp_path / "two")
    two = {"model": tmp_path / "two"}
    evaluate(frame, "--by=sex", "--min-ratio=default=no=0.8", **two)
    evaluate(frame, "--by=sex", "--min-ratio=late=no=0.8", **two, status=1)
    error = evaluate(frame, "--by=sex", "--min-ratio=no=0.8", **two, status=2)
    assert "several targets" in error and "--cost" not in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--min-ratio=no=0.8", "add --by COLUMN"),
        ("--by=sex --min-ratio=0.8", "DECISION=RATIO"),
        ("--by=sex --min-ratio=default=no", "DECISION=RATIO"),
        ("--by=sex --min-ratio=no=80", "above 0 and below 1"),
        ("--by=sex --min-ratio=no=nan", "above 0 and below 1"),
        ("--by=sex --min-ratio=approved=0.8", "it has default=yes, !default=yes"),
        ("--by=sex --min-ratio=no=0.8 --min-ratio=default=no=0.5", "twice"),
    ],
)
def test_a_bad_gate_is_refused(evaluate, options, message):
    assert message in evaluate(borrowers(), *options.split(), status=2)
