"""Single questions about a rulebook: `Theory`, `entails` and `counterexample`."""

import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

from cmr_verify.api.arguments import RulebookLike, listed, rulebook_of, seconds, truth
from cmr_verify.checking.assumptions import EngineMaker, consistent_engine
from cmr_verify.checking.results import Witness
from cmr_verify.checking.witnesses import replay, violation
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.errors import InputError, UnknownError
from cmr_verify.interop import outgoing
from cmr_verify.interop.incoming import from_expression
from cmr_verify.language.properties import (
    as_assumption,
    parse_formula,
)
from cmr_verify.language.vocabulary import Names
from cmr_verify.logic.formula import Formula, literal
from cmr_verify.rulebook.model import Decision, Rulebook, normal
from cmr_verify.selector import real_selector

FormulaLike = str | Formula | Any  # Or an expression of sympy or pyeda.
Assumed = FormulaLike | Iterable[FormulaLike] | Mapping[str, bool]

_KEPT_ENGINES = 8
_KEPT_TEXTS = 256


class Theory:
    """A rulebook's theory. It keeps its solvers, so many questions on one `Theory` are cheap.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        groups: Whether inputs meet the rulebook's groups. False leaves the rules alone.
        selector: "free" for any choice of rules, or "exact" for the stored selector's own.
    """

    def __init__(
        self, rulebook: RulebookLike, *, groups: bool = True, selector: str = "free"
    ) -> None:
        self._rulebook = rulebook_of(rulebook)
        self._network = real_selector(self._rulebook, selector)
        self._encoded = (
            self._rulebook if truth(groups, "groups") else self._rulebook.without_groups()
        )
        self._start()

    def __getstate__(self) -> tuple[object, ...]:
        return self._rulebook, self._network, self._encoded  # A copy makes its own solvers.

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._rulebook, self._network, self._encoded = state
        self._start()

    def _start(self) -> None:
        self._vocabulary = Names(self._rulebook)
        self._parse = lru_cache(_KEPT_TEXTS)(partial(parse_formula, vocabulary=self._vocabulary))
        self._engines: dict[tuple[object, ...], Engine] = {}
        self._lock = threading.Lock()

    @property
    def rulebook(self) -> Rulebook:
        return self._rulebook

    def formula(self, formula: FormulaLike) -> Formula:
        """A text or a formula as a formula, with every name in it checked."""
        if isinstance(formula, str):
            return self._parse(formula)
        if isinstance(formula, Formula):
            return self._vocabulary.check(formula)
        return from_expression(formula, self._variable)

    def to_sympy(self) -> Any:
        """The theory as a sympy expression. A selector's symbol is named `selected(apple, 2)`."""
        return outgoing.to_sympy(self._encoded)

    def to_z3(self) -> Any:
        """The theory as a z3 expression, with the same names."""
        return outgoing.to_z3(self._encoded)

    def to_pyeda(self) -> Any:
        """The theory as a pyeda expression, with the same names."""
        return outgoing.to_pyeda(self._encoded)

    def to_cnf(self) -> tuple[Any, dict[str, int]]:
        """The theory as a python-sat `CNF`, and the variable of each of those names."""
        return outgoing.to_cnf(self._encoded)

    def _variable(self, name: str) -> Formula:
        if name.startswith("selected(") and name in (known := outgoing.variables(self._rulebook)):
            return known[name]
        return self._vocabulary.formula(normal(name))

    def _refute(
        self, formula: Formula, assume: Assumed, name: str, deadline: Deadline
    ) -> tuple[Engine, Decision | None]:
        """A decision in which the formula is false, if there is one. Call with the lock held."""
        assumptions = tuple(map(self.formula, _assumptions(assume)))
        thresholds = self._vocabulary.thresholds([formula, *assumptions])
        engine = self._engine(name, assumptions, thresholds, deadline)
        return engine, engine.model([~formula], deadline)

    def _engine(
        self,
        name: str,
        assumptions: tuple[Formula, ...],
        thresholds: frozenset[str],
        deadline: Deadline,
    ) -> Engine:
        key = (name, thresholds, *assumptions)
        engine: Engine | Unknown | None = self._engines.pop(key, None)
        if engine is None:
            stated = [
                as_assumption(formula, f"assume[{i}]") for i, formula in enumerate(assumptions)
            ]
            theory = self._encoded.with_thresholds(thresholds)
            engine = consistent_engine(EngineMaker(name, self._network), theory, stated, deadline)
        if isinstance(engine, Unknown):
            raise UnknownError(*engine)
        if len(self._engines) == _KEPT_ENGINES:
            del self._engines[next(iter(self._engines))]
        self._engines[key] = engine
        return engine


def entails(
    theory: Theory,
    formula: FormulaLike,
    assume: Assumed = (),
    *,
    engine: str = "sat",
    timeout: float | None = None,
) -> bool:
    """Whether the formula is true on every input that meets the assumptions, whatever is selected.

    Raises `UnknownError` when there is no answer, and `ContradictionError` when no input meets
    the assumptions.

    Args:
        theory: The `Theory` to ask.
        formula: A text in the property language, a `Formula`, or a sympy or pyeda expression.
        assume: Formulas that the input meets, or a mapping from names to their values.
        engine: "sat", "smt", "naive", or "all", with which the three must agree.
        timeout: Seconds for the whole call.
    """
    claim = _checked(theory).formula(formula)
    with theory._lock:
        solver, decision = theory._refute(claim, assume, engine, Deadline(seconds(timeout)))
    if decision is not None:
        replay(solver, ~claim, decision)
    return decision is None


def counterexample(
    theory: Theory,
    formula: FormulaLike,
    assume: Assumed = (),
    *,
    engine: str = "sat",
    timeout: float | None = None,
) -> Witness | None:
    """A witness that the formula can be false, or None where `entails` is true.

    Args:
        theory: The `Theory` to ask.
        formula: A text in the property language, a `Formula`, or a sympy or pyeda expression.
        assume: Formulas that the input meets, or a mapping from names to their values.
        engine: "sat", "smt", "naive", or "all", with which the three must agree.
        timeout: Seconds for the whole call.
    """
    claim = _checked(theory).formula(formula)
    with theory._lock:
        deadline = Deadline(seconds(timeout))
        solver, decision = theory._refute(claim, assume, engine, deadline)
        return None if decision is None else violation(solver, claim, decision, deadline).witness


def _assumptions(assume: Any) -> list[FormulaLike]:
    """A Series maps its index to its values, unless those are formulas."""
    if not isinstance(assume, Mapping):
        items = listed(assume, "formulas, or a mapping from names to values")
        if not hasattr(assume, "items") or all(isinstance(i, str | Formula) for i in items):
            return items
    return [literal(normal(n), truth(v, f"the assumed value of {n!r}")) for n, v in assume.items()]


def _checked(theory: Theory) -> Theory:
    if not isinstance(theory, Theory):
        raise InputError(
            f"expected a Theory, not a {type(theory).__name__}", "use Theory(rulebook)"
        )
    return theory
