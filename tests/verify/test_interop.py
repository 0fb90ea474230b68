from itertools import product

import pytest
import sympy
import z3
from hypothesis import given, settings
from pysat.solvers import Minisat22
from sympy.logic import boolalg

from cmr_verify import InputError, Theory, counterexample, entails
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import FRUIT, PLAIN, decisions
from tests.verify.strategies import guarded_rulebooks

MEANINGS = {
    "And": "a & b & c",
    "Or": "a | b | c",
    "Xor": "a ^ b ^ c",
    "Equivalent": "(a <-> b) & (b <-> c)",
    "ITE": "a & b | !a & c",
    "Nand": "!(a & b & c)",
    "Nor": "!(a | b | c)",
    "Xnor": "!(a ^ b ^ c)",
}


def assert_means(expression, meaning):
    theory = Theory(PLAIN)
    assert entails(theory, theory.formula(expression).iff(theory.formula(meaning)))


@pytest.fixture
def pyeda(require):
    require("pyeda", module=True)
    from pyeda.boolalg import expr

    return expr


def test_sympy_expressions():
    a, b, c = sympy.symbols("a b c")
    for name, meaning in MEANINGS.items():
        assert_means(getattr(boolalg, name)(a, b, c), meaning)
        assert_means(getattr(boolalg, name)(a, b, c, evaluate=False), meaning)
    assert_means(a >> ~b, "a -> !b")
    assert_means(sympy.false, "false")
    assert_means(sympy.Symbol("selected(y, 2)"), "selected(y, 2)")
    assert entails(Theory(PLAIN), b, assume=[sympy.Symbol("y"), ~a])
    assert counterexample(Theory(PLAIN), a | b).essential == {"a": False, "b": False}
    for wrong in (a > b, a + b, sympy.Symbol("typo"), sympy.Dummy("a"), sympy.Integer(1)):
        with pytest.raises(InputError):
            entails(Theory(PLAIN), wrong)


def test_pyeda_expressions(pyeda):
    a, b, c = map(pyeda.exprvar, "abc")
    for name, meaning in MEANINGS.items():
        assert_means(getattr(pyeda, name.replace("Equivalent", "Equal"))(a, b, c), meaning)
    assert_means(pyeda.Implies(a, ~b), "a -> !b")
    assert_means(pyeda.expr(True), "true")
    assert_means(pyeda.And(a, ~a), "false")


# Every kind of group and rule, and names that sympy or z3 would misread as text.
ODD = parse_rulebook("""
    group g: exactly_one [E, N]
    group h: ordered ["x>=1", "x>=2"]
    group k: at_most_one [S]
    y <- E & !"x>=2"
    y <- false
    z <- true
""")
NAMES = [*ODD.position, "selected(y, 1)", "selected(y, 2)", "selected(z, 1)"]


def named(decision):
    return decision.true | {f"selected({y}, {rule})" for y, rule in decision.selected.items()}


def assert_same_models(is_model):
    expected = set(map(named, decisions(ODD)))
    for row in product([False, True], repeat=len(NAMES)):
        values = dict(zip(NAMES, row, strict=True))
        assert is_model(values) == (frozenset(filter(values.get, NAMES)) in expected)


def test_to_sympy():
    theory = Theory(ODD).to_sympy()
    assert_same_models(
        lambda values: bool(theory.xreplace({sympy.Symbol(n): v for n, v in values.items()}))
    )


def test_to_z3():
    solver, literals = z3.Solver(), {n: (z3.Not(z3.Bool(n)), z3.Bool(n)) for n in NAMES}
    solver.add(Theory(ODD).to_z3())
    assert_same_models(
        lambda values: solver.check([literals[n][values[n]] for n in NAMES]) == z3.sat
    )


def test_to_pyeda(pyeda):
    theory = Theory(ODD).to_pyeda()
    assert_same_models(
        lambda values: theory.restrict({pyeda.exprvar(n): v for n, v in values.items()}).is_one()
    )


def test_to_cnf():
    cnf, number = Theory(ODD).to_cnf()
    with Minisat22(bootstrap_with=cnf) as solver:
        assert_same_models(
            lambda values: solver.solve([number[n] * (2 * values[n] - 1) for n in NAMES])
        )


@settings(max_examples=25)
@given(guarded_rulebooks(most_concepts=3))
def test_guards_are_exported(book):
    theory, solver = Theory(book), z3.Solver()
    cnf, number = theory.to_cnf()
    solver.add(theory.to_z3())
    expression = theory.to_sympy()
    expected = set(map(named, decisions(book)))
    found = set()
    while solver.check() == z3.sat:
        model = solver.model()
        values = {n: z3.is_true(model.eval(z3.Bool(n), model_completion=True)) for n in number}
        found.add(frozenset(filter(values.get, values)))
        solver.add(z3.Or([z3.Bool(name) != value for name, value in values.items()]))
    assert found == expected
    with Minisat22(bootstrap_with=cnf) as sat:
        some = min(expected, key=sorted)
        for true in (some, *(some ^ {name} for name in number)):
            values = {sympy.Symbol(name): name in true for name in number}
            assumed = [v if name in true else -v for name, v in number.items()]
            assert bool(expression.xreplace(values)) == sat.solve(assumed) == (true in expected)


def test_a_name_that_would_be_taken_for_a_selector():
    with pytest.raises(InputError, match="would name both"):
        Theory(parse_rulebook('y <- "selected(y, 1)"')).to_z3()
    assert "selected(apple, 2)" in Theory(FRUIT).to_cnf()[1]
