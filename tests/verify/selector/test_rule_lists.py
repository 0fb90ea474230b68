"""The exact selector of a rulebook whose guards leave no choice."""

import pytest

from cmr_verify import InputError
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import result

RANKED = "classes kind: [p, q]\np <- a (priority 1)\nq <- true"


def test_a_rule_list_needs_no_network():
    assert result("a -> p", parse_rulebook(RANKED), selector="exact").verdict == "holds"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("classes kind: [p, q]\np <- a (priority 1)\nq <- true (priority 1)", "does not say"),
        (f"selector: embedding\n{RANKED}", "reads an embedding"),
    ],
)
def test_a_tie_or_a_declared_selector_does_need_one(rules, message):
    with pytest.raises(InputError, match=message):
        result("a -> p", parse_rulebook(rules), selector="exact")
