"""Single columns through the full reader: spare ones, labels, inputs and their descriptions."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cmr_model import NoDecisionError, Vocabulary
from cmr_model.core import errors
from cmr_model.core.embedding import BadImage
from cmr_model.data.columns import OTHERS, Boolean, Categorical, Image, Numeric, Score, Text
from cmr_model.data.encoding import encode, labelled, observed
from cmr_model.data.layout import Layout
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_table
from cmr_verify import CmrError, InputError

OWNS, TARGET = Boolean("owns", "concept"), Boolean("y", "target")
JOB = Categorical("job", "concept", values=("paid", "none"))


def table(**columns):
    return read_table(pd.DataFrame(columns), Layout())


def encoded(schema, cells, needed=None, **options):
    return encode(table(**cells), schema, schema.vocabulary(), needed, **options)


def test_the_schema_says_how_a_missing_value_is_spelt():
    schema = Schema((Boolean("owns", "concept", missing=True), TARGET), ("nobody knows",))
    found = encoded(schema, {"owns": ["yes", "nobody knows"]})
    assert found.samples.inputs.tolist() == [[1, 0], [0, 1]]


def test_a_spare_column_is_read_where_it_can_be():
    schema = Schema((Boolean("a", "concept"), OWNS, JOB, TARGET))
    cells = {"a": [1, 1, 1], "owns": ["yes", "perhaps", "no"], "job": ["other", "none", None]}
    samples, notes, undecided = encoded(schema, cells, {"a"})
    assert samples.inputs.tolist() == [[1, 1, 0, 0], [1, 0, 0, 1], [1, 0, 0, 0]]
    assert not notes and not undecided
    assert {name: rows.tolist() for name, rows in samples.raw.unread.items()} == {
        "owns": [0, 1, 0],
        "job=paid": [0, 0, 1],
        "job=none": [0, 0, 1],
    }
    assert [samples.raw.unseen[name].tolist() for name in ("owns", "job")] == [[0] * 3, [1, 0, 0]]


def test_the_cells_of_unseen_categories_are_kept_for_reasons():
    raw = encoded(Schema((OWNS, JOB, TARGET)), {"owns": [1], "job": ["other"]}).samples.raw
    assert {name: list(cells) for name, cells in raw.new_values.items()} == {"job": ["other"]}
    assert not raw.undefined


def test_a_rare_category_counts_as_the_others():
    column = Categorical("job", "concept", values=("paid", OTHERS), rare=("pilot",))
    assert [column.value_of(cell) for cell in ("Pilot", "paid", "cook")] == [OTHERS, "paid", None]


@pytest.mark.parametrize(
    ("kind", "role", "fields", "message"),
    [
        (Categorical, "concept", {"values": ("paid",), "rare": ("pilot",)}, '"rare" needs'),
        (Categorical, "concept", {"values": ("paid", OTHERS), "rare": ("paid",)}, '"rare" needs'),
        (Numeric, "input", {"unit": "miles"}, '"unit" must be'),
        (Numeric, "input", {"date_order": "soon"}, '"date_order" must be'),
        (Numeric, "input", {"special": (-9,)}, "special codes are for"),
    ],
)
def test_a_column_that_makes_no_sense_is_refused(kind, role, fields, message):
    with pytest.raises(CmrError, match=message):
        kind("x", role, **fields)


def test_special_codes_are_sorted_and_zero_has_no_sign():
    column = Numeric("x", "concept", True, cuts=(5,), special=(-0.0, -9, -9.0))
    assert list(map(str, column.special)) == ["-9.0", "0.0"]


def test_a_row_that_a_later_column_refuses_leaves_the_earlier_ones_too():
    cells = {"job": ["paid", "none", "paid"], "owns": ["no", "perhaps", "yes"]}
    samples, _, undecided = encoded(Schema((JOB, OWNS, TARGET)), cells, lenient=True)
    assert samples.inputs.tolist() == [[1, 0, 0], [1, 0, 1]] and len(undecided) == 1


def test_a_blank_label_is_a_concept_s_value_but_never_a_target_s():
    cells = table(x=["yes", None])
    assert labelled(cells, Boolean("x", "concept", True)).values.tolist() == [[1, 0], [0, 1]]
    np.testing.assert_equal(labelled(cells, Boolean("x", "target", True)).values, [[1], [np.nan]])


def test_labels_go_to_their_columns_also_where_the_schema_does_not_describe_them():
    columns = Numeric("x", "input"), Boolean("owns", "concept", True), Boolean("y", "target", True)
    names = Vocabulary(["further", "owns", "owns=missing"], ["y"])
    cells = table(x=[1, 2], owns=["yes", None], further=[0, 1], y=[1, 0])
    samples = encode(cells, Schema(columns), names).samples
    assert samples.concepts.tolist() == [[0, 1, 0], [1, 0, 1]]
    assert samples.tasks.tolist() == [[1], [0]]


@pytest.mark.parametrize(("cell", "notes"), [("1.500", 0), ("1,500", 1)])
def test_a_point_that_is_read_as_in_training_needs_no_note(cell, notes):
    column = Numeric("x", "concept", cuts=(2,), decimal=".")
    assert len(observed(table(x=[cell]), column).notes) == notes


@pytest.mark.parametrize("stated", [(), (0.7,)])
def test_trees_take_a_float32_as_it_is_unless_it_is_a_stated_cut(stated):
    column = Numeric("x", "concept", cuts=(0.7,), of_trees=True, stated=stated)
    assert column.read(table(x=np.float32([0.7]))).item() == bool(stated)  # It is below 0.7.


def test_an_input_may_be_as_large_as_1e18():
    assert observed(table(x=[-1e18]), Numeric("x", "input")).values.tolist() == [[-1e18]]
    with pytest.raises(NoDecisionError, match="beyond the limit of 1e18"):
        observed(table(x=[0, -1.1e18]), Numeric("x", "input"))


@pytest.mark.parametrize(("logit", "refused"), [(False, [-0.1, 1.1, None]), (True, [None])])
def test_a_score_must_be_given_and_a_probability_must_be_one(logit, refused):
    column = Score("x", "score", "y", logit=logit)
    for value in (-0.1, 0, 0.5, 1, 1.1, None):
        if value in refused:
            with pytest.raises(NoDecisionError, match=r"no score|no probability"):
                column.read(table(x=[0.5, value]))
        else:
            assert column.read(table(x=[value])).tolist() == [value]


def test_a_note_names_five_unseen_values():
    (note,) = observed(table(job=[f"v{i}" for i in range(9)]), JOB).notes
    assert "v4" in note and "v5" not in note


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Categorical("x", "label", values=("a",)), "the role must be"),
        (lambda: Numeric("x", "label"), "the role must be"),
        (lambda: Numeric("x", "input", decimal=";"), '"decimal" must be'),
        (lambda: Text("x", "input"), 'needs an "encoder"'),
    ],
)
def test_a_bad_description_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


class Pretrained:
    """In place of a real encoder. It cannot read a file called bad.png."""

    def require(self, probe):
        raise InputError("another encoder")

    def embed(self, paths):
        for path in paths:
            if path.name == "bad.png":
                raise BadImage(path, "it is no image")
        return np.ones((len(paths), 2), np.float32)


@pytest.fixture
def _encoder(monkeypatch):
    module = SimpleNamespace(encoder_of=lambda *_: Pretrained())
    monkeypatch.setitem(sys.modules, "cmr_model.encoders.stored", module)
    monkeypatch.setattr(errors, "_NEEDED", ())


@pytest.mark.usefixtures("_encoder")
def test_an_encoder_needs_its_packages_and_must_be_the_one_that_was_pinned(monkeypatch):
    with pytest.raises(InputError, match="another encoder"):
        Text("x", "input", "some", probe=(1.0,)).load()
    monkeypatch.setattr(errors, "_NEEDED", ("a_package_that_is_missing",))
    with pytest.raises(CmrError, match="train extra"):
        Text("x", "input", "some").load()


@pytest.mark.usefixtures("_encoder")
@pytest.mark.parametrize(("cell", "cause"), [("", "no image is named"), ("bad.png", "is no image")])
def test_only_the_row_of_a_bad_image_is_refused(cell, cause):
    column, cells = Image("x", "input", "some"), table(x=["good.png", cell], y=[0, 1])
    assert observed(cells.take(np.array([True, False])), column).values.shape == (1, 2)
    with pytest.raises(NoDecisionError, match=cause) as caught:
        observed(cells, column)
    assert list(caught.value.causes) == [cells.rows[1]]
    assert f"--skip-row {cells.rows[1]}" in caught.value.hint


def test_no_rows_need_no_encoder():
    none = table(x=["some text"]).take(np.array([False]))
    assert observed(none, Text("x", "input", "some")).values.shape == (0, 0)


@pytest.mark.usefixtures("_encoder")
def test_the_encoder_gets_the_given_weights_and_the_size(monkeypatch):
    monkeypatch.setattr(sys.modules["cmr_model.encoders.stored"], "encoder_of", lambda *all: all)
    assert Text("x", "input", "some").load("weights") == ("text", "some", "weights", 0)
    assert Image("x", "input", "some", size=64).load() == ("image", "some", None, 64)


def test_a_bad_image_of_another_column_is_not_blamed_on_this_one(tmp_path):
    (path := tmp_path / "good.png").touch()
    with pytest.raises(BadImage), Image("x", "input", "some").naming_rows(table(x=[str(path)])):
        raise BadImage(tmp_path / "bad.png", "it is no image")
