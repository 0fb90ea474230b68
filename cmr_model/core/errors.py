"""The errors and the warning that are particular to models, and the refusal of a missing extra."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Self

from cmr_verify import CmrError, InputError, Report, Result
from cmr_verify.toolkit import DENOMINATOR, some_of

_MOST_REFUSALS = 50


class RequirementError(CmrError):
    """A model is not proved to meet what is required of it, or cannot be trained to.

    `report` is the check that failed, where one did.
    """

    def __init__(self, message: str, hint: str | None = None, report: Report | None = None) -> None:
        super().__init__(message, hint)
        self.report = report

    @classmethod
    def unproved(cls, report: Report, advice: str | None = None) -> Self:
        """Name the statements that a check does not accept, with any `advice` in the hint."""
        failures = [
            f"{result.name} is {'vacuous' if result.vacuous else result.verdict}"
            for result in report.results
            if (result.vacuous and report.strict) or result.verdict != "holds"
        ]
        hints = [*map(_hint, report.results), advice]
        hint = "; ".join(dict.fromkeys(filter(None, hints))) or None
        return cls(f"the model is not proved: {some_of(failures)}", hint, report)


class NoDecisionError(InputError):
    """Some rows cannot be read, or lie outside a model's proof.

    The message is about the first. `causes` has the reason for each, by the row's number.
    """

    def __init__(self, message: str, hint: str | None, causes: dict[int, str]) -> None:
        super().__init__(message, hint)
        self.causes = causes


def together(refusals: Sequence[InputError]) -> InputError:
    """One error that names all of these, which are about different columns."""
    if len(refusals) == 1:
        return refusals[0]
    shown = refusals[:_MOST_REFUSALS]
    lines = [f"{len(refusals)} columns are refused:", *(f"  {each.message}" for each in shown)]
    lines += [f"  and {len(refusals) - len(shown)} more"] * (len(shown) < len(refusals))
    message = "\n".join(lines)
    hint = "\n      ".join(dict.fromkeys(each.hint for each in shown if each.hint)) or None
    of_rows = [each for each in refusals if isinstance(each, NoDecisionError)]
    if len(of_rows) < len(refusals):
        return InputError(message, hint)
    causes = {row: cause for each in reversed(of_rows) for row, cause in each.causes.items()}
    return NoDecisionError(message, hint, dict(sorted(causes.items())))


def _hint(result: Result) -> str | None:
    if result.vacuous:
        return "if a premise is meant to be impossible, write a -> b as !a | b"
    if settling := next((each for each in result.warnings if each.startswith(DENOMINATOR)), None):
        return settling
    if result.cause == "rules" and getattr(result.instance, "op", None) == "independent":
        return "a rule or a guard reads those concepts: no other requirement may name them"
    return None


class Note(UserWarning):
    """Something that the user should know, and that stops nothing. The commands print it."""


def note(*texts: str) -> None:
    """Warn of each."""
    for text in texts:
        warnings.warn(text, Note, stacklevel=3)


_TABLES = ("sklearn", "pandas", "clevercsv", "filelock", "narwhals", "pyarrow", "openpyxl")
_NEEDED = ("torch", "torchvision", *_TABLES)


def require_tables_extra() -> None:
    """Refuse to go on without the packages that every kind of model needs."""
    try:
        _require("models need the tables or the train extra", "tables", _TABLES)
    except InputError as error:
        hint = f'{error.hint}, or for networks too: pip install ".[train]"'
        raise InputError(error.message, hint) from None


def require_train_extra() -> None:
    """Refuse to go on without the packages of the `train` extra."""
    _require("networks need the train extra", "train", _NEEDED)


def require_onnx_extra() -> None:
    """Refuse to go on without the packages that write and run ONNX."""
    _require("ONNX needs the tables or the train extra", "tables", ("onnx", "onnxruntime"))


def require_sql_extra() -> None:
    """Refuse to go on without the packages that write and run SQL."""
    _require("SQL needs the sql extra", "sql", ("duckdb", "onnx", "onnxruntime", "sqlglot"))


def require_audit_extra(user: str, *packages: str) -> None:
    """Refuse to go on without those packages of the `audit` extra that `user` needs."""
    _require(f"{user} needs the audit extra", "audit", packages)


def _require(fact: str, extra: str, packages: tuple[str, ...]) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise InputError(
            f"{fact}, and {', '.join(missing)} cannot be found",
            f'install it from a clone of the project: pip install ".[{extra}]"',
        )
