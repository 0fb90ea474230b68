"""The description from which graphs are made, against the full reader."""

import math
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

from cmr_model.data.columns import Categorical, Numeric
from cmr_model.data.encoding import observed
from cmr_model.data.layout import Layout
from cmr_model.data.lookup import lookup
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_table
from cmr_verify import InputError
from tests.model.tables.helpers import column, learn

MET = [
    ["North Korea", "North Korea  ", "north  korea", normalize("NFD", "Curaçao\t"), "  ? "],
    ["yes", "yes", "TRUE", "1", "+1", "no", "N", "appeal", "none"],
    ["Yes ", "no.", "true", "0.00", " NA"],
    ["2", "2.00", "007", "7", "mW", "MW", "a", "A", "None", "-1.0"],
]


def concepts_of(each, outcomes):
    least, greatest = each.ranges
    given = np.array(list(outcomes))[:, None]
    return (least <= given) & (given <= greatest)


def described(source, **choices):
    problem = learn(source, {"missing": ["-1"]}, **choices)
    schema = Schema.from_json(problem.preprocessing["schema"])
    return lookup(replace(schema.columns[0], missing=True), schema.missing_values)


def by_reader(each, values):
    table = read_table(pd.DataFrame({"x": values}), Layout(missing=each.missing))
    return observed(table, each.column, known_only=["x"]).values


@pytest.mark.parametrize("categorical", [(), ("x",)])
@pytest.mark.parametrize("met", MET)
def test_every_spelling_has_the_outcome_that_the_reader_gives(met, categorical):
    each = described(column(met * 2), categorical=categorical)
    assert {*met, "", "nan"} <= each.spellings.keys()
    assert ("None" in each.spellings) == ("None" in met)
    expected = by_reader(each, list(each.spellings))
    assert (concepts_of(each, each.spellings.values()) == expected).all()


def test_a_file_s_spellings_are_remembered_and_add_up(write):
    decomposed = normalize("NFD", "Curaçao  ")
    path = write(f"x,y\nPeru,0\nPeru,1\n PERU.,0\n{decomposed},1\n")
    assert {"Peru", " PERU.", decomposed} <= described(path).spellings.keys()
    schema = write(Schema.from_json(learn(path).preprocessing["schema"]).dumps(), "schema.json")
    again = learn(column(["peru   ", "Curaçao"]), schema=schema).preprocessing["schema"]
    assert again["columns"][0]["spellings"] == [decomposed, "PERU.", "peru   "]
    assert again["version"] == 3


def test_numbers_beside_every_cut():
    cuts = (600, ">600", 0.1, ">=9007199254740993", ">1e21")
    each = lookup(Numeric("x", "concept", missing=True, cuts=cuts), ["-1", "9,999"])
    assert each.cuts == [(0.1, False), (600, False), (600, True), (2**53, True), (1e21, True)]
    near = [math.nextafter(at, to) for at, _ in each.cuts for to in (-math.inf, at, math.inf)]
    outcomes = [sum(x > at if strict else x >= at for at, strict in each.cuts) for x in near]
    outcomes += [each.absent] * 3
    assert (concepts_of(each, outcomes) == by_reader(each, [*near, np.nan, *each.codes])).all()
    with pytest.raises(InputError, match="stands for no value"):
        by_reader(each, each.refused)


def test_an_unseen_category_makes_no_concept_true():
    each = lookup(Categorical("x", "concept", missing=True, values=("a", "b")), [])
    assert concepts_of(each, [1, each.absent - 1, each.absent]).tolist() == [
        [0, 1, 0],
        [0] * 3,
        [0, 0, 1],
    ]
