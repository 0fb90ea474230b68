"""What every engine does: find a model of the theory, the assumptions and some goals."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from cmr_verify.deadline import Deadline
from cmr_verify.errors import UnknownError
from cmr_verify.logic.arithmetic import Lemma
from cmr_verify.logic.examples import Examples
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.scope import Scope, completed
from cmr_verify.rulebook.model import Decision, Rulebook


class Unsat(NamedTuple):
    """There is no model, and the goals in `core` are enough for that."""

    core: Collection[object] = ()


class Unknown(NamedTuple):
    """No answer. It is never to be taken for either of the others."""

    reason: str
    hint: str | None = None


class Found(NamedTuple):
    """A member of a family with a model. Unless `earliest`, some before it went unanswered."""

    member: int
    decision: Decision
    earliest: bool = True


Answer = Decision | Unsat | Unknown
Search = Found | Unsat | Unknown


class Engine(ABC):
    """Answers questions about one rulebook under fixed assumptions. Not for use by two threads."""

    selector_is_real = False

    def __init__(self, rulebook: Rulebook, assumptions: Sequence[Formula] = ()) -> None:
        self.rulebook = rulebook
        self.assumptions = tuple(assumptions)
        self._assumed = Scope(assumptions, rulebook) if assumptions else None
        self.examples = Examples(rulebook)  # Models of the assumptions, to try before a search.

    @property
    def lemmas(self) -> Sequence[Lemma]:
        """What it has had to learn of the arithmetic so far."""
        return ()

    def solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        """A decision, over the tasks in scope, in which all goals are true."""
        try:
            deadline.check()
            return self._solve(goals, deadline)
        except UnknownError as error:
            return Unknown(error.message, error.hint)

    def model(self, goals: Sequence[Formula], deadline: Deadline) -> Decision | None:
        """As `solve`, but None where there is no model, and `UnknownError` for no answer."""
        answer = self.solve(goals, deadline)
        if isinstance(answer, Unknown):
            raise UnknownError(*answer)
        return None if isinstance(answer, Unsat) else answer

    def first(self, family: Family, deadline: Deadline) -> Search:
        """The first member of a family that has a model."""
        unanswered = None
        for member, goal in enumerate(family):
            answer = self.solve([goal], deadline)
            if isinstance(answer, Decision):
                return Found(member, answer, earliest=unanswered is None)
            if isinstance(answer, Unknown):
                unanswered = answer
                if deadline.passed:
                    break
        return Unsat() if unanswered is None else unanswered

    def scope(self, goals: Iterable[Formula]) -> Scope:
        """What the goals and the assumptions depend on."""
        return Scope(goals, self.rulebook, self._assumed)

    def choices(self, task: str, decision: Decision) -> Collection[int] | None:
        """The rules that the selector may pick on a decision's input. None where it is free."""
        return None

    @abstractmethod
    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        """As `solve`, but free to give up by raising `UnknownError`."""

    def _decision(self, scope: Scope, true: AbstractSet[object]) -> Decision:
        """A model, given by the labels of its true atoms, as a decision over the scope.

        The concepts out of scope are as false as the groups allow.
        """
        concepts = completed(scope.concepts.intersection(true), scope.concepts, self.rulebook)
        selected, tasks = {}, {}
        for name in self.rulebook.in_order(scope.tasks):
            rule = next(r for r in self.rulebook.task_by_name[name].rules if (name, r.id) in true)
            selected[name] = rule.id
            tasks[name] = name in true if name in scope.outputs else rule.fires(concepts)
        return Decision(concepts, selected, tasks)
