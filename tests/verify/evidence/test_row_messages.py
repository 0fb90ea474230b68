"""Each faulty row of a trace gets the messages that are true of it, and no others."""

import pytest

from cmr_verify import conform
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic import ranges

BLIND = "concepts: [a, s]\nselector: [s]\n"  # Rows with one value of s look alike.
CLASSES = BLIND + "classes k: [p, q]\np <- a\np <- false\np <- false\nq <- !a\nq <- false"
ALIKE = "rows that look alike to the selector fit no one"


@pytest.fixture
def problems(write):
    def problems(rules, rows, text=None):
        found = conform(parse_rulebook(rules), write("t.csv", rows.replace(" ", "\n")), text=text)
        return dict(found.deviations)

    return problems


@pytest.mark.parametrize(
    ("rules", "rows", "expected"),
    [
        ("y <- a", "a,task:y 0,1", {"y is true, but none of its rules fires": [2]}),
        ("y <- a", "a,task:y 1,0", {"y is false, but all of its rules fire": [2]}),
        ("y <- a\nveto y <- !a", "a,task:y 0,1", {"y is true, but so is its veto 1": [2]}),
        # With one rule there is no ranking to speak of.
        (
            BLIND + "y <- a",
            "a,s,task:y 0,0,0 0,0,1",
            {"y is true, but none of its rules fires": [3]},
        ),
        # Nor is there for a row that looks like no other.
        (
            BLIND + "y <- a\ny <- a & s",
            "a,s,task:y 0,0,0 0,0,0 0,1,1",
            {"y is true, but none of its rules fires": [4]},
        ),
        (BLIND + "y <- a\ny <- false\ny <- false", "a,s,task:y,rule:y 0,0,0,1 0,0,0,1", {}),
        (
            BLIND + "y <- a\ny <- !a",
            "a,s,task:y 0,0,1 1,0,1",
            {f"{ALIKE} rule of y": [2, 3]},
        ),
        (
            CLASSES,
            "a,s,task:p,rule:p,task:q 0,0,0,2,1 0,0,0,3,1",
            {f"{ALIKE} ranking of the rules of k": [2, 3]},
        ),
    ],
)
def test_the_messages_about_selections(problems, rules, rows, expected):
    assert problems(rules, rows) == expected


def test_a_row_breaks_a_property_if_it_breaks_one_instance(problems):
    text = "property p: forall x in [a, b]: x <-> y"
    assert list(problems("y <- a\ny <- b", "a,b,task:y 1,1,1 1,0,1", text).values()) == [[3]]


def test_a_row_that_gives_its_number_is_one_case(problems, monkeypatch):
    monkeypatch.setattr(ranges, "MOST_PLACINGS", 1)
    rules = 'concepts: ["n>=1"]\ngroup n: ordered ["n>=1"]\ny <- "n>=1"'
    found = problems(rules, "n>=1,number:n,task:y 1,4,1 1,5,1", "n < 5")
    assert list(found.values()) == [[3]]
