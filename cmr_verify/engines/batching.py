"""Many instances in one question.

Where a hole stands under no `^` or `<->`, the template is monotone in it. Members that differ in
that hole alone then have a model among them exactly when the template has one with the disjunction
of their fillings in the hole (the conjunction, under an odd number of negations). A batch without
a model is done in one call; one with a model is searched from its front for the first such member.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Found, Search, Unknown, Unsat
from cmr_verify.logic.cnf import conjuncts
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula, conjunction, disjunction, substitute

LARGEST_BATCH = 256

_Join = Callable[[Iterable[Formula]], Formula]


class _Batches:
    """A family's members in batches, in the order of each batch's first member."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._parts = conjuncts(family.template)
        self._joins = _monotone_holes(family.template) if len(family) > 1 else {}
        self.members: Iterable[Sequence[int]] = ([member] for member in range(len(family)))
        if self._joins:
            columns = family.columns
            self._varying = max(self._joins, key=lambda hole: (len(set(columns[hole])), hole))
            fixed = [column for hole, column in enumerate(columns) if hole != self._varying]
            self.members = _alike(fixed, len(family))

    def goal(self, members: Sequence[int]) -> Formula:
        """The disjunction of some members of one batch."""
        return self._family.fill(self._row(members))

    def goals(self, members: Sequence[int]) -> list[Formula]:
        """The same in parts that must all be true. Most are bare fillings, and cost no building."""
        filled = dict(zip(self._family.holes, self._row(members), strict=True))
        goals = []
        for part, value in self._parts:
            goal = filled[part] if part in filled else substitute(part, filled)
            goals.append(goal if value else ~goal)
        return goals

    def _row(self, members: Sequence[int]) -> list[Formula]:
        columns = self._family.columns
        row = [column[members[0]] for column in columns]
        if len(members) > 1:
            fillings = map(columns[self._varying].__getitem__, members)
            row[self._varying] = self._joins[self._varying](fillings)
        return row


def batched_goals(family: Family) -> list[Formula]:
    """Few formulas whose disjunction is that of the family."""
    batches = _Batches(family)
    return list(dict.fromkeys(map(batches.goal, batches.members)))


def first_in_batches(engine: Engine, family: Family, deadline: Deadline) -> Search:
    """The same answer as `Engine.first`, in fewer calls."""
    batches = _Batches(family)

    def search(members: Sequence[int]) -> Search:
        answer = engine.solve(batches.goals(members), deadline)
        if isinstance(answer, Unsat | Unknown):
            return answer
        return Found(members[0], answer) if len(members) == 1 else narrow(members)

    def narrow(members: Sequence[int]) -> Search:
        front = 1  # Where one member fails, an early one often does.
        while len(members) > 1:
            cut = min(front, len(members) // 2)
            if not isinstance(answer := search(members[:cut]), Unsat):
                return answer
            members, front = members[cut:], 4 * front
        return search(members)

    best = None
    for batch in batches.members:
        if best and batch[0] > best.member:
            break
        answer = search([m for m in batch if m < best.member] if best else batch)
        if isinstance(answer, Unknown):
            return best._replace(earliest=False) if best else answer
        if isinstance(answer, Found):
            best = answer
    return best or Unsat()


def _monotone_holes(template: Formula) -> dict[int, _Join]:
    """How to join fillings, for each hole in which the template is monotone."""
    joins: dict[int, _Join] = {}
    stack = [(template, True)]
    while stack:
        part, positive = stack.pop()
        if part.op == "hole":
            joins[part.label] = disjunction if positive else conjunction
        elif part.op in ("and", "or"):
            stack += [(arg, positive) for arg in part.args]
        elif part.op in ("not", "implies"):
            stack += [(part.args[0], not positive), *((arg, positive) for arg in part.args[1:])]
    return joins


def _alike(fixed: list[Sequence[Formula]], count: int) -> list[list[int]]:
    """Members that agree in the fixed columns."""
    varying = [column for column in fixed if column.count(column[0]) < count]
    alike = defaultdict(list, {} if varying else {(): list(range(count))})
    for member, row in enumerate(zip(*varying, strict=True)):
        alike[row].append(member)
    cut = (
        m[i : i + LARGEST_BATCH] for m in alike.values() for i in range(0, len(m), LARGEST_BATCH)
    )
    return sorted(cut)
