"""Guards, how they go onto a rulebook, and the refusal when none can exist."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cmr_verify.errors import NoRepairError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.printing import format_literal
from cmr_verify.rulebook.model import ClassSet, Rule, Rulebook, Task
from cmr_verify.rulebook.names import format_name

VETO, MUST, LAST_RESORT = 0, 1, -1  # A guard's priority. A last resort behind a default has -2.


class UnmeetableError(NoRepairError):
    """A specification that no model can meet.

    `statements` are the fewest that clash on the input whose true concepts are `concepts`. Where a
    cover is among them they clash on every input, and `concepts` is None.
    """

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        statements: Sequence[str] = (),
        concepts: Sequence[str] | None = None,
    ) -> None:
        super().__init__(message, hint)
        self.statements = tuple(statements)
        self.concepts = None if concepts is None else tuple(concepts)


@dataclass(frozen=True)
class Guard:
    """A veto (priority 0), a rule that must be taken (above), or a last resort (below).

    The metadata names its statement under "property", and any others that it needs under "with".
    """

    task: str
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    metadata: Mapping[str, Any] = field(hash=False)
    priority: int

    @property
    def kind(self) -> str:
        return "must" if self.priority > 0 else "last resort" if self.priority else "veto"

    def __str__(self) -> str:
        sides = ((self.positive, True), (self.negative, False))
        body = " & ".join(format_literal(name, value) for side, value in sides for name in side)
        return f"{self.kind} {format_name(self.task)} <- {body or 'true'}"


@dataclass(frozen=True)
class Guards:
    """What a specification adds to a model. The statements in `left` are still to be checked."""

    all: tuple[Guard, ...] = ()
    classes: tuple[ClassSet, ...] = ()
    left: tuple[Statement, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def vetoes(self) -> tuple[Guard, ...]:
        return tuple(guard for guard in self.all if guard.priority == 0)

    @property
    def musts(self) -> tuple[Guard, ...]:
        return tuple(guard for guard in self.all if guard.priority > 0)

    def added_to(self, rulebook: Rulebook) -> Rulebook:
        """The rulebook with the musts above all its rules, and the last resorts below them."""
        classes = tuple(dict.fromkeys((*rulebook.classes, *self.classes)))
        rivals = {name: each.tasks for each in classes for name in each.tasks}
        own = defaultdict(list)
        for guard in self.all:
            own[guard.task].append(guard)

        def guarded(task: Task) -> Task:
            unit = map(rulebook.task, rivals.get(task.name, [task.name]) if own[task.name] else ())
            taken = [0, *(rule.priority for each in unit for rule in each.rules if not rule.never)]
            vetoes = (
                *task.vetoes,
                *_written([g for g in own[task.name] if not g.priority], task.vetoes),
            )
            added = [
                replace(rule, priority=rule.priority + (max if rule.priority > 0 else min)(taken))
                for rule in _written([g for g in own[task.name] if g.priority], task.rules)
            ]
            rules = [*task.rules, *added]
            if (vetoes or task.name in rivals) and not any(rule.never for rule in rules):
                rules.append(Rule(max(rule.id for rule in rules) + 1, never=True, priority=-1))
            return Task(task.name, tuple(rules), vetoes)

        return replace(rulebook, tasks=tuple(map(guarded, rulebook.tasks)), classes=classes)


def _written(guards: Sequence[Guard], after: Sequence[Rule]) -> Iterator[Rule]:
    for number, guard in enumerate(guards, 1 + max((rule.id for rule in after), default=0)):
        yield Rule(number, guard.positive, guard.negative, False, guard.metadata, guard.priority)
