"""Scopes, tables and chains, on cases made by hand."""

from functools import reduce
from operator import and_

from cmr_verify import atom, fires
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs


def test_a_task_that_a_rule_names_is_no_concept_of_the_scope():
    book = parse_rulebook("z <- b\ny <- a & z (priority 1)")
    scope = Scope([fires("y", 1)], book)
    assert (scope.direct, scope.tasks) == ({"a"}, {"y", "z"})


def test_a_number_whose_missing_has_no_table_may_be_present():
    book = parse_rulebook("""
        concepts: [low, absent]
        group size: ordered [low] missing absent
        y <- low
    """)
    assert Inputs(book, {"low": 0b11}, 2).valid() == 0b11


def test_a_chain_prints_flat_up_to_256_operands():
    chain = reduce(and_, (atom(f"c{i}") for i in range(256)))
    assert "(" not in str(chain)
    assert str(chain & atom("last")) == f"({chain}) & last"
