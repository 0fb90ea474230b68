"""The error and the warning that are particular to models."""

import warnings
from typing import Self

from cmr_verify import CmrError, Report, Result
from cmr_verify.toolkit import some_of


class RequirementError(CmrError):
    """A model is not proved to meet what is required of it, or cannot be trained to.

    `report` is the check that failed, where one did.
    """

    def __init__(self, message: str, hint: str | None = None, report: Report | None = None) -> None:
        super().__init__(message, hint)
        self.report = report

    @classmethod
    def unproved(cls, report: Report) -> Self:
        """Name the statements that a strict check does not accept."""
        failures = [
            f"{result.name} is {'vacuous' if result.vacuous else result.verdict}"
            for result in report.results
            if result.vacuous or result.verdict != "holds"
        ]
        hints = (_hint(result) for result in report.results)
        hint = "; ".join(dict.fromkeys(filter(None, hints))) or None
        return cls(f"the model is not proved: {some_of(failures)}", hint, report)


def _hint(result: Result) -> str | None:
    if result.vacuous:
        return "if a premise is meant to be impossible, write a -> b as !a | b"
    if result.cause == "rules" and getattr(result.instance, "op", None) == "independent":
        return "a rule or a guard reads those concepts: no other requirement may name them"
    return None


class Note(UserWarning):
    """Something that the user should know, and that stops nothing. The commands print it."""


def note(*texts: str) -> None:
    """Warn of each."""
    for text in texts:
        warnings.warn(text, Note, stacklevel=3)
