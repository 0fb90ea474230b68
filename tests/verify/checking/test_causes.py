"""A violation is put down to the selector only if a good selector would avoid it."""

import pytest

from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import result

RULES = parse_rulebook("""
    concepts: [a, b, c, d]
    y <- a
    y <- b
    veto y <- c & d
    z <- a
    z <- b
""")


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("a & c & !d -> y", "selector"),
        ("a & !b & !c -> y", "selector"),
        ("a & !c -> y & z", "selector"),
        ("a & !c & z -> y", "selector"),
        ("a & c -> y", "rules"),
        ("!c -> y", "rules"),
    ],
)
def test_the_cause_of_a_violation_beside_a_veto(formula, cause):
    assert result(formula, RULES).cause == cause


@pytest.mark.parametrize("formula", ["selected(y, 1) -> !y", "selected(y, 2) | !y"])
def test_the_essential_part_keeps_the_selection_that_a_formula_names(formula):
    essential = result(formula, RULES).witness.essential
    assert essential in ({"a": True, "c": False}, {"a": True, "d": False})
