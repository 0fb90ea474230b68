"""What `predict`, `compare` and `evaluate --by` say of a file's rows."""

import csv
import io
import json

import pytest

from cmr_model import compare, load, train
from cmr_model.api import rows as chunking
from cmr_verify import InputError, conform
from tests.model.shipping.conftest import applicants

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
HEADER = "age,income,job,owns,sex,name\n"


@pytest.fixture
def predict(command, lender, tmp_path):
    def run(text, *options, status=0):
        (tmp_path / "new.csv").write_text(text, "utf-8")
        return command("predict", lender / "run", tmp_path / "new.csv", *options, status=status)

    return run


@pytest.mark.parametrize("form", ["text", "json", "csv"])
@pytest.mark.parametrize("cells", [6, 20, 100])
def test_parts_of_any_size_give_the_same_output(
    predict, lender, monkeypatch, tmp_path, form, cells
):
    frame = applicants(40, seed=3).astype({"age": object})
    frame.loc[[5, 6, 7, 8, 9, 10, 39], "age"] = "old"
    options = ["--format", form, "--id", "sex", "--trace", tmp_path / "trace.csv"]
    whole = predict(frame.to_csv(index=False), *options, status=2)
    trace = (tmp_path / "trace.csv").read_text()
    monkeypatch.setattr(chunking, "CELLS", cells)
    assert predict(frame.to_csv(index=False), *options, status=2) == whole
    assert (tmp_path / "trace.csv").read_text() == trace
    assert conform(lender / "run/rulebook.json", tmp_path / "trace.csv").ok


def test_a_later_part_that_casts_doubt_on_a_number_stops_the_command(predict, monkeypatch):
    monkeypatch.setattr(chunking, "CELLS", 6)
    output = predict(HEADER + '30,1.500,paid,0,f,a\n30,"1,5",paid,0,f,b\n', status=2)
    assert '"1.500" may be 1.5 or 1500' in output.err


def test_csv_has_every_row_and_no_formula(predict):
    names = ["=1+1", "@sum(a)", "-5", "-a", "+1", 'a,"b"\nc']
    text = io.StringIO(HEADER)
    text.seek(0, io.SEEK_END)
    csv.writer(text).writerows(
        [30 if at else "", 50, "paid", 0, "f", n] for at, n in enumerate(names)
    )
    output = predict(text.getvalue(), "--format=csv", "--id=name", "--reasons", status=2)
    rows = list(csv.DictReader(io.StringIO(output.out)))
    assert [row["name"] for row in rows] == ["'=1+1", "'@sum(a)", "-5", "'-a", "'+1", names[-1]]
    assert [row["task:loan=yes"] for row in rows] == ["", *"11111"]
    assert "the value is missing" in rows[0]["error"] and "because" in rows[1]["reason"]


def test_a_refusal_names_its_veto_and_what_would_change_it(predict):
    lines = predict(HEADER + "16,90,paid,0,f,Ann\n", "--id", "name").out.splitlines()
    assert lines[0] == "row 2 (name Ann): loan=yes: no"
    assert lines[1].startswith("  concepts: age = 16, ")
    assert lines[2] == "  loan != yes because"
    assert lines[3].startswith("    1) age < 18 (it is 16) [veto ")
    assert "  the decision would change to loan == yes if age >= 18" in lines
    assert "no permitted change" in predict(HEADER + "16,90,paid,0,f,a\n", "--fixed=age").out
    assert "because" not in predict(HEADER + "16,90,paid,0,f,a\n", "--no-reasons").out
    assert (
        'did you mean "age"' in predict(HEADER + "16,90,paid,0,f,a\n", "--fixed=ages", status=2).err
    )


def test_reasons_are_the_same_in_python_and_every_change_works(predict, lender):
    frame, model = applicants(60, seed=4), load(lender / "run")
    entries = json.loads(predict(frame.to_csv(index=False), "--format=json").out)["decisions"]
    said = model.predict(frame)
    for entry, (reason,), decision in zip(
        entries, model.explain(said), said.decisions(), strict=True
    ):
        assert entry["reasons"] == [reason.to_json()]
        changed = model.predict(frame.iloc[[entry["row"] - 2]], dict(reason.changes))
        assert changed.tasks.item() != decision.tasks["loan=yes"]


def test_no_change_is_proposed_to_a_hidden_column():
    frame = applicants().assign(loan=lambda rows: (rows.sex == "m") & rows.owns)
    model = train(frame, "loan", positive=True, hide="sex")
    model.must('"loan=True" <- "job=study"')
    model.veto('"loan=True" <- "job=none"')
    changes = {name for (each,) in model.explain(frame) for name in each.changes or ()}
    assert changes and not any(name.startswith("sex") for name in changes)


@pytest.fixture(scope="module")
def stricter(lender, tmp_path_factory):
    model, folder = load(lender / "run"), tmp_path_factory.mktemp("stricter")
    model.veto('"loan=yes" <- "job=study"')
    model.save(folder)
    return folder


def test_compare_counts_the_changes_and_names_their_rules(command, lender, stricter):
    data, frame = lender / "loans.csv", applicants()
    lost = (frame.job == "study") & (frame.loan == "yes")
    found = compare(lender / "run", stricter, frame, by="sex")
    (change,) = found.changes
    assert (change.old, change.new, change.rows) == ("loan=yes: yes", "no", lost.sum())
    assert "owns" in change.causes[0].old and "ruled out by veto" in change.causes[0].new
    assert found.accuracy == pytest.approx((1, 1 - lost.mean()))
    for groups, yes in zip(
        found.groups, (frame.loan == "yes", (frame.loan == "yes") & ~lost), strict=True
    ):
        assert {g.value: g.rates["loan=yes"] for g in groups} == pytest.approx(
            yes.groupby(frame.sex).mean().to_dict()
        )
    output = command("compare", lender / "run", stricter, data, "--by", "sex")
    assert f"loan=yes: yes -> no: {lost.sum()} rows" in output.out and "\nby sex\n" in output.out
    assert "--held-out leaves them out" in output.err
    held = command("compare", stricter, lender / "run", data, "--held-out", "--format=json")
    assert json.loads(held.out)["rows"] == 100
    assert compare(stricter, stricter, frame.drop(columns="loan")).accuracy is None


def test_compare_follows_classes_and_refuses_unrelated_models(lender):
    frame = applicants()
    old, new = (
        train(frame, "loan"),
        train(frame.assign(loan=frame.loan.where(frame.owns, "no")), "loan"),
    )
    (change,) = compare(old, new, frame).changes
    assert (change.old, change.new) == ("loan=yes", "loan=no")
    with pytest.raises(InputError, match="no task in common"):
        compare(old, train(frame, "sex"), frame)


def test_evaluate_gives_rates_by_a_hidden_column(command, lender):
    options = ["evaluate", lender / "run", lender / "loans.csv", "--held-out", "--by"]
    groups = json.loads(command(*options, "sex", "--format=json").out)["groups"]
    held = list(map(int, load(lender / "run").source["test_rows"].split()))
    frame = applicants().iloc[[row - 2 for row in held]]
    expected = (frame.loan == "yes").groupby(frame.sex).mean().to_dict()
    assert {g["value"]: g["rates"]["loan=yes"] for g in groups} == pytest.approx(expected)
    rates = load(lender / "run").predict(frame).rates_by(frame.sex)
    assert {g.value: g.rates["loan=yes"] for g in rates} == pytest.approx(expected)
    assert "  (missing): " in command(*options, "income").out
    assert "no column" in command(*options, "race", status=2).err


def test_an_empty_folder_is_told_what_it_lacks(command, tmp_path):
    assert "no images" in command("train", tmp_path, "--out", tmp_path / "run", status=2).err
