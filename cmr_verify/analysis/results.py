"""What lint, diff and simplify give back. Each is true only if it is `ok`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cmr_verify.logic.formula import Formula

CODES = (
    "never-fires", "duplicate", "subsumed", "overruled", "idle-veto",
    "constant", "selector-decides", "abstains", "overlap", "unused-concept",
)  # fmt: skip


class Finding(NamedTuple):
    """One odd thing. A gap or an overlap comes with inputs: the fields from `concepts` on."""

    code: str
    message: str
    task: str | None = None
    rules: tuple[int, ...] = ()
    concept: str | None = None
    vetoes: tuple[int, ...] = ()
    classes: str | None = None  # A class set.
    tasks: tuple[str, ...] = ()  # Of an overlap: the class of each of the `rules`.
    concepts: tuple[str, ...] | None = None  # The true concepts of one input that shows it.
    essential: Mapping[str, bool] | None = None  # Values that are enough for it.
    input: str | None = None  # The same, as ranges and values.
    more: bool = False  # Whether its class set has more of this kind than are listed.


@dataclass(frozen=True)
class Lint:
    """What is odd about a rulebook."""

    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok


class Difference(NamedTuple):
    """Something that only one of the rulebooks allows.

    With a task and a value it is that decision; with a task alone, the task; with neither, an
    input, which only one rulebook's groups admit. With a class set, it is that several of its
    classes are true, or (if the value is false) that none is.
    """

    possible: bool  # In the new rulebook, and so not in the old.
    task: str | None = None
    value: bool | None = None
    concepts: tuple[str, ...] | None = None  # The true concepts of an input that shows it.
    essential: Mapping[str, bool] | None = None  # What matters of it, and of named tasks.
    rule: int | None = None  # A rule that gives the decision where it is possible.
    reads: tuple[str, ...] = ()  # If any: concepts that only one of the selectors can read.
    classes: str | None = None


@dataclass(frozen=True)
class Diff:
    """How two rulebooks differ in what they allow, and what that leaves open."""

    differences: tuple[Difference, ...]
    not_compared: tuple[str, ...]
    weights_differ: bool  # Their metadata name different weights.

    @property
    def ok(self) -> bool:
        return not self.differences

    def __bool__(self) -> bool:
        return self.ok


class Simplified(NamedTuple):
    """Both formulas are proved equivalent to the rules and guards, wherever the groups are met."""

    task: str
    can_be_true: Formula
    must_be_true: Formula
    minimal: bool  # False if time ran out, and a formula is as the rules give it.


@dataclass(frozen=True)
class Simplification:
    """The formulas of each task. It is `ok` if all were minimised in time."""

    tasks: tuple[Simplified, ...]

    @property
    def ok(self) -> bool:
        return all(each.minimal for each in self.tasks)

    def __bool__(self) -> bool:
        return self.ok
