"""Counts of every size and bound, in clauses and in tables, against `sum`."""

import random

import pytest

from cmr_verify import Theory, atom, entails
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.formula import conjunction, literal, node
from tests.verify.helpers import ENGINES

NAMES = [f"c{i}" for i in range(15)]
BOOK = parse_rulebook(f"concepts: [{', '.join(NAMES)}]\ny <- true")
TESTS = {"at_most": int.__le__, "at_least": int.__ge__, "exactly": int.__eq__}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", [0, 1, 2, 3, 5, 6, 7, 12, 15])
def test_counts_under_both_signs(engine, size):
    theory, chance = Theory(BOOK), random.Random(size)
    items = tuple(map(atom, NAMES[:size]))
    for total in range(size + 1):
        true = chance.sample(NAMES[:size], total)
        facts = conjunction(literal(name, name in true) for name in NAMES[:size])
        claims = conjunction(
            node(op, items, bound) if test(total, bound) else ~node(op, items, bound)
            for op, test in TESTS.items()
            for bound in range(-1, size + 2)
        )
        assert entails(theory, facts.implies(claims), engine=engine)
        assert not entails(theory, ~(facts & claims), engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_large_groups_and_tasks(engine):
    rules = "\n".join(f"y <- {name}" for name in NAMES)
    theory = Theory(parse_rulebook(f"group g: exactly_one [{', '.join(NAMES)}]\n{rules}"))
    assert entails(
        theory, "exactly(1, concepts) & !(selected(y, 1) & selected(y, 15))", engine=engine
    )
    assert not entails(theory, "c0 | c1", engine=engine)
    assert not entails(theory, "exists r in 1..14: selected(y, r)", engine=engine)
