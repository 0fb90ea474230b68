"""`predict` on tables as people have them."""

import csv
import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from cmr_model import load
from cmr_model.cli import cli
from cmr_verify import InputError
from cmr_verify.cli import cli as verifier
from cmr_verify.cli.running import status_of
from tests.model.tables.helpers import FAULTS

LOANS = "work,sex,rich,y\n" + "paid,f,1,1\npaid,m,1,1\nWithout-pay,m,1,0\npaid,f,0,0\n" * 10


def train(path, out, *options):
    words = ["train", path, "--target=y", "--positive=1", "--test-fraction=0", "--out", out]
    assert status_of(cli, [*map(str, words), *options]) == 0
    return out


@pytest.fixture
def predict(capsys):
    def run(*words):
        capsys.readouterr()
        status = status_of(cli, ["predict", *map(str, words), "--format=json"])
        out, err = capsys.readouterr()
        return status, json.loads(out or "{}"), err

    return run


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lender")
    (folder / "loans.csv").write_text(LOANS)
    return train(folder / "loans.csv", folder / "run", "--hide=sex")


def said(report):
    return {each["row"]: each["tasks"]["y=1"] for each in report["decisions"]}


@pytest.mark.parametrize(
    ("fault", "options", "rows"),
    [("decimal-mark", ["--cut=v=100000"], {2: True}), ("empty-row", [], {2: 0, 3: 1, 4: 0})],
)
def test_new_rows_are_read_as_those_of_training(tmp_path, predict, fault, options, rows):
    run = train(FAULTS / fault / "train.csv", tmp_path, *options)
    status, report, _ = predict(run, FAULTS / fault / "new.csv")
    assert (status, said(report)) == (0, rows) and "undecided" not in report


@pytest.mark.parametrize("options", [[], ["--model=senn", "--epochs=1"]])
def test_one_blank_cell_stops_only_its_own_row(tmp_path, predict, options):
    run = train(FAULTS / "one-blank-cell/train.csv", tmp_path, "--ignore=o", *options)
    status, report, err = predict(run, FAULTS / "one-blank-cell/new.csv")
    assert (status, list(said(report))) == (2, [2, 4])
    assert options or said(report) == {2: False, 4: True}
    assert [each["row"] for each in report["undecided"]] == [3]
    assert 'row 3, column "fare": the value is missing' in err
    with pytest.raises(InputError, match="row 3"):
        load(run).predict(FAULTS / "one-blank-cell/new.csv")


@pytest.mark.parametrize("text", ["work,rich\npaid,1\n", "work,sex,rich\npaid,m,1\n"])
def test_a_hidden_column_is_neither_required_nor_printed(lender, predict, write, text):
    status, report, err = predict(lender, write(text))
    assert (status, said(report), err) == (0, {2: True}, "")
    assert report["decisions"][0]["concepts"] == ["work=paid", "rich"]
    labelled = write(text.replace("rich\n", "rich,y\n").replace("1\n", "1,1\n"))
    assert load(lender).evaluate(labelled).accuracy == 1


def test_python_decides_on_any_table(lender):
    frame, model = pd.read_csv(io.StringIO(LOANS), nrows=4).assign(read=0), load(lender)
    for rows in (frame, frame.to_dict("records"), csv.DictReader(io.StringIO(LOANS))):
        assert model.predict(rows).tasks[:4, 0].tolist() == [True, True, False, False]
    assert model.predict(frame.iloc[1]).tasks.tolist() == [[True]]


def test_a_column_that_an_assumption_names_is_required(lender, predict, write):
    rows = write("work,rich\npaid,1\n")
    claim = write('assume !"sex=m"\nproperty: "y=1" -> rich', "women.prop")
    status, _, err = predict(lender, rows, "--require", claim)
    assert status == 2 and 'no column "sex"' in err
    model = load(lender)
    examples = model.read(rows)
    model.require(claim)
    with pytest.raises(InputError, match="read without sex=f"):
        model.predict(examples)


def test_a_trace_says_which_of_its_values_are_made_up(lender, predict, write, tmp_path):
    _, _, err = predict(lender, write("work,rich\npaid,1\n"), "--trace", tmp_path / "trace.csv")
    assert "made-up values" in err and "sex=f" in err


def test_a_trace_has_the_numbers_that_settle_a_required_comparison(predict, write, tmp_path):
    run = train(
        FAULTS / "one-blank-cell/train.csv", tmp_path / "run", "--ignore=o", "--cut=fare=50"
    )
    claim, trace = write('assume fare >= 3\n"y=1" -> fare >= 20', "f.prop"), tmp_path / "trace.csv"
    rows = write("fare\n5\n60\n")
    for options, status in (([], 1), (["--require", claim], 0)):
        assert predict(run, rows, "--trace", trace, *options)[0] == 0
        words = ["conform", run / "rulebook.json", trace, claim]
        assert status_of(verifier, list(map(str, words))) == status


def test_an_unseen_category_is_not_decided_where_a_property_names_its_column(
    lender, predict, write
):
    rows = write("work,sex,rich\nWithout pay,m,1\nWithout-pay,m,1\npaid,x,1\n")
    claim = write('work == "Without-pay" -> !"y=1"', "knock-out.prop")
    _, report, _ = predict(lender, rows, "--require", claim)
    assert [each["row"] for each in report["decisions"]] == [3, 4]
    assert "not seen in training" in report["undecided"][0]["reason"]


def test_a_file_without_a_header_needs_its_columns_named(lender, predict, write):
    path = write("paid,f,1\npaid,f,0\n")
    status, _, err = predict(lender, path)
    assert status == 2 and "looks like data" in err
    assert said(predict(lender, path, "--columns=work,sex,rich")[1]) == {1: True, 2: False}


def test_a_column_that_is_mostly_zero_is_learned(tmp_path):
    path = FAULTS / "mostly-zero.csv"
    assert load(train(path, tmp_path)).evaluate(path).accuracy == 1


def test_a_plain_file_is_read_without_a_heavy_import():
    code = f"""
import sys
from cmr_model.data.choices import Choices
from cmr_model.data.files import load_problem
load_problem({str(FAULTS / "mostly-zero.csv")!r}, Choices(("y",)))
assert not sys.modules.keys() & {{"clevercsv", "scipy", "sklearn", "torch"}}
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_lone_row_that_is_refused_is_in_the_output(lender, predict, tmp_path):
    (path := tmp_path / "one.csv").write_text("work,rich\npaid,\n")
    status, report, _ = predict(lender, path)
    assert (status, [each["row"] for each in report["undecided"]]) == (2, [2])
