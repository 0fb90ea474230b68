import copy
from functools import reduce
from operator import and_

import pytest

from cmr_verify import CmrError, Theory, atom, entails, fires, selected
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import PLAIN

a, b, c = map(atom, "abc")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("true", "1111"), ("false", "0000"), ("!a", "1100"), ("a & b", "0001"), ("a | b", "0111"),
        ("a ^ b", "0110"), ("a ^ b ^ true", "1001"), ("a -> b", "1101"), ("a <-> b", "1001"),
        ("at_most(1, a, b)", "1110"), ("at_least(1, a, b)", "0111"), ("exactly(1, a, b)", "0110"),
        ("y", "0011"), ("fires(y, 2)", "0101"),
        ("selected(y, 1)", "1111"), ("selected(y, 2)", "0000"),
    ],
)  # fmt: skip
def test_truth_tables(text, column):
    formula = Theory(PLAIN).formula(text)
    rows = [
        Decision(frozenset(true), {"y": 1}, {"y": "a" in true}) for true in ("", "b", "a", "ab")
    ]
    assert "".join(str(int(evaluate(formula, PLAIN, row))) for row in rows) == column


@pytest.mark.parametrize(
    ("true", "picks", "outputs", "expected"),
    [
        ({"a"}, {"y": 1}, {"y": True}, True),
        ({"a"}, {"y": 2}, {"y": False}, True),
        ({"a"}, {"y": 2}, {"y": True}, False),
        ({"a"}, {"y": 3}, {"y": True}, False),
        ({"a"}, {}, {"y": False}, False),
        ({"a"}, {"y": 1, "z": 4}, {"y": True, "z": True}, False),
        ({"x_0", "x_1"}, {}, {}, False),
    ],
)
def test_conformance(true, picks, outputs, expected):
    assert conforms(PLAIN, Decision(frozenset(true), picks, outputs)) is expected


def test_objects_print_as_the_language():
    assert str((a & b & ~c).implies(a ^ b | c)) == "a & b & !c -> a ^ b | c"
    assert str(selected("y", 1).iff(fires("y", 2))) == "selected(y, 1) <-> fires(y, 2)"
    assert str(atom("age>=25") & atom("false")) == '"age>=25" & "false"'


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: a and b,
        lambda: not a,
        lambda: a & "b",
        lambda: a.implies(True),
        lambda: fires("y", "1"),
    ],
)
def test_misuse_raises(misuse):
    with pytest.raises(CmrError):
        misuse()


def test_there_is_no_shift_operator():
    with pytest.raises(TypeError):
        a >> b


def test_copies_are_the_same_object():
    assert copy.deepcopy(a & ~b) is (a & ~b)


@pytest.mark.parametrize("engine", ["sat", "naive"])
def test_deep_and_long_objects(engine):
    deep = reduce(lambda formula, _: ~formula, range(20_000), a)
    long = reduce(and_, [a, b] * 2_000)
    assert entails(Theory(PLAIN), long.implies(deep), engine=engine)
    assert len(str(deep)) == 20_001
