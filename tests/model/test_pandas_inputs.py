"""Pandas objects are read as they look, or the user is told why not."""

import numpy as np
import pandas as pd
import pytest

from cmr_model import train
from cmr_model.learn.neural.examples import as_tensor
from cmr_verify import InputError
from cmr_verify.toolkit import column_of
from tests.model.tables.helpers import learn

RATES = np.array([0.1, 0.7] * 20, np.float32)
FRAME = pd.DataFrame({"rate": RATES, "y": RATES > 0.5})


@pytest.mark.parametrize("dtype", ["int64", "Int64", "boolean"])
@pytest.mark.parametrize("rows", [[[1, 1], [0, 0]], [[1, 0]]])
def test_a_frame_without_names_is_read_row_by_row(rows, dtype):
    assert as_tensor("inputs", pd.DataFrame(rows).astype(dtype)).tolist() == rows


@pytest.mark.parametrize("columns", [["a", "b"], [1, 0]])
def test_named_columns_are_not_taken_by_position(columns):
    with pytest.raises(InputError, match="any order"):
        as_tensor("inputs", pd.DataFrame([[1, 1], [0, 0]], columns=columns))


@pytest.mark.parametrize("cut", ["rate=0.7", "rate=>0.1"])
def test_a_widened_float32_counts_as_the_cut_only_in_a_float32_column(cut, recwarn):
    records = FRAME.to_dict("records")
    model = train(FRAME, "y", cut=cut)
    assert np.array_equal(model.predict(FRAME).concepts, model.predict(records).concepts)
    assert not [each for each in recwarn if "float32" in str(each.message)]
    model = train(FRAME.assign(rate=[0.1, 0.7] * 20), "y", cut=cut)
    with pytest.warns(UserWarning, match="looks like 0.[17] in float32"):
        assert (model.predict(records).concepts != model.predict(FRAME).concepts).any()


def test_float32_categories_are_named_as_they_print():
    frame = FRAME.astype({"rate": "category"})
    assert learn(frame).vocabulary.concepts == ("rate=0.1", "rate=0.7")


@pytest.mark.parametrize("enforced", [False, True])
def test_train_reports_each_epoch(tmp_path, enforced):
    (policy := tmp_path / "policy.prop").write_text('rate < 0.7 -> !"y=True"')
    seen = []
    options = {"selector": "concepts", "enforce": policy if enforced else None}
    train(FRAME, "y", epochs=2, on_epoch=seen.append, **options)
    assert [report.epoch for report in seen] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": FRAME.y}, "not its values"),
        ({"target": "y", "enforce": []}, "no property file"),
        ({"target": "y", "model": "senn", "on_epoch": print}, "not for a SENN"),
    ],
)
def test_a_misused_keyword_is_named(options, message):
    with pytest.raises(InputError, match=message):
        train(FRAME, **options)


def test_a_column_may_have_an_equals_sign_in_its_name():
    assert column_of("a=b=missing") == column_of("a=b>=1") == "a=b"


@pytest.mark.parametrize("options", [{}, {"selector": "concepts", "epochs": 1}])
@pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
def test_rows_that_were_read_with_other_cuts_are_refused(options):
    low, high = (train(FRAME, "y", cut={"rate": [cut]}, **options) for cut in (0.3, 0.5))
    rows = low.read(FRAME).take([0, 1])
    assert len(low.predict(rows)) == 2
    for use in (high.predict, high.evaluate, high.fit):
        with pytest.raises(InputError, match="other cuts"):
            use(rows)
