"""Every library's frame is read by its column names, as the equal pandas frame is."""

from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmr_model.data.formats.frames import as_pandas
from cmr_model.data.sources import can_be_read_again, is_source, read_table
from cmr_verify import InputError
from tests.model.tables.helpers import decide, learn, true

BIG = 2**63 - 1
COLUMNS = {
    "big": ([BIG, None, BIG - 1], pa.int64(), "Int64"),
    "whole": ([1, 2, 3], pa.uint8(), "uint8"),
    "real": ([0.1, None, float("nan")], pa.float64(), "float64"),
    "narrow": ([0.7, None, 0.1], pa.float32(), "float32"),
    "flag": ([True, None, False], pa.bool_(), "boolean"),
    "text": (["a ", None, "NA"], pa.string(), "object"),
    "level": (["1", None, "2"], pa.dictionary(pa.int32(), pa.string()), "category"),
    "money": ([Decimal("1.10"), None, Decimal("1234.50")], pa.decimal128(9, 2), "object"),
    "nothing": ([None] * 3, pa.null(), "object"),
}
ARROW = pa.table({name: pa.array(values, kind) for name, (values, kind, _) in COLUMNS.items()})
PANDAS = pd.DataFrame({name: pd.Series(v, dtype=kind) for name, (v, _, kind) in COLUMNS.items()})
FRAMES = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "stream": lambda table: table.to_reader(),
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
}


def cells(data):
    table = read_table(data)
    return {
        name: (table.groups(name), column.categorical, column.texts.decimal)
        for name, column in table.columns.items()
    }


@pytest.mark.parametrize("kind", FRAMES)
def test_the_cells_are_those_of_pandas(kind):
    frame = FRAMES[kind](ARROW)
    assert is_source(frame) and can_be_read_again(frame) == (kind != "stream")
    found = cells(frame)
    assert found == cells(PANDAS)
    assert found["big"][0] == [str(BIG), None, str(BIG - 1)]
    assert found["narrow"][0] == ["0.7", None, "0.1"]


def test_unusual_types():
    levels = pa.array([0.7, None], pa.float32()).dictionary_encode()
    assert cells(pa.table({"x": levels}))["x"][:2] == (["0.7", None], True)
    huge = pl.DataFrame({"x": pl.Series([2**100 + 1, None], dtype=pl.Int128)})
    assert cells(huge)["x"][0] == [str(2**100 + 1), None]
    assert cells(ARROW.to_pandas(types_mapper=pd.ArrowDtype))["real"][0] == ["0.1", None, None]
    assert as_pandas(PANDAS) is PANDAS


def test_whatever_has_names_is_read_by_them():
    problem = learn({"a": [0, 1, 0, 1], "b": ["u", "u", "v", "v"], "y": [0, 1, 1, 0]})
    swapped = pa.table({"b": ["v"], "a": [1]})
    array = np.array([(b"v", 1)], [("b", "S1"), ("a", int)])
    row, series = namedtuple("Row", "b a")("v", 1), pd.Series({"b": "v", "a": 1})
    others = [array, array.view(np.recarray), array[0], list(array), row, [row], [series]]
    for data in [*(make(swapped) for make in FRAMES.values()), *others]:
        assert is_source(data)
        assert true(problem, decide(problem, data).samples) == [{"a", "b=v"}]
    assert not any(map(is_source, [np.eye(2), [[0, 1]], pl.Series([1]), pa.array([1])]))


def test_a_frame_that_cannot_be_read_is_refused():
    class Foreign:
        columns = ("a",)

        def __array__(self):
            return np.ones((1, 1))

    twice = pa.table([[1], [2]], names=["a", "a"])
    for data in (Foreign(), twice, pl.LazyFrame({"a": [1]}).select("b")):
        assert is_source(data)
        with pytest.raises(InputError, match="cannot read"):
            read_table(data)
