"""What a check gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from cmr_verify.files import Origin
from cmr_verify.language.shorthands import Shorthand
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.definitions import Values
from cmr_verify.rulebook.model import Decision, Rulebook

Verdict = Literal["holds", "violated", "unknown"]
Cause = Literal["selector", "rules"] | None


@dataclass(frozen=True)
class Witness:
    """An input, with the selected rule and the output of each task that matters.

    `essential` is a part of the input that, with those rules selected, forces the violation; where
    there are guards, it also keeps those rules allowed. `thresholds` places the input's numbers
    among the property's own constants, where those are no cuts of the rulebook.
    """

    concepts: tuple[str, ...]
    selected: Mapping[str, int]
    tasks: Mapping[str, bool]
    essential: Mapping[str, bool] | None = None
    other: Witness | None = None  # The second input, for a property of two.
    thresholds: Mapping[str, bool] = field(default_factory=dict)
    perceived: tuple[str, ...] | None = None  # For a hazard: the concepts that the model saw.
    row: Mapping[str, float | str | None] | None = None  # For imported trees: its features' values.
    values: Values = field(default_factory=dict)  # Of the columns that arithmetic reads, exactly.

    @staticmethod
    def of(
        decision: Decision,
        theory: Rulebook,
        essential: Mapping[str, bool] | None = None,
        perceived: frozenset[str] | None = None,
    ) -> Witness:
        """A decision in a theory that may have added thresholds."""
        concepts = tuple(theory.in_order(decision.concepts - theory.added))
        thresholds = {name: name in decision.concepts for name in theory.in_order(theory.added)}
        seen = None if perceived is None else tuple(theory.in_order(perceived - theory.added))
        decided = decision.selected, decision.tasks
        return Witness(concepts, *decided, essential, None, thresholds, seen, None, decision.values)

    @property
    def decision(self) -> Decision:
        """The same as a decision in `rulebook.with_thresholds(thresholds)`."""
        reached = (name for name, value in self.thresholds.items() if value)
        true = frozenset(self.concepts).union(reached)
        return Decision(true, self.selected, self.tasks, self.values)


@dataclass(frozen=True)
class Counterexample:
    """A failing instance. That of a cover has no witness."""

    bindings: Mapping[str, int | str]
    instance: Formula
    witness: Witness | None
    cause: Cause


class Misperception(NamedTuple):
    """A free concept or a group that is perceived wrongly, and which of its concepts are true."""

    name: str
    concepts: tuple[str, ...]
    true: tuple[str, ...]
    perceived: tuple[str, ...]


@dataclass(frozen=True)
class Hazard:
    """Errors that together can break an instance, while no part of them can break the property."""

    errors: tuple[Misperception, ...]
    bindings: Mapping[str, int | str]
    instance: Formula
    witness: Witness


@dataclass(frozen=True)
class NeededRule:
    """The literals of a rule that a proof rests on."""

    task: str
    id: int
    literals: Mapping[str, bool]


@dataclass(frozen=True)
class NeededGuard:
    """A veto that must act, or a rule that must be selected where it fires, for a proof."""

    task: str
    kind: Literal["veto", "rule"]
    id: int


@dataclass(frozen=True)
class Explanation:
    """A property would still hold with all other assumptions, groups, literals and guards gone."""

    assumptions: tuple[str, ...]
    groups: tuple[str, ...]
    rules: tuple[NeededRule, ...]
    guards: tuple[NeededGuard, ...] = ()


@dataclass(frozen=True)
class Row:
    """A row of a trace."""

    line: int
    concepts: tuple[str, ...]
    selected: Mapping[str, int]
    tasks: Mapping[str, bool]


@dataclass(frozen=True)
class Impact:
    """On how many rows a violation can occur, and on how many it did, if that was recorded."""

    rows: int
    possible: int
    actual: int | None
    example: Row | None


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
    cause: Cause = None
    reason: str | None = None  # Why the verdict is unknown.
    warnings: tuple[str, ...] = ()
    further: tuple[Counterexample, ...] = ()  # Each with another cause.
    explanation: Explanation | None = None
    impact: Impact | None = None
    hazards: tuple[Hazard, ...] = ()
    shorthands: tuple[Shorthand, ...] = field(default=(), repr=False)  # That its text uses.
    relation: Formula | None = field(default=None, repr=False)  # Of two inputs: its first instance.

    @property
    def counterexamples(self) -> tuple[Counterexample, ...]:
        """The first, and any further ones that were asked for."""
        if self.instance is None:
            return ()
        return Counterexample(self.bindings, self.instance, self.witness, self.cause), *self.further

    def warned(self, *warnings: str) -> Result:
        """The result with more warnings."""
        return replace(self, warnings=self.warnings + warnings) if warnings else self


@dataclass(frozen=True)
class Assumption:
    """An assumption as it was written."""

    name: str
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class CheckedFile:
    """A property file that was read, and the assumptions and names that it states or includes."""

    path: str
    sha256: str
    assumptions: tuple[Assumption, ...]
    shorthands: tuple[Shorthand, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Report:
    """The results of a check, and what they are about."""

    rulebook: Rulebook = field(repr=False)
    engine: str
    groups: bool
    strict: bool
    files: tuple[CheckedFile, ...]
    results: tuple[Result, ...]
    unneeded: tuple[Assumption, ...] = ()  # By any property that holds. Only when explaining.
    data: Origin | None = None
    network: Origin | None = None  # The selector's weights, if it was not free.
    errors: int | None = None  # For hazards: how many misperceptions were allowed at once,
    left_out: tuple[str, ...] = ()  # and the statements that have none to look for.

    @property
    def selector(self) -> str:
        """Which selector was assumed."""
        return "exact" if self.network else "free"

    @cached_property
    def theory(self) -> Rulebook:
        """The rulebook as it was checked: without its groups, if they were ignored."""
        return self.rulebook if self.groups else self.rulebook.without_groups()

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
