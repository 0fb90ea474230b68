"""What a requirement asks of one row's decisions, once the row's labels are put into it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_verify.deadline import Deadline
from cmr_verify.engines import make_engine
from cmr_verify.errors import UnknownError
from cmr_verify.logic.formula import FALSE, TRUE, Formula, conjunction, fold, literal, node
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.selecting import Mask
from cmr_verify.perception.copies import Perception
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.specifying.requirements import Requirement


class Claim(NamedTuple):
    """`formula` is about decisions, and the true concepts whose labels are missing.

    `given` is what the other labels say of those. Unless it is `whole`, it can only be broken.
    """

    formula: Formula
    given: Formula = TRUE
    whole: bool = True

    @property
    def is_idle(self) -> bool:
        """Whether the labels leave it nothing to ask."""
        return self.formula is TRUE and self.whole


class Claims:
    """Makes the claims of some requirements, and answers questions about them.

    Args:
        rulebook: The model's.
        required: The requirements that will be asked about.
        outcomes: Each value that a free concept or a group may be perceived to have.
        timeout: Seconds for each question to the solver.
    """

    def __init__(
        self,
        rulebook: Rulebook,
        required: Iterable[Requirement],
        outcomes: Sequence[Mapping[str, bool]],
        timeout: float | None,
    ) -> None:
        self._own, self._outcomes, self._timeout = rulebook, outcomes, timeout
        self._theory = rulebook.with_thresholds(n for each in required for n in each.theory.added)
        self._perception = Perception(self._theory)
        self._engine = make_engine("sat", self._perception.rulebook)
        self._is = [_all(dict(each.items())) for each in outcomes]

    def of_requirement(self, requirement: Requirement, labels: NDArray[np.float32]) -> list[Claim]:
        """A claim for each row of concept labels."""
        formula, groups, concepts = ~requirement.fails, self._theory.group_of, self._own.concepts
        read = Scope([formula], self._theory).direct
        (true,) = self._perception.on_truth([formula], read)
        read = read.union(*(groups[name].members for name in read if name in groups))
        columns = [at for at, name in enumerate(concepts) if name in read]
        names = [self._perception.true_name[concepts[at]] for at in columns]
        kinds, kind_of = _distinct(labels[:, columns])
        claims = []
        for known in (_known(names, kind) for kind in kinds):
            given = TRUE if len(known) == len(read) else _all(known)
            claims.append(Claim(settled(true, known), given))
        return [claims[kind] for kind in kind_of]

    def of_the_right_decision(self, labels: NDArray[np.float32]) -> list[Claim]:
        """For each row of task labels, that every task has the value of its label."""
        (kinds, kind_of), tasks = _distinct(labels), self._own.task_by_name
        known = (_known(tasks, kind) for kind in kinds)
        claims = [Claim(_all(each), whole=len(each) == len(tasks)) for each in known]
        return [claims[kind] for kind in kind_of]

    def failures(self, claim: Claim, possible: Mask) -> Iterator[tuple[int, ...]]:
        """Each way for a free selector to fail, by those `possible` outcomes that can matter."""
        matter = Scope([claim.formula], self._perception.rulebook).concepts
        goals = [claim.given, ~claim.formula, *(~self._is[at] for at in np.flatnonzero(~possible))]
        outcomes = [at for at, values in enumerate(self._outcomes) if not matter.isdisjoint(values)]
        # So that a model gives a value to each concept of those parts.
        goals += [self._is[at] | ~self._is[at] for at in outcomes]
        while found := self._model(goals):
            picks = tuple(
                at
                for at in outcomes
                if all((name in found.concepts) == v for name, v in self._outcomes[at].items())
            )
            yield picks
            goals.append(~conjunction(self._is[at] for at in picks))

    def may_be(self, claim: Claim, value: bool, tasks: Sequence[bool], ids: Sequence[int]) -> bool:
        """Whether some values of the missing labels give the claim this `value` of a decision.

        The decision has a value, and the id of a rule, for each task. Out of time, it may be.
        """
        values: dict[object, bool] = dict(zip(self._own.task_by_name, tasks, strict=True))
        for task, chosen in zip(self._own.tasks, ids, strict=True):
            values.update(((task.name, rule.id), rule.id == chosen) for rule in task.rules)
        left = settled(claim.formula if value else ~claim.formula, values)
        if left is TRUE or left is FALSE:
            return left is TRUE
        try:
            return self._model([claim.given, left]) is not None
        except UnknownError:
            return True

    def _model(self, goals: list[Formula]) -> Decision | None:
        return self._engine.model(goals, Deadline(self._timeout))


def settled(formula: Formula, values: Mapping[object, bool]) -> Formula:
    """With these values for names and for selections, by their labels, and constants folded."""

    def visit(part: Formula, args: list[Formula]) -> Formula:
        if not args:
            return (TRUE if values[part.label] else FALSE) if part.label in values else part
        true, open_ = args.count(TRUE), tuple(a for a in args if a is not TRUE and a is not FALSE)
        match part.op:
            case "not":
                return _negated(args[0])
            case "and":
                return FALSE if FALSE in args else conjunction(open_)
            case "or":
                return TRUE if true else node("or", open_) if open_ else FALSE
            case "implies":
                return visit(node("or"), [_negated(args[0]), args[1]])
            case "xor" | "iff":
                odd = node("xor", open_) if len(open_) > 1 else open_[0] if open_ else FALSE
                return _negated(odd) if (true + (part.op == "iff")) % 2 else odd
        bound = part.label - true
        least = 0 if part.op == "at_most" else max(bound, 0)
        most = len(open_) if part.op == "at_least" else min(bound, len(open_))
        if least > most:
            return FALSE
        return TRUE if (least, most) == (0, len(open_)) else node(part.op, open_, bound)

    return fold(formula, visit)


def _negated(formula: Formula) -> Formula:
    return FALSE if formula is TRUE else TRUE if formula is FALSE else ~formula


def _distinct(labels: NDArray[np.float32]) -> tuple[list[list[int]], list[int]]:
    """The distinct rows, with -1 for a missing label, and which of them each row is."""
    coded = np.nan_to_num(labels, nan=-1).astype(np.int8)
    kinds, kind_of = np.unique(coded, axis=0, return_inverse=True)
    return kinds.tolist(), kind_of.ravel().tolist()


def _known(names: Iterable[str], values: Iterable[int]) -> dict[object, bool]:
    return {name: value == 1 for name, value in zip(names, values, strict=True) if value >= 0}


def _all(known: Mapping[object, bool]) -> Formula:
    return conjunction(literal(str(name), value) for name, value in known.items())
