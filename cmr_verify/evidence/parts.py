"""How the instances of a large statement are shared out among small proofs.

Checking a step of a proof costs more the more of the theory its clauses hold. So instances about
the same tasks go together, and a part ends wherever little would have to be encoded again. Any
split is sound: the validator only requires that no instance is left out.
"""

from functools import cache

from cmr_verify.checking.questions import Question
from cmr_verify.logic.examples import tasks_in
from cmr_verify.logic.formula import Formula, atom
from cmr_verify.logic.scope import Scope

SMALLEST_PART = 256
_REPEATED_TERMS = 16  # For each instance of a part, what a later part may have to repeat.
_TERMS_OF_A_MEMBER = 12  # What a concept costs in its group's constraint.


def split(question: Question) -> list[list[int]]:
    """The instances of each part."""
    rulebook, count = question.rulebook, len(question.claims)
    if count < 2 * SMALLEST_PART:
        return [list(range(count))]

    @cache
    def named(formula: Formula) -> frozenset[str]:
        return frozenset(tasks_in(rulebook, formula))

    @cache
    def needed(tasks: frozenset[str]) -> list[str]:
        return rulebook.in_order(Scope(map(atom, tasks), rulebook).tasks)

    @cache
    def size(task: str) -> int:
        rules = rulebook.task(task).rules + rulebook.task(task).vetoes
        return sum(4 + len(rule.positive + rule.negative) for rule in rules)

    always = frozenset().union(*map(named, (question.claims.template, *question.assumptions)))
    rows = zip(*question.claims.columns, strict=True)
    alike: dict[frozenset[str], list[int]] = {}
    for member, row in enumerate(rows):
        alike.setdefault(always.union(*map(named, row)), []).append(member)
    order = sorted(alike, key=needed)
    last = {task: tasks for tasks in order for task in needed(tasks)}
    fixed = sum(each.size for each in question.assumptions)
    # Of an ordered group, a part's excerpt has only the thresholds that it reads.
    members = sum(len(group.concepts) for group in rulebook.groups if group.kind != "ordered")
    fixed += _TERMS_OF_A_MEMBER * members

    found: list[list[int]] = [[]]
    shared: dict[str, int] = {}  # The part's tasks that later instances need too.
    for tasks in order:
        shared |= {task: size(task) for task in needed(tasks)}
        repeated = fixed + sum(shared.values())
        for member in alike[tasks]:
            found[-1].append(member)
            if member == alike[tasks][-1]:
                shared = {task: n for task, n in shared.items() if last[task] is not tasks}
                repeated = fixed + sum(shared.values())
            if len(found[-1]) >= max(SMALLEST_PART, repeated / _REPEATED_TERMS):
                found.append([])
                shared = {task: n for task, n in shared.items() if task in needed(tasks)}
    return [sorted(part) for part in found if part]
