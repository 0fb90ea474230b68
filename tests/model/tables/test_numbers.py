"""Numbers: their decimal mark, their cuts, and the quick reading against the plain one."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cmr_model.data.cells import MARKS, TWO_READINGS, Texts
from cmr_model.data.formats import streams
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_table
from cmr_model.data.spellings import readings
from cmr_model.data.training import _right_in_ranges
from cmr_verify import InputError
from tests.model.tables.helpers import FAULTS, column, decide, learn, true

CELLS = st.text("0011279.,-+e '−\uff11x", max_size=9) | st.from_regex(
    r"-?[0-9]{1,3}([., ][0-9]{3}){0,2}([.,][0-9]{0,3})?(e-?[0-9]{1,2})?", fullmatch=True
)


@settings(max_examples=150)
@given(st.lists(CELLS, min_size=1, unique=True))
@example(["0.123", "1.000", "1e999", "1.5E+0001", "007", "-0,500", "", "1e-400"])
def test_a_column_is_read_as_each_of_its_cells_would_be(cells):
    texts = Texts(cells)
    for mark in MARKS:
        wanted = [readings(cell).get(mark, np.nan) for cell in cells]
        assert np.array_equal(texts.numbers(mark), wanted, equal_nan=True)
    two = [len(set(readings(cell).values())) > 1 for cell in cells]
    assert (texts.marks >= TWO_READINGS).tolist() == two
    assert texts.among(cells[::2]).tolist() == [at % 2 == 0 for at in range(len(cells))]


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_blocks_and_batches_may_end_anywhere(write, monkeypatch, size):
    path = write('a,b\r\n"e\u0301\r\nx" ,1\r\n\r\ny,2\rz,3', encoding="utf-8-sig")
    monkeypatch.setattr(streams, "_BLOCK", size)
    table = read_table(path)
    assert (table.texts("a"), table.rows.tolist()) == (["é\nx", "y", "z"], [2, 4, 5])


def test_a_file_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(streams, "LIMIT_MB", 0)
    with pytest.raises(InputError, match="larger than the limit"), write("a\n1\n").open() as file:
        read_table(file)


@pytest.fixture(scope="module")
def thousands():
    return learn(FAULTS / "decimal-mark/train.csv", cuts=("v=100000",))


@pytest.mark.parametrize("text", ["v\n250.000\n", "v;u\n250.000;a\n", "v,u\n250000.5,a\n"])
def test_the_decimal_mark_of_training_settles_what_a_new_file_leaves_open(write, thousands, text):
    samples, notes, _ = decide(thousands, write(text))
    assert true(thousands, samples) == [{"v>=100000"}]
    assert ["as in training" in note for note in notes] == [True] * ("250.000" in text)


def test_a_file_that_speaks_against_the_mark_of_training_is_refused(write, thousands):
    with pytest.raises(InputError, match=r"(?s)250 or 250000.*was the comma.*--decimal"):
        decide(thousands, write("v,u\n250.000,a\n"))
    undecided = decide(thousands, write("v;u\n250.000;a\n1.5;a\n1,5;a\n"))[2]
    assert list(undecided) == [2] and "two ways" in undecided[2]
    assert true(thousands, decide(thousands, write("v,u\n250.000,a\n"), decimal=".")[0]) == [set()]
    points = learn(write("v,y\n1.5,a\n2000,b\n"))
    with pytest.raises(InputError, match="was the point"):
        decide(points, write("v;u\n2,500;a\n"))
    assert decide(points, write("v;u\n2.500;a\n")).samples.raw.numbers["v"].tolist() == [2.5]


def test_a_point_in_a_column_that_had_none_is_pointed_out(write):
    (note,) = decide(learn(write("v,y\n900,a\n250000,b\n")), write("v\n250.000\n")).notes
    assert '"250.000" is read as 250;' in note


@pytest.mark.parametrize(
    ("cut", "cell", "reached"),
    [
        ("x=25", "24.99999999999999999999", False),
        ("x=25", "25.0", True),
        ("x=>25", "25", False),
        ("x>25", "25.00000000000000000001", True),
        ("x>=0.1", "1e-1", True),
        ("x=>0", "1e-400", True),
        ("x=0.1", "0,1", True),
        ("x=9007199254740993", "9007199254740992", False),
        ("x=9007199254740993", 9007199254740993, True),
        ("x=>9007199254740992", "9007199254740993", True),
    ],
)
def test_a_number_is_compared_with_a_cut_exactly(cut, cell, reached):
    problem = learn(column([1, 2]), cuts=(cut,))
    samples, notes, _ = decide(problem, pd.DataFrame({"x": [cell]}))
    assert (samples.inputs.tolist(), notes) == ([[reached]], [])
    (exact,) = Schema.from_json(problem.preprocessing["schema"]).columns[0].cuts
    if exact.value < 2**53:
        assert exact.reached(Decimal(str(samples.raw.numbers["x"][0]))) == reached


def test_a_float_that_is_printed_to_17_digits_is_that_float_with_a_warning():
    samples, (note,), _ = decide(learn(column([0.1, 0.3])), [{"x": f"{0.3:.17g}"}])
    assert samples.inputs.tolist() == [[1]] and "0.29999999999999999 is read as 0.3" in note


def test_strict_cuts_and_a_decimal_mark_are_stored_as_version_2(write):
    problem = learn(column([0, 0.5, None, 5000]), cuts=("x=5000,>0,>5000,0",))
    (group,) = problem.vocabulary.groups
    assert (group.concepts, group.missing) == (("x>=0", "x>0", "x>=5000", "x>5000"), "x=missing")
    assert problem.train.inputs[:, :4].sum(1).tolist() == [1, 2, 0, 3]
    text = Schema.from_json(problem.preprocessing["schema"]).dumps()
    assert '"cuts": [0, ">0", 5000, ">5000"], "decimal": "."' in text
    assert Schema.load(write(text)).dumps() == text
    with pytest.raises(InputError, match='need "version": 2'):
        Schema.from_json({**json.loads(text), "version": 1})
    assert learn(column([1, 2])).preprocessing["schema"]["version"] == 1


def test_a_common_value_is_set_apart_from_both_sides():
    assert {"change>=0", "change>=1"} <= set(learn(FAULTS / "mostly-zero.csv").vocabulary.concepts)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=6))
def test_the_best_three_ranges_are_those_that_a_plain_search_finds(counts):
    counts, ends = np.array(counts), range(len(counts) + 1)
    parts = (np.split(counts, [low, high]) for low in ends for high in ends[low:])
    assert _right_in_ranges(counts, 3) == max(sum(p.sum(0).max() for p in each) for each in parts)
