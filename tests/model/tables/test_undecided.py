"""Rows that get no decision: ragged ones, and those with a category that must be known."""

import pytest

from cmr_model.data import files
from cmr_model.data.layout import Layout
from cmr_model.data.lookup import RecordReader
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_parts
from cmr_verify import InputError
from tests.model.tables.helpers import decide, learn, true

DATA = {"age": [20, 30, 20, 30], "job": ["paid", "paid", "none", "none"], "y": [0, 1, 1, 0]}
NEW = [{"age": 20, "job": "Paid", "y": 0}, {"age": 30, "job": "spy", "y": 1}]


def stored(**choices):
    problem = learn(DATA, **choices)
    return problem.preprocessing, problem.vocabulary


@pytest.mark.parametrize("ragged, count", [("20", "1 cell"), ("20,paid,x", "3 cells")])
def test_a_ragged_row_is_one_undecided_row(write, ragged, count):
    problem, path = learn(DATA), write(f"age,job\n{ragged}\n30,none\n")
    samples, _, undecided = decide(problem, path)
    assert undecided == {2: f"the row has {count} and the header has 2"}
    assert samples.rows.tolist() == [3] and true(problem, samples) == [{"age>=30", "job=none"}]
    assert decide(problem, path, needed=()).undecided == undecided
    first, second = read_parts(path, Layout(), 2, lenient=True)
    assert files.load_decidable(first, *stored(), allow_empty=True).undecided == undecided
    assert not files.load_decidable(second, *stored()).undecided
    for read in (files.load_examples, files.load_to_score):
        with pytest.raises(InputError, match=f"row 2.*{count}"):
            read(path, *stored())


def test_every_row_may_be_undecided(write):
    path = write("age,job\nold,paid\n,none\n")
    samples, _, undecided = files.load_decidable(path, *stored(), allow_empty=True)
    assert samples.inputs.shape == (0, 3) and list(undecided) == [2, 3]
    with pytest.raises(InputError, match="not a finite number"):
        files.load_decidable(write("age,job\nold,paid\n"), *stored())
    with pytest.raises(InputError, match='no column "job"'):
        files.load_decidable(write("age,x\nold,1\n"), *stored(), allow_empty=True)


def test_an_unseen_category_where_only_known_ones_will_do():
    samples, _, undecided = files.load_decidable(NEW, *stored(), known_only=["job"])
    assert samples.rows.tolist() == [1] and '"spy" was not seen in training' in undecided[2]
    assert RecordReader(Schema.from_json(stored()[0]["schema"]), None).read(NEW[1]) is None
    assert not files.load_decidable(NEW, *stored()).undecided


def test_open_in_the_schema():
    plain, opened = stored()[0]["schema"], stored(open=("job",))[0]["schema"]
    assert (plain["version"], opened["version"]) == (1, 3)
    assert Schema.from_json(opened).columns[1].open
    opened["columns"][1]["closed"] = True
    with pytest.raises(InputError, match='both "open" and "closed"'):
        Schema.from_json(opened)
    with pytest.raises(InputError, match="--open is for categories"):
        stored(open=("age",))
