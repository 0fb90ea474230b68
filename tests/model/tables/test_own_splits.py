"""Held-out rows by time, or from the user's own files."""

import numpy as np
import pandas as pd
import pytest

from cmr_model import train
from cmr_model.core.errors import Note
from cmr_verify import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")


@pytest.fixture(scope="module")
def drifting():
    """The label follows `a`, but in the last fifth of the days it is turned round."""
    draw = np.random.default_rng(0)
    days, a = draw.permutation(200) // 2, draw.integers(0, 2, 200)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"when": when, "day": days, "a": a, "y": a ^ (days >= 80)})


@pytest.mark.parametrize(("time", "other"), [("when", "day"), ("day", "when")])
def test_the_latest_rows_are_held_out(drifting, time, other):
    model = train(drifting, "y", time=time, ignore=other)
    held = [int(row) - 1 for row in model.source["test_rows"].split()]
    assert held == np.flatnonzero(drifting["day"] >= 80).tolist()
    assert model.vocabulary.concepts == ("a",) and model.held_out.accuracy == 0


def test_a_row_with_no_time_is_refused(drifting):
    with pytest.raises(InputError, match='row 4, column "day": --time needs'):
        train(drifting.assign(day=drifting["day"].where(drifting.index != 3)), "y", time="day")


@pytest.mark.parametrize("options", [{}, {"concepts": "c", "epochs": 1}])
def test_own_files_are_the_parts(drifting, tmp_path, options):
    table = drifting[["a", "y"]].assign(c=drifting["a"])
    late = drifting["day"] >= 80
    table[late].to_parquet(test := tmp_path / "test.parquet")
    model = train(table[~late], "y", test=test, validation=table[~late][:30], **options)
    assert model.held_out.examples == 40 and model.source["test_rows"] == ""
    assert model.held_out.accuracy == model.evaluate(test).accuracy


def test_a_blank_in_the_test_file_is_taken_and_a_shared_source_is_named():
    table = pd.DataFrame({"patient_id": np.arange(120) // 2, "a": [0, 1] * 60, "y": [0, 1] * 60})
    with pytest.warns(Note, match='shares 1 values of "patient_id"'):
        model = train(table[:101], "y", test=table[101:].assign(a=[None, *[0, 1] * 9]))
    assert "a=missing" in model.vocabulary.concepts


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "rows of its own"), ({"test_fraction": 0.1}, "cannot be combined")],
)
def test_a_test_file_that_tests_nothing_is_refused(drifting, options, message):
    with pytest.raises(InputError, match=message):
        train(drifting, "y", test=drifting.copy(), **options)
