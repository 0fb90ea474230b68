"""A DataFrame, records and an open file are read as the CSV file is."""

import csv
import gzip
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from cmr_model.data import files
from cmr_model.data.choices import Choices
from cmr_verify import InputError
from cmr_verify.toolkit import Cut
from tests.model.tables.helpers import column, decide, learn, true

TEXT = """\
age,rate,job,owner,y
20,0.7,none,False,1
30,1.234,paid,True,0
,0.7,paid,,1
50,2.5,,True,0
"""
SOURCES = {
    "frame": pd.read_csv,
    "nullable": lambda path: pd.read_csv(path).convert_dtypes(),
    "strings": lambda path: pd.read_csv(path, dtype=str),
    "objects": lambda path: pd.read_csv(path).astype(object),
    "float32": lambda path: pd.read_csv(path, dtype={"rate": "float32", "age": "Float32"}),
    "category": lambda path: pd.read_csv(path, dtype={"job": "category"}),
    "another index": lambda path: pd.read_csv(path).set_axis([7, 7, "a", 0]),
    "records": lambda path: pd.read_csv(path).to_dict("records"),
    "columns": lambda path: pd.read_csv(path).to_dict("list"),
    "DictReader": lambda path: csv.DictReader(io.StringIO(TEXT)),
    "text file": lambda path: io.StringIO(TEXT),
    "binary file": lambda path: io.BytesIO(TEXT.encode("utf-8-sig")),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_problem_of_the_file(write, source):
    path = write(TEXT)
    wanted, problem = learn(path), learn(source(path))
    assert true(wanted)[0] == {"job=none"} and "rate>=1.234" in true(wanted)[1]
    assert (problem.vocabulary, true(problem)) == (wanted.vocabulary, true(wanted))
    assert np.array_equal(problem.train.tasks, wanted.train.tasks)
    assert true(wanted, decide(wanted, source(path)).samples) == true(wanted)


def test_a_gzipped_file_is_read_by_its_name(write):
    packed = gzip.compress(TEXT.encode())
    assert true(learn(write(packed, "t.csv.gz"))) == true(learn(write(TEXT)))
    with pytest.raises(InputError, match=r"cannot read .*cut\.csv\.gz"):
        learn(write(packed[:-9], "cut.csv.gz"))


@pytest.mark.parametrize(
    ("cells", "concepts"),
    [
        (pd.Categorical([10, 2, 10, None]), ("x=2", "x=10", "x=missing")),
        (pd.array([True, False, None], "boolean"), ("x", "x=missing")),
        (pd.array([3, None, 5], "Int64"), ("x>=5", "x=missing")),
        (np.array([0.1, 0.7], np.float32), ("x>=0.7",)),
        ([Decimal("1.250"), Decimal("1.500"), "?"], ("x>=1.5", "x=missing")),
        (pd.array(["a", pd.NA, "b"], "string"), ("x=a", "x=b", "x=missing")),
    ],
)
def test_a_dtype_means_what_it_says(cells, concepts):
    frame = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    assert learn(frame, {"decimal": ","}).vocabulary.concepts == concepts


def test_dates_are_left_out_and_names_and_labels_need_not_be_text():
    frame = pd.DataFrame({0: [1, 2, 3], "at": pd.to_datetime(["2020-01-02", None, "2021-01-02"])})
    problem = learn(frame.assign(y=[True, False, True]), positive=True)
    assert (problem.vocabulary.concepts, problem.vocabulary.tasks) == (
        ("0>=2", "0>=3"),
        ("y=True",),
    )
    assert "holds dates" in problem.notes[0]


def test_a_record_may_stand_alone_and_no_row_of_a_frame_is_dropped(write):
    problem = learn(write(TEXT), ignore=("rate",))
    alone = decide(problem, {"Age": 31, "job": "paid", "owner": True}).samples
    assert true(problem, alone) == [{"age>=30", "job=paid", "owner"}]
    records = [{"age": None}, {"job": "none", "owner": 0}]
    samples, _ = files.load_examples(records, problem.preprocessing, problem.vocabulary)
    assert samples.rows.tolist() == [1, 2]
    assert true(problem, samples)[0] == {"age=missing", "job=missing", "owner=missing"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"x": [], "y": []}), "has no rows"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "y", "x"]), 'two columns named "x"'),
        ([[1, 2], [3, 4]], "record 1 is of type list"),
        ({"x": [1, 2], "y": [1]}, "make no table"),
        (column([1.0, np.inf]), 'row 2, column "x": "inf"'),
        (pd.DataFrame(column([1.0, 2.0, np.inf])), 'row 3, column "x": "inf" is not a finite'),
        (column(["1\0", "2"]), "not a finite number"),
        (7, "cannot read a table from int"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        learn(source, cuts=("x=1",))


def test_a_training_table_can_be_cut_anew_and_keeps_the_cuts_of_a_specification(write):
    data = files.read_training(write(TEXT), Choices(("y",), cuts=("rate=2",)))
    data = data.keeping({"age": [Cut(Decimal(18))], "rate": [Cut(Decimal("0.1"), True)]})
    assert data.open == ("age",)
    data = data.take([3, 0]).with_cuts({"age": [40, ">20"]})
    names = data.schema.vocabulary().concepts
    assert names[:6] == ("age>=18", "age>20", "age>=40", "age=missing", "rate>0.1", "rate>=2")
    assert data.numbers("age").tolist() == [50, 20]
    assert data.concepts()[:, :4].tolist() == [[1, 1, 1, 0], [1, 0, 0, 0]]
    assert np.array_equal(data.concepts(), data.problem().train.inputs)
    assert np.array_equal(data.tasks(), data.problem().train.tasks)
    flags = files.load_problem(
        column([1, 2]), Choices(("y",)), more_cuts=lambda _: {"x": [Cut(Decimal(0), True)]}
    )
    assert flags.vocabulary.concepts == ("x>0", "x>=2")
