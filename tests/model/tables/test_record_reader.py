"""The quick reader of a few records: it reads clean ones as `encode` does, and no others."""

from math import inf, nan, nextafter

import numpy as np
import pandas as pd
import pytest

from cmr_model.data.columns import Boolean, Categorical, Column, Numeric
from cmr_model.data.encoding import encode
from cmr_model.data.layout import Layout
from cmr_model.data.lookup import RecordReader, as_met, lookup
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_table

SCHEMA = Schema(
    (
        Numeric("age", "concept", cuts=(18, ">65")),
        Numeric("debt", "concept", missing=True, cuts=(0.7,)),
        Categorical("job", "concept", missing=True, values=("paid", "none", "2")),
        Boolean("owns", "concept"),
        Boolean("y", "target"),
    ),
    ("NA", "-1", "9,999"),
)
CLEAN = {"age": 30, "debt": 0.5, "job": "paid", "owns": True}
NARROW = float(np.float32(0.7))  # below 0.7


def quickly(data, needed=None):
    return RecordReader(SCHEMA, needed).read(data)


def table_of(data):
    return read_table(data, Layout(missing=SCHEMA.missing_values))


def require_as_encoded(data, needed=None):
    found = quickly(data, needed)
    expected = encode(table_of(data), SCHEMA, SCHEMA.vocabulary(), needed).samples
    for field in ("inputs", "concepts", "tasks"):
        values = getattr(found, field).astype(np.float32)
        np.testing.assert_array_equal(values, getattr(expected, field), strict=True)
    np.testing.assert_equal(found.raw.numbers, expected.raw.numbers)
    np.testing.assert_equal(found.raw.unread, expected.raw.unread)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", [17, nextafter(18, 0), 18, 65, nextafter(65, inf), np.int32(70), 2**53 - 1]),
        ("debt", [0.7, nextafter(0.7, 0), None, nan]),
        ("job", ["none", "2", 2, 2.0, None, nan, "NA", ""]),
        ("owns", [False, "yes", "No", 0, 1.0, np.True_]),
        ("remark", ["any", 3]),
    ],
)
def test_clean_records_are_read_as_a_table_is(name, values):
    require_as_encoded([CLEAN | {name: value} for value in values])


def test_a_record_and_a_frame_of_up_to_sixteen_are_read():
    assert quickly(CLEAN).inputs.tolist() == [[1, 0, 0, 0, 1, 0, 0, 0, 1]]
    for size in (1, 16):
        require_as_encoded([CLEAN] * size)
        require_as_encoded(pd.DataFrame([CLEAN] * size))


def test_a_column_that_is_not_needed_may_be_left_out():
    require_as_encoded([{"age": 30}, {"age": 70}], {"age>=18"})
    require_as_encoded([{"age": 30, "job": None}, {"age": 70, "job": "paid"}], {"age>=18"})
    assert quickly([{"age": 30}, {"age": 70, "job": "paid"}], {"age>=18"}) is None
    assert quickly({"age": 30}, {"age>=18", "job=paid"}) is None


@pytest.mark.parametrize(
    "change",
    [
        *({"age": value} for value in (None, nan, inf, "30", True, 2**53, -(2**53), -1, 9999)),
        *({"debt": value} for value in (NARROW, np.float32(0.5), -1, 9.999)),
        *({"job": value} for value in ("Paid", "other", ["paid"])),
        *({"owns": value} for value in (None, "NA", "perhaps", 2)),
        {"Age ": 10},
        {0: 10},
        {"remark": [1, 2]},
    ],
    ids=str,
)
def test_any_doubt_is_left_to_the_full_reader(change):
    assert quickly([CLEAN, CLEAN | change]) is None


def test_other_shapes_of_data_are_left_to_the_full_reader():
    frame = pd.DataFrame([CLEAN])
    others = [[], [CLEAN] * 17, (CLEAN,), [CLEAN, list(CLEAN.values())], "rows.csv"]
    others += [frame[:0], pd.DataFrame([CLEAN] * 17), frame[[*CLEAN, "age"]]]
    others += [frame.astype({"debt": np.float32}), frame.astype({"job": "category"})]
    assert [quickly(each) for each in others] == [None] * len(others)


def test_a_float32_beside_a_cut_is_doubtful_unless_training_met_float32():
    column = SCHEMA.columns[1]
    wide, narrow = (table_of(pd.DataFrame({"debt": kind([0.7])})) for kind in (list, np.float32))
    plain, met = (lookup(as_met(table, column), []) for table in (wide, narrow))
    assert (plain.snapped, plain.doubtful) == ({}, [NARROW])
    assert (met.snapped, met.doubtful) == ({NARROW: 0.7}, [])
    assert as_met(wide, met.column).float32
    for other in (Numeric("debt", "input"), Column("debt", "ignore")):
        assert as_met(narrow, other) == other


def test_only_new_spellings_are_remembered():
    table = table_of(
        pd.DataFrame({"job": ["paid", "PAID", "NA", "other"], "owns": ["no", "NO."] * 2})
    )
    assert [as_met(table, column).spellings for column in SCHEMA.columns[2:4]] == [
        ("PAID",),
        ("NO.",),
    ]


def test_a_code_that_depends_on_the_decimal_mark_is_refused():
    each = lookup(SCHEMA.columns[0], ["NA", "-1", "2,5"])
    assert (each.codes, each.refused) == ([-1], [2.5])


def test_the_usual_variants_of_a_value_are_listed():
    job, owns = (lookup(column, ["NA"]) for column in SCHEMA.columns[2:4])
    assert {job.spellings[text] for text in ("paid", " paid", "paid ", "PAID", "Paid.")} == {0}
    assert (job.spellings["2.0"], job.spellings["NA"]) == (2, job.absent)
    assert "None" not in job.spellings  # A runtime prints a missing value that way.
    assert [owns.spellings[text] for text in ("no", "TRUE ", "")] == [0, 1, owns.absent]
    answer = lookup(Categorical("x", "concept", values=("no", "yes", "appeal")), [])
    assert answer.spellings["Y"] == 1
