"""The engines: a question and a deadline in; a model, unsat or unknown out."""

from collections.abc import Sequence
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
    if name == "all":
        return Agreement({each: make_engine(each, rulebook, assumptions) for each in _CLASSES})
    kind: type[Engine] = getattr(import_module(f"{__name__}.{name}"), _CLASSES[name])
    return kind(rulebook, assumptions)
