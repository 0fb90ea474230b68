import pytest

from cmr_model.data.schema import Schema
from cmr_verify import InputError

# Version 1, as released: this text must load for ever.
TEXT = """\
{
  "format": "cmr-schema",
  "version": 1,
  "missing_values": ["", "?"],
  "columns": [
    {"name": "id", "role": "ignore"},
    {"name": "âge", "role": "concept", "kind": "numeric", "missing": true, "cuts": [25, 45.5]},
    {"name": "job", "role": "concept", "kind": "categorical", "missing": false, "values": ["a"]},
    {"name": "owner", "role": "concept", "kind": "boolean", "missing": false},
    {"name": "note", "role": "input", "kind": "text", "encoder": "some/model", "probe": [0.5]},
    {"name": "y", "role": "target", "kind": "categorical", "values": ["n", "p"], "positive": "p"}
  ]
}
"""


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")])
def test_a_schema_is_written_as_it_was_read(write, text):
    schema = Schema.load(write(text))
    assert schema.dumps() == TEXT
    assert schema.vocabulary().concepts == ("âge>=25", "âge>=45.5", "âge=missing", "job=a", "owner")


def test_cuts_may_be_typed_in_any_order_and_a_column_turned_off_by_its_role(write):
    text = TEXT.replace("25, 45.5", "9, 10, 2.0, 9").replace(
        '"concept", "kind": "c', '"ignore", "kind": "c'
    )
    concepts = Schema.load(write(text)).vocabulary().concepts
    assert concepts == ("âge>=2", "âge>=9", "âge>=10", "âge=missing", "owner")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cmr-schema", "cmr-rulebook", "not a schema"),
        ('"version": 1', '"version": 4', "newer than this release"),
        ('"version": 1', '"version": "1"', '"version" must be from 1'),
        ("45.5]", "45.5,]", "not valid JSON.*line 7"),
        ('"cuts"', '"cut"', 'column "âge": unknown key "cut"\nhint: did you mean "cuts"'),
        ('"cuts"', '"cuts": [], "cuts"', 'the key "cuts" is repeated'),
        ("[25, 45.5]", '["25"]', '"cuts" must be a list, each item a number'),
        ("[25, 45.5]", "[true]", '"cuts" must be a list, each item a number'),
        ("[25, 45.5]", "[NaN]", "must be finite"),
        ("[25, 45.5]", "[]", "at least one number"),
        ('"missing": true', '"missing": "false"', "must be true or false"),
        ('["a"]', '["a", "a"]', "none twice"),
        ('"positive": "p"', '"positive": "x"', 'one of its "values"'),
        ('"boolean"', '["bool"]', '"kind" must be one of boolean'),
        ('"role": "ignore"', '"role": "concept"', 'column "id": with no "kind"'),
        ('"role": "input"', '"role": "target"', "the role must be input"),
        (', "role": "ignore"', "", 'the key "role" is missing'),
        ('"name": "id"', '"name": "job"', 'the column "job" is repeated'),
    ],
)
def test_a_slip_in_an_edit_is_refused_with_its_place(write, old, new, message):
    assert old in TEXT
    with pytest.raises(InputError, match=f"schema.json.*{message}"):
        Schema.load(write(TEXT.replace(old, new), "schema.json"))
