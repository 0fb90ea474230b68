"""From a library's file to a verdict, and on to the model that passes."""

import json

import jsonschema
import numpy as np
import pandas as pd
import pytest

from cmr_verify import (
    InputError,
    NoRepairError,
    Rulebook,
    check,
    decide,
    import_trees,
    lint,
    repair,
)
from cmr_verify.language.properties import load_properties
from tests.verify.helpers import ROOT
from tests.verify.trees.models import classifier, table

POLICY = """
property low: a < -0.25 -> !approved
property cooks: a >= -0.25 & job == cook & b > 0.01 -> approved
property rising: increasing(approved, group(a))
"""


@pytest.fixture(scope="module")
def model():
    frame, labels = table(3, "lightgbm")
    return classifier("lightgbm", monotone_constraints=[1, 0, 0]).fit(frame, labels)


def test_the_commands(model, cli, write, tmp_path):
    source, policy = write("model.txt", model.booster_.model_to_string()), write("p.prop", POLICY)
    book, mended = tmp_path / "champion/rulebook.json", tmp_path / "elsewhere/passes.json"
    assert "give --target" in cli("import", source, "--output", book).err
    assert "give --output" in cli("import", source, "--target", "approved").err
    done = cli("import", source, "--target", "approved", "--output", book)
    assert done.status == 0 and "Imported 5 trees on 3 features" in done.err
    done = cli("check", book, policy, "--selector", "exact")
    assert done.status == 1 and '{"a": ' in done.out and "selector:" not in done.out
    assert "use --selector exact" in cli("check", book, policy).out
    report = json.loads(cli("check", book, policy, "--selector", "exact", "--format", "json").out)
    jsonschema.validate(
        report, json.loads((ROOT / "cmr_verify/schemas/report.schema.json").read_text())
    )
    assert '"row": {"a": ' in json.dumps(report)

    assert cli("repair", book, policy, "--guards", "--output", mended).status == 0
    assert cli("check", mended, policy, "--selector", "exact").status == 0
    frame = table(4, "lightgbm", rows=2000)[0]
    frame.loc[:40, "a"] = np.resize([-0.25, np.nextafter(-0.25, -1)], 41)
    must = (frame["a"] >= -0.25) & (frame["job"] == "cook") & (frame["b"] > 0.01)
    expected = (model.predict(frame) == 1) & ~(frame["a"] < -0.25) | must
    assert (decide(mended, frame)["approved"] == expected).all()
    assert (expected != model.predict(frame)).any()


def test_named_classes(cli, write, tmp_path):
    frame, labels = table(5, "xgboost", classes=3)
    model = classifier("xgboost").fit(frame, labels)
    source, book = write("model", bytes(model.get_booster().save_raw("ubj"))), tmp_path / "r.json"
    names = ["--class", "low", "--class", "mid", "--class", "high"]
    jobs = write("jobs.json", '{"job": ["w", "x", "y", "z"]}')
    options = ["--target", "risk", "--output", book, "--categories", jobs]
    assert "3 different names" in cli("import", source, *options, *names[:4]).err
    assert cli("import", source, *options, *names).status == 0
    mended = repair(book, text='job == x & a > 0 -> !"risk=high"', guards=True).rulebook
    ours = pd.DataFrame(
        decide(mended, frame.assign(job=frame["job"].cat.rename_categories([*"wxyz"])))
    )
    scores = model.predict_proba(frame)
    scores[(frame["job"] == "cook") & (frame["a"] > 0), 2] = 0
    assert list(ours) == ["risk=low", "risk=mid", "risk=high"]
    assert (ours.to_numpy() == np.eye(3)[scores.argmax(1)]).all()
    assert (scores.argmax(1) != model.predict(frame)).any()


def test_a_repair_is_checked_with_the_trees(model, write, tmp_path):
    rulebook = import_trees(model, "approved")
    with pytest.raises(InputError, match="no rules to edit"):
        repair(rulebook, text=POLICY)
    with pytest.raises(NoRepairError, match="blind"):
        repair(
            rulebook, text=POLICY + "property blind: independent(approved, group(job))", guards=True
        )
    rulebook.save(tmp_path / "a/r.json")
    same = repair(tmp_path / "a/r.json", text="increasing(approved, group(a))", guards=True)
    same.rulebook.save(tmp_path / "b/r.json")
    assert Rulebook.load(tmp_path / "b/r.json") == rulebook
    assert check(tmp_path / "b/r.json", text="cover approved", selector="exact").ok
    # Its group(a) was read before any cut could be added, so none is.
    file = load_properties(write("p.prop", "a < 0.123 -> !approved"), rulebook)
    assert repair(rulebook, file, guards=True).rulebook.concepts == rulebook.concepts


def test_a_feature_that_no_tree_reads():
    frame, labels = table(6, "lightgbm")
    frame = frame.assign(
        **{"shoe size": 40.0, "sex": pd.Categorical(["f"] * len(frame), ["f", "m"])}
    )
    model = classifier("lightgbm").fit(frame, labels)
    rulebook = import_trees(model, "y")
    assert check(rulebook, text="independent(y, group(shoe_size), group(sex))").ok
    assert not check(rulebook, text="shoe_size > 50 & sex == m -> !y", selector="exact").ok
    assert (decide(rulebook, frame)["y"] == model.predict(frame)).all()
    unused = {finding.concept for finding in lint(rulebook).findings}
    assert "sex=m" in unused and unused.isdisjoint(rulebook.selector.inputs)


def test_a_range_that_holds_no_float(model):
    text = "1 < a < 1.00000000000000000001 -> approved & !approved"
    (result,) = check(import_trees(model, "approved"), text=text, selector="exact").results
    assert result.witness.row is None and "too narrow" in result.warnings[0]
