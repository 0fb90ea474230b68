"""The model document of a table: its figures, and what it says where it has none."""

import json

import numpy as np
import pytest

from cmr_model import assure, load, train
from cmr_model.api import edit
from cmr_verify import InputError
from tests.model.assurance.documents import POLICY, loans, words

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
TABLE = loans(400)
QUICK = {"target": "ok", "positive": "yes", "selector": "trees"}


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    """The folder, and the model as training left it."""
    folder = tmp_path_factory.mktemp("lender")
    TABLE.to_csv(folder / "loans.csv", index=False)
    (folder / "policy.prop").write_text(POLICY)
    options = {"enforce": folder / "policy.prop", "time": "day", "baseline": True}
    return folder, train(folder / "loans.csv", "ok", positive="yes", out=folder / "run", **options)


@pytest.fixture(scope="module")
def found(lender):
    return assure(lender[0] / "run", lender[0] / "loans.csv")


def test_a_saved_run_knows_what_training_found(lender, found):
    folder, model = lender
    training, said = found.training, words(found)
    assert training.status == "current"
    assert [part[:2] for part in training.split.parts.values()] == [(320, "rest"), (80, "latest")]
    assert training.cost[:2] == (model.enforcement.accuracy_before, found.evaluation.accuracy)
    assert training.comparison.theirs == model.alternative.theirs
    assert training.comparison.breaks == model.alternative.breaks
    assert "The latest rows of loans.csv by day" in said
    assert f"{model.alternative.theirs.accuracy:.2%}" in said
    assert "PROVED All 5 requirements are proved, for every input." in said
    assert "never ok == yes when age < 18" in said and "No loans to minors." in said
    stored = json.dumps(json.loads((folder / "run/manifest.json").read_text())["training"])
    assert str(folder) not in stored and len(stored) < 1500
    assert json.loads(json.dumps(found.to_json()))["training"]["cost"]["rows"] == 80


def test_costs_groups_and_calibration_are_those_of_the_rows(lender, found):
    rows = TABLE[TABLE.day >= 80]
    said, approved = lender[1].predict(rows), rows.ok == "yes"
    minors = found.results[0]
    assert minors.labelled_rows == (rows.age < 18).sum()
    assert minors.labelled_failures == (approved & (rows.age < 18)).sum() > 0
    ((column, decisions, labels),) = found.groups
    assert column == "sex"
    for group, label in zip(decisions["ok=yes"].groups, labels["ok=yes"].groups, strict=True):
        own = rows.sex == group.value
        assert (group.count, label.count) == (said.tasks[own].sum(), approved[own].sum())
    (reliability,) = found.reliability
    top = reliability.bands[-1]
    within = said.scores[:, 0] >= top.start
    assert sum(band.rows for band in reliability.bands) == 80
    assert (top.rows, top.observed) == (within.sum(), approved[within].mean())
    assert top.estimate == pytest.approx(said.scores[within].mean())
    assert "<b>m</b>" in words(found) and "<b>m</b>" not in found.to_html()


@pytest.mark.parametrize("status", ["edited", "retrained", "absent", "damaged", "newer"])
def test_figures_of_another_model_are_never_shown(lender, tmp_path, status):
    folder, trained = lender
    model = load(folder / "run")
    if status == "edited":
        edit(folder / "run", veto='"ok=yes" <- income < 95 & age >= 18', out=tmp_path)
        model = load(tmp_path)
    elif status == "retrained":
        model.tune_selector(TABLE)
    else:
        record = model.training_record
        altered = {**record, "cost": {**record["cost"], "after": 1}}
        model.training_record = {"damaged": altered, "newer": {"version": 2}}.get(status)
    found = assure(model, loans(50, 1))
    said = words(found)
    assert found.training.status == status
    assert (found.training.split is not None) == (status in ("edited", "retrained"))
    assert said.count("Not known for this model") == 2 and "are not known for this model" in said
    assert trained.alternative.name not in said and "Training measured" not in said
    assert "It cannot be told whether some of them also served in training" in said


@pytest.mark.slow
def test_own_parts_are_named_and_validation_rows_are_refused(tmp_path, prop):
    for seed, name in enumerate(("check", "test"), 1):
        loans(30 * seed, seed).to_csv(tmp_path / f"{name}.csv", index=False)
    parts = {"validation": tmp_path / "check.csv", "test": tmp_path / "test.csv"}
    model = train(TABLE[:150], enforce=prop('independent("ok=yes", group(sex))'), **parts, **QUICK)
    said = words(found := assure(model, parts["test"], by=["day"]))
    for text in ("Validation 30 Given apart: check.csv", "Test 60 Given apart: test.csv"):
        assert text in said
    assert "given that data as its test rows" in said and "training fitted none" in said
    assert [each.column for each in found.groups] == ["day"]
    with pytest.raises(InputError, match="served to select"):
        assure(model, parts["validation"])
    with pytest.raises(InputError, match="no rate to gate"):
        assure(model, parts["test"], max_failure_rate=0.5)
    with pytest.raises(InputError, match="region"):
        assure(model, parts["test"], by="region")


@pytest.mark.slow
def test_scores_and_classes_have_a_document_too(command, prop, tmp_path):
    table = TABLE.assign(p=np.clip(TABLE.income / 100, 0.01, 0.99))
    table.to_csv(data := tmp_path / "scored.csv", index=False)
    required = prop("property minors: age < 18 -> ok == no")
    train(data, "ok", scores="p=yes", enforce=required, out=tmp_path / "run")
    page = tmp_path / "page.html"
    out = command("assure", tmp_path / "run", data, "--by=sex", f"--report=html={page}").out
    assert "by sex" in out
    for text in ("The classifier behind the scores", "the decided class of", "Drawn at random"):
        assert text in page.read_text()
