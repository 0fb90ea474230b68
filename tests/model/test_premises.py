"""What a proof takes for granted of a row, and which rows it leaves without a decision."""

from math import nan

import numpy as np
import pytest

from cmr_model import NoDecisionError, RequirementError, Vocabulary
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Raw
from cmr_model.data.columns import NOT_SEEN, Boolean, Categorical, Numeric
from cmr_model.data.schema import Schema
from cmr_model.model.proofs import Attempt, Proof, passed
from cmr_verify import UnknownError
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.specifying import premises as module
from cmr_verify.toolkit import Specification

BOOK = parse_rulebook("""
    concepts: ["age>=18", "age>=65", "job=paid", "job=none", "sex=f", "sex=m", owns]
    group age: ordered ["age>=18", "age>=65"]
    group job: at_most_one ["job=paid", "job=none"]
    group sex: at_most_one ["sex=f", "sex=m"]
    selector: ["age>=18"]
    y <- owns & "age>=18"
""")


@pytest.fixture
def checked(prop):
    return lambda text: Specification.read(prop(text)).check(BOOK)


def said_of(*rows):
    """Predictions on rows that are numbered from 10. Each is the set of its true concepts."""
    concepts = np.array([[name in row for name in BOOK.concepts] for row in rows])
    tasks = concepts[:, :1] & concepts[:, -1:]
    names, numbers = Vocabulary(BOOK.concepts, ["y"], BOOK.groups), 10 + np.arange(len(rows))
    return Predictions(
        names, numbers, concepts, np.ones_like(tasks, int), tasks, tasks, 1.0 * tasks
    )


def test_a_failed_check_is_not_passed(checked):
    good = checked("property p: y -> owns")
    assert passed(good) is good
    with pytest.raises(RequirementError, match="p is violated"):
        passed(checked("property p: owns -> y"))


def test_only_assumptions_and_properties_of_one_input_make_a_concept_be_read(checked):
    premises = checked("""
        assume a: age < 90
        property p given owns: y | !y
        property q: independent(y, "sex=f")
        cover c: "job=paid"
    """).premises
    assert premises.concepts == {"age>=18", "age>=65", "owns"}
    assert premises.named >= premises.concepts | {"sex=f", "job=paid"}
    assert premises.compared_numbers == {"age"}


def test_an_unseen_category_counts_where_a_needed_column_is_named_and_not_open(checked):
    proof = Proof([checked('property p: y -> owns | "job=paid"')])

    def known_only(needed, **job):
        columns = (
            Numeric("age", "concept", cuts=(18, 65)),
            Categorical("job", "concept", values=("paid", "none"), **job),
            Categorical("sex", "concept", values=("f", "m")),
            Boolean("owns", "concept"),
        )
        return proof.known_only(Schema(columns), frozenset(needed))

    assert known_only(BOOK.concepts) == {"job"}
    assert known_only(BOOK.concepts, open=True) == known_only(["owns"]) == set()


def test_each_row_outside_the_proof_gets_its_first_reason(checked):
    proof = Proof([checked("assume young: age < 40\nassume no: !y\nproperty p: !y")])
    adult = {"age>=18"}
    said = said_of(adult, adult | {"owns"}, adult | {"owns"}, adult, set(), adult)
    unseen = {"job": np.arange(6) == 5, "sex": np.ones(6, bool)}
    raw = Raw({"age": np.array([39, 39, 40, nan, nan, 50])}, unseen)
    young = "the assumption young (spec.prop:1) is not met"
    assert list(proof.outside(said, raw, frozenset(["job"])).items()) == [
        (1, "the assumption no (spec.prop:2) is not met"),
        (2, young),
        (3, young),  # Without its number, the row may be of any age up to 65.
        (5, f'column "job": its value {NOT_SEEN}'),
    ]


def test_an_assumption_may_split_a_row_into_only_so_many_cases(checked, monkeypatch):
    premises = checked("assume a: age < 30 | age >= 40\nproperty p: y -> owns").premises
    monkeypatch.setattr(module, "MOST_PLACINGS", 3)
    assert len(list(premises.conditions([]))) == 1
    monkeypatch.setattr(module, "MOST_PLACINGS", 2)
    assert len(list(premises.conditions(["age"]))) == 1
    with pytest.raises(UnknownError, match="a splits a row into more than 2 cases"):
        list(premises.conditions([]))


def test_a_refused_row_is_never_given_out():
    said = said_of(set(), {"owns"}, set())
    assert Attempt(said, {}).whole() is Attempt(said, {}).given() is said
    attempt = Attempt(said, {1: "why"})
    assert attempt.decided.tolist() == [True, False, True]
    assert attempt.given().rows.tolist() == [10, 12]
    with pytest.raises(NoDecisionError, match="row 11 gets no decision: why") as caught:
        attempt.whole()
    assert caught.value.causes == {11: "why"}


RATIO = parse_rulebook("""
    group a: ordered ["a>=1"] missing "a=missing"
    group b: ordered ["b>=1"] missing "b=missing"
    number use = a / b
    y <- use > 1 & owns
    z <- missing(owns)
""")


def test_a_derived_number_stands_for_the_cuts_of_its_columns(prop):
    premises = Specification.read(prop("y -> use > 1")).premises(RATIO)
    assert premises.named >= {"use>1", "a>=1", "b>=1"}


def test_only_properties_of_one_input_pass_over_blanks(prop):
    text = "property p: y -> owns\ncover c: a >= 1\nproperty i: independent(z, group(b))"
    premises = Specification.read(prop(text)).premises(RATIO)
    assert premises.passing_over_blanks() == {"owns=missing": ["p"]}
