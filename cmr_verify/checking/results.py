"""What a check gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Decision, Rulebook

Verdict = Literal["holds", "violated", "unknown"]


@dataclass(frozen=True)
class Witness:
    """An input, with the selected rule and the output of each task that matters.

    `essential` is a part of the input that, with those rules selected, forces the violation.
    """

    concepts: tuple[str, ...]
    selected: Mapping[str, int]
    tasks: Mapping[str, bool]
    essential: Mapping[str, bool] | None = None

    @property
    def decision(self) -> Decision:
        return Decision(frozenset(self.concepts), self.selected, self.tasks)


@dataclass(frozen=True, kw_only=True)
class Result:
    """The verdict on one property or cover."""

    name: str
    kind: str
    file: str
    line: int
    text: str
    description: str
    instances: int
    verdict: Verdict
    vacuous: bool = False
    bindings: Mapping[str, int | str] = field(default_factory=dict)
    instance: Formula | None = None  # The one that fails.
    witness: Witness | None = None
    cause: Literal["selector", "rules"] | None = None
    reason: str | None = None  # Why the verdict is unknown.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Assumption:
    """An assumption as it was written."""

    name: str
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class CheckedFile:
    """A property file that was read, and the assumptions that it states or includes."""

    path: str
    sha256: str
    assumptions: tuple[Assumption, ...]


@dataclass(frozen=True, kw_only=True)
class Report:
    """The results of a check, and what they are about."""

    rulebook: Rulebook = field(repr=False)
    engine: str
    groups: bool
    strict: bool
    files: tuple[CheckedFile, ...]
    results: tuple[Result, ...]

    @property
    def ok(self) -> bool:
        """Whether everything holds and, in a strict check, nothing is vacuous."""
        return self.exit_status == 0

    @property
    def exit_status(self) -> int:
        """The status with which `cmr-verify check` ends."""
        if any(r.verdict == "violated" or (r.vacuous and self.strict) for r in self.results):
            return 1
        return 0 if all(result.verdict == "holds" for result in self.results) else 3

    def __bool__(self) -> bool:
        return self.ok  # So that `assert check(...)` can fail.
