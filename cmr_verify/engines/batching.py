"""Many instances in one question.

Where a hole stands under no `^` or `<->`, the template is monotone in it. Members that differ in
that hole alone then have a model among them exactly when the template has one with the disjunction
of their fillings in the hole (the conjunction, under an odd number of negations). A batch without
a model is done in one call; one with a model is halved to find its first such member.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine, Found, Search, Unknown, Unsat
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula, conjunction, disjunction

LARGEST_BATCH = 256

_Join = Callable[[Iterable[Formula]], Formula]


def first_in_batches(engine: Engine, family: Family, deadline: Deadline) -> Search:
    """The same answer as `Engine.first`, in fewer calls."""
    joins = _monotone_holes(family.template) if len(family) > 1 else {}
    if not joins:
        return Engine.first(engine, family, deadline)
    columns = family.columns
    varying = max(joins, key=lambda hole: (len(set(columns[hole])), hole))

    def search(members: Sequence[int]) -> Search:
        row = [column[members[0]] for column in columns]
        if len(members) > 1:
            row[varying] = joins[varying](map(columns[varying].__getitem__, members))
        answer = engine.solve([family.fill(row)], deadline)
        if isinstance(answer, Unsat | Unknown):
            return answer
        return Found(members[0], answer) if len(members) == 1 else narrow(members)

    def narrow(members: Sequence[int]) -> Search:
        while len(members) > 1:
            half = len(members) // 2
            if not isinstance(answer := search(members[:half]), Unsat):
                return answer
            members = members[half:]
        return search(members)

    best = None
    for batch in _batches([c for hole, c in enumerate(columns) if hole != varying], len(family)):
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


def _batches(fixed: list[Sequence[Formula]], count: int) -> Iterator[list[int]]:
    """Members that agree in the fixed columns, in the order of each batch's first member."""
    alike = defaultdict(list)
    for member, row in enumerate(zip(*fixed, strict=True) if fixed else repeat((), count)):
        alike[row].append(member)
    cut = (
        m[i : i + LARGEST_BATCH] for m in alike.values() for i in range(0, len(m), LARGEST_BATCH)
    )
    return iter(sorted(cut))
