"""The front door: `Theory`, `entails`, `counterexample` and `check`."""

import os
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

from cmr_verify.checking.assumptions import EngineMaker, consistent_engine
from cmr_verify.checking.results import Report, Witness
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.checking.witnesses import replay, violation
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.errors import InputError, UnknownError
from cmr_verify.files import PathLike
from cmr_verify.interop import outgoing
from cmr_verify.interop.incoming import from_expression
from cmr_verify.language.properties import (
    PropertyFile,
    as_assumption,
    load_properties,
    parse_formula,
    parse_properties,
)
from cmr_verify.language.vocabulary import Vocabulary
from cmr_verify.logic.formula import Formula, literal
from cmr_verify.repairing.results import Repair
from cmr_verify.rulebook.model import Decision, Rulebook, normal
from cmr_verify.selector import real_selector
from cmr_verify.traces import Trace, read_trace

FormulaLike = str | Formula | Any  # Or an expression of sympy or pyeda.
Assumed = FormulaLike | Iterable[FormulaLike] | Mapping[str, bool]

_KEPT_ENGINES = 8
_KEPT_TEXTS = 256


class Theory:
    """A rulebook's theory. It keeps its solvers, so many questions on one `Theory` are cheap.

    With `groups=False` it is the theory of the rules alone. With `selector="exact"`, questions
    are about the network whose weights lie beside the rulebook's file.
    """

    def __init__(
        self, rulebook: Rulebook | PathLike, *, groups: bool = True, selector: str = "free"
    ) -> None:
        self._rulebook = _loaded(rulebook)
        self._network = real_selector(self._rulebook, selector)
        self._encoded = self._rulebook if groups else self._rulebook.without_groups()
        self._vocabulary = Vocabulary(self._rulebook)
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
        listed = _listed(assume)
        engine = self._engine(name, tuple(map(self.formula, listed)), deadline)
        return engine, engine.model([~formula], deadline)

    def _engine(self, name: str, assumptions: tuple[Formula, ...], deadline: Deadline) -> Engine:
        key = (name, *assumptions)
        engine: Engine | Unknown | None = self._engines.pop(key, None)
        if engine is None:
            stated = [
                as_assumption(formula, f"assume[{i}]") for i, formula in enumerate(assumptions)
            ]
            engine = consistent_engine(
                EngineMaker(name, self._network), self._encoded, stated, deadline
            )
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
    """
    claim = _checked(theory).formula(formula)
    with theory._lock:
        solver, decision = theory._refute(claim, assume, engine, Deadline(timeout))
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
    """A witness that the formula can be false, or None where `entails` is true."""
    claim = _checked(theory).formula(formula)
    with theory._lock:
        deadline = Deadline(timeout)
        solver, decision = theory._refute(claim, assume, engine, deadline)
        return None if decision is None else violation(solver, claim, decision, deadline).witness


def check(
    rulebook: Rulebook | PathLike,
    *properties: PathLike | Iterable[PathLike],
    text: str | None = None,
    engine: str = "sat",
    timeout: float | None = None,
    groups: bool = True,
    strict: bool = False,
    selector: str = "free",
    explain: bool = False,
    counterexamples: int = 1,
    data: PathLike | None = None,
) -> Report:
    """Check property files, or the `text` of one, as `cmr-verify check` does."""
    loaded = _loaded(rulebook)
    options = Options(
        engine=engine,
        timeout=timeout,
        groups=groups,
        strict=strict,
        network=real_selector(loaded, selector),
        explain=explain,
        counterexamples=counterexamples,
        data=_trace(data, loaded),
    )
    return run_check(loaded, _files(properties, text, loaded), options)


def repair(
    rulebook: Rulebook | PathLike,
    *properties: PathLike | Iterable[PathLike],
    text: str | None = None,
    data: PathLike | None = None,
    allow_dropping: bool = False,
    timeout: float | None = 300,
) -> Repair:
    """The fewest role edits that make property files hold, as `cmr-verify repair` finds them.

    Raises `NoRepairError` when there are none, and `UnknownError` when time runs out.
    """
    from cmr_verify.repairing.search import find_repair

    loaded = _loaded(rulebook)
    files = _files(properties, text, loaded)
    return find_repair(loaded, files, _trace(data, loaded), allow_dropping, timeout)


def _files(
    properties: Iterable[PathLike | Iterable[PathLike]], text: str | None, rulebook: Rulebook
) -> list[PropertyFile]:
    paths = [
        path
        for item in properties
        for path in (item if isinstance(item, Iterable) and not isinstance(item, str) else [item])
    ]
    files = [load_properties(_path(path, "a property file"), rulebook) for path in paths]
    if text is not None:
        files.append(parse_properties(text, rulebook))
    if not files:
        raise InputError("nothing to check", "pass property files, or text=")
    return files


def _trace(path: PathLike | None, rulebook: Rulebook) -> Trace | None:
    return None if path is None else read_trace(_path(path, "a trace file"), rulebook)


def _listed(assume: Assumed) -> Iterable[FormulaLike]:
    if isinstance(assume, Mapping):
        if not all(isinstance(n, str) and isinstance(v, bool) for n, v in assume.items()):
            raise InputError("a mapping of assumptions takes names to True or False")
        return [literal(name, value) for name, value in assume.items()]
    return assume if isinstance(assume, Iterable) and not isinstance(assume, str) else [assume]


def _loaded(rulebook: Rulebook | PathLike) -> Rulebook:
    if isinstance(rulebook, Rulebook):
        return rulebook
    return Rulebook.load(_path(rulebook, "a Rulebook or its file"))


def _path(value: object, what: str) -> PathLike:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"expected {what}, not a {type(value).__name__}")
    return value


def _checked(theory: Theory) -> Theory:
    if not isinstance(theory, Theory):
        raise InputError(
            f"expected a Theory, not a {type(theory).__name__}", "use Theory(rulebook)"
        )
    return theory
