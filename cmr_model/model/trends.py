"""Guards that keep to `increasing` and `decreasing`.

A trend parts the outcomes of a unit into two sides: the one that a greater number favours, and the
rest. Where guards force a side, they must go on forcing it as the number moves in its favour.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cmr_model.core.errors import RequirementError
from cmr_model.model.rulebooks import Monotone, can_fire, ranking, with_must, with_veto
from cmr_verify import Rule, Rulebook

_MOST_ROUNDS = 4
_MOST_CASES = 1000  # Beyond this, guards are left as they are, and the check has the last word.


class _Side(NamedTuple):
    """Some classes, against the `others`. The no of a lone task is a side with no class."""

    tasks: Sequence[str]
    others: Sequence[str]
    is_favoured: bool  # by a greater number


def with_monotone_guards(rulebook: Rulebook, demands: Sequence[Monotone]) -> Rulebook:
    """Widen each guard that a monotone number would otherwise cross.

    If a rising task is vetoed for some incomes, it has to be false for all lower ones too.
    """
    for _ in range(_MOST_ROUNDS):
        before = rulebook
        for demand in demands:
            narrow, rulebook = rulebook, _keeping(rulebook, demand)
            _require_classes_left(narrow, rulebook, demand)
        if rulebook is before:
            break
    return rulebook


def _require_classes_left(before: Rulebook, after: Rulebook, demand: Monotone) -> None:
    """A trend is not to be met by giving no class at all, where the model would have given one."""
    unit = before.unit_of[demand.task]
    if after is before or not unit[1:] or not ranking(unit).resorts:
        return
    no_class = _Side((), [task.name for task in unit], False)
    earlier = _forcing(before, no_class)
    for case in _forcing(after, no_class):
        for piece in _outside(case, earlier, after):
            facts = [*piece.positive, *(f"not {name}" for name in piece.negative)]
            raise RequirementError(
                f"{demand.statement} cannot be met together with the other statements",
                f"they leave no class where {' and '.join(dict.fromkeys(facts))}",
            )


def _keeping(rulebook: Rulebook, demand: Monotone) -> Rulebook:
    rivals = [task.name for task in rulebook.unit_of[demand.task] if task.name not in demand.tasks]
    sides = _Side(rivals, demand.tasks, not demand.rises), _Side(demand.tasks, rivals, demand.rises)
    for side in sides:
        for case in _forcing(rulebook, side):
            if wider := _widened(case, demand, rulebook, side):
                rulebook = _forced(rulebook, side, wider, demand)
    for side, opposite in (sides, sides[::-1]):
        for case in list(_weakening(rulebook, demand, side, opposite)):
            wider = _widened(case, demand, rulebook, side)
            rulebook = _forced(rulebook, side, wider or case, demand)
    return rulebook


def _forcing(rulebook: Rulebook, side: _Side) -> list[Rule]:
    """Where a side is certain: it has a must, or all the other classes are vetoed."""
    cases = [Rule(1)] if side.others else []
    for name in side.others:
        both = (_joined(case, veto) for case in cases for veto in rulebook.task(name).vetoes)
        cases = [case for case in both if can_fire(case, rulebook)][:_MOST_CASES]
    musts = ranking(rulebook.unit_of[[*side.tasks, *side.others][0]]).musts
    return cases + [rule for name, rule in musts if name in side.tasks]


def _weakening(
    rulebook: Rulebook, demand: Monotone, side: _Side, opposite: _Side
) -> Iterator[Rule]:
    """Where a side loses one of its classes as the number moves in its favour.

    The opposite side could then take over, so this one has to be forced, unless that one is.
    """
    for name in side.tasks if side.tasks[1:] else ():
        for veto in rulebook.task(name).vetoes:
            if set(demand.concepts).intersection(
                veto.positive if side.is_favoured else veto.negative
            ):
                yield from _outside(veto, _forcing(rulebook, opposite), rulebook)


def _outside(case: Rule, others: Iterable[Rule], rulebook: Rulebook) -> list[Rule]:
    """The parts of a case in which none of the others is true."""
    pieces = [case]
    for other in others:
        left = []
        for piece in pieces:
            if can_fire(_joined(piece, other), rulebook):
                left += [_joined(piece, negation) for negation in _negations(other)]
            else:
                left.append(piece)
        pieces = [piece for piece in dict.fromkeys(left) if can_fire(piece, rulebook)][:_MOST_CASES]
    return pieces


def _widened(case: Rule, demand: Monotone, rulebook: Rulebook, side: _Side) -> Rule | None:
    """Without the bounds that end it as the number moves in the side's favour, if it has any."""
    ending = case.negative if side.is_favoured else case.positive
    bounds = set(demand.concepts).intersection(ending)
    groups = [rulebook.group_of[name] for name in sorted(bounds) if name in rulebook.group_of]
    absent = tuple(group.missing for group in groups if group.missing)
    if not bounds or not set(absent).isdisjoint(case.positive):
        return None
    positive = tuple(name for name in case.positive if name not in bounds)
    negative = tuple(name for name in case.negative if name not in bounds)
    return Rule(1, positive, negative if side.is_favoured else negative + absent)


def _forced(rulebook: Rulebook, side: _Side, case: Rule, demand: Monotone) -> Rulebook:
    """With guards that force the side in this case, unless it has them."""
    guard = replace(case, priority=0, metadata={"property": demand.statement})
    if side.tasks == demand.tasks and not demand.peers:
        musts = ranking(rulebook.unit_of[demand.task]).musts
        own = (rule for name, rule in musts if name == demand.task)
        is_there = _is_covered(case, own, rulebook)
        return rulebook if is_there else with_must(rulebook, demand.task, guard)
    for name in side.others:
        if not _is_covered(case, rulebook.task(name).vetoes, rulebook):
            rulebook = with_veto(rulebook, name, guard)
    return rulebook


def _is_covered(case: Rule, guards: Iterable[Rule], rulebook: Rulebook) -> bool:
    """Whether one of the guards is true wherever the case is."""
    return any(
        not any(can_fire(_joined(case, negation), rulebook) for negation in _negations(guard))
        for guard in guards
    )


def _joined(one: Rule, other: Rule) -> Rule:
    return Rule(1, one.positive + other.positive, one.negative + other.negative)


def _negations(rule: Rule) -> list[Rule]:
    """One for each of its literals."""
    return [Rule(1, (), (n,)) for n in rule.positive] + [Rule(1, (n,)) for n in rule.negative]
