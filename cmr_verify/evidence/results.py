"""What certify, validate and conform give back. Each is true only if it is `ok`."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cmr_verify.checking.results import Assumption, Report, Result
from cmr_verify.files import Origin


@dataclass(frozen=True)
class Certificate:
    """A check, and the folder with its proofs."""

    folder: Path
    report: Report
    uncertified: tuple[str, ...]  # The statements that have no proof there.

    @property
    def results(self) -> tuple[Result, ...]:
        return self.report.results

    @property
    def ok(self) -> bool:
        return self.report.ok and not self.uncertified

    def __bool__(self) -> bool:
        return self.ok


class Place(NamedTuple):
    """A statement's name, and where it stands."""

    name: str
    file: str
    line: int


class Validated(NamedTuple):
    statement: Place
    fault: str | None  # Why it is not certified.


@dataclass(frozen=True)
class Validation:
    """How the inputs differ from those certified, and otherwise how each statement fared."""

    changes: tuple[str, ...]
    statements: tuple[Validated, ...] = ()
    vacuous: tuple[Place, ...] = ()  # Certified, but with no witness of a premise.
    assumptions: tuple[Assumption, ...] = ()
    behavioural: tuple[Assumption, ...] = ()  # Those that are about what the model does.

    @property
    def ok(self) -> bool:
        return not self.changes and all(each.fault is None for each in self.statements)

    def __bool__(self) -> bool:
        return self.ok


class Deviation(NamedTuple):
    """Something that is wrong with some rows, and their lines in the file."""

    problem: str
    lines: list[int]


@dataclass(frozen=True, kw_only=True)
class Conformance:
    """What is wrong with recorded decisions, what they were tested against, and what not."""

    rulebook: Origin
    trace: Origin
    rows: int
    deviations: tuple[Deviation, ...]
    assumptions: tuple[str, ...]
    properties: tuple[str, ...]
    not_compared: tuple[str, ...]
    unrecorded: tuple[str, ...]  # The tasks without a column for their selected rule.

    @property
    def failing(self) -> int:
        """The number of rows with something wrong."""
        return len({line for each in self.deviations for line in each.lines})

    @property
    def ok(self) -> bool:
        return not self.deviations

    def __bool__(self) -> bool:
        return self.ok
