"""Which guard acted, and what a selector must do to be free of blame."""

import pytest

from cmr_verify import atom
from cmr_verify.checking.witnesses import picks_well
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.guards import acting
from cmr_verify.rulebook.model import Decision

VETOED = parse_rulebook("y <- a\ny <- b\nveto y <- c")


def test_no_guard_acts_where_an_ordinary_rule_is_selected():
    assert acting(VETOED, "y", Decision(frozenset("a"), {"y": 1}, {"y": True})) is None


@pytest.mark.parametrize(
    ("true", "rule", "value", "well"),
    [("a", 1, True, True), ("a", 2, False, False), ("ac", 3, False, True)],
)
def test_a_good_selector_takes_a_rule_that_fires_unless_a_veto_is_true(true, rule, value, well):
    formula = picks_well(Scope([atom("y")], VETOED), VETOED)
    assert evaluate(formula, VETOED, Decision(frozenset(true), {"y": rule}, {"y": value})) == well
