"""The engines: a question and a deadline in; a model, unsat or unknown out."""

from collections.abc import Iterable, Sequence
from importlib import import_module

from cmr_verify.engines.agreement import Agreement
from cmr_verify.engines.base import Engine
from cmr_verify.errors import InputError
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Rulebook

_CLASSES = {"sat": "SatEngine", "smt": "SmtEngine", "naive": "NaiveEngine"}
ENGINES = (*_CLASSES, "all")


def make_engine(name: str, rulebook: Rulebook, assumptions: Sequence[Formula] = ()) -> Engine:
    """The engine of that name. Its solver library is imported only now."""
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}", f"the engines are {', '.join(ENGINES)}")
    return with_arithmetic(propositional_engine(name, rulebook, assumptions))


def propositional_engine(name: str, rulebook: Rulebook, assumptions: Sequence[Formula]) -> Engine:
    """One to which a derived number is unrelated to its columns. Its proofs hold all the same."""
    if name == "all":
        return Agreement({n: propositional_engine(n, rulebook, assumptions) for n in _CLASSES})
    kind: type[Engine] = getattr(import_module(f"{__name__}.{name}"), _CLASSES[name])
    return kind(rulebook, assumptions)


def with_arithmetic(engine: Engine, read: Iterable[str] = ()) -> Engine:
    """The engine, made to know any derived numbers. Its selector reads the concepts in `read`."""
    if not engine.rulebook.definitions:
        return engine
    from cmr_verify.engines.arithmetic import ArithmeticEngine  # It imports z3.

    return ArithmeticEngine(engine, read)
