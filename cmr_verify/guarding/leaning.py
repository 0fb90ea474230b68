"""Guards that lean on assumptions only where they must.

Nothing makes an input meet an assumption, so the guards are built for the statements as they are
written, on every input. That fails where statements clash. One of those then gives way, but only
where they clash and its assumptions are false, and the guards are built again.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count

from cmr_verify.deadline import Deadline
from cmr_verify.errors import some_of
from cmr_verify.guarding.arranging import Part
from cmr_verify.guarding.building import Built, DeadEnd, StuckError
from cmr_verify.guarding.judging import Judge
from cmr_verify.guarding.limits import TooLargeError
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.logic.formula import conjunction, literal, names_in
from cmr_verify.rulebook.model import Rulebook

MOST_ROUNDS = 8  # After so many, the statements that are in the way lean wherever they may.


def leaning_least(
    rulebook: Rulebook, part: Part, build: Callable[[Part, bool], Built], deadline: Deadline
) -> Built:
    """The guards of a part. `build` is told whether to go on past an input with no right decision.

    Raises `StuckError` or `TooLargeError` where there are none even under the assumptions.
    """
    stated = part.requirements
    if all(each.formula is each.bare for each in stated):
        return build(part, False)
    current = [replace(each, formula=each.bare) for each in stated]
    for rounds in count():
        try:
            built = build(Part(part.units, current), True)
        except TooLargeError as error:
            weaker = stated
            if error.culprit is not None and rounds < MOST_ROUNDS:
                weaker = _assuming(stated, current, [error.culprit])
        else:
            if not built.dead_ends:
                break
            if rounds < MOST_ROUNDS:
                current = _giving_way(rulebook, stated, current, built.dead_ends, deadline)
                continue
            clashing = {name for end in built.dead_ends for name in end.statements}
            weaker = _assuming(stated, current, clashing)
        if weaker is stated or all(
            new.formula is old.formula for new, old in zip(weaker, current, strict=True)
        ):
            current, built = stated, build(part, False)
            break
        current = weaker
    weakened = (each for each in current if each.formula is not each.bare and each.is_assuming)
    if leaning := dict.fromkeys(each.name for each in weakened):
        built.warnings.append(
            f"the guards for {some_of(leaning)} rely on the assumptions: on some inputs that break "
            "those, the statements clash or would take too many guards"
        )
    return built


def _assuming(
    stated: Sequence[Requirement], current: Sequence[Requirement], names: Collection[str]
) -> list[Requirement]:
    """With these statements required only where their assumptions are true."""
    return [old if old.name in names else new for old, new in zip(stated, current, strict=True)]


def _giving_way(
    rulebook: Rulebook,
    stated: Sequence[Requirement],
    current: Sequence[Requirement],
    dead_ends: Iterable[DeadEnd],
    deadline: Deadline,
) -> list[Requirement]:
    """With one of the requirements that clash in each dead end made weaker there.

    The one to give way is, by preference, one that is assumed away in all of the dead end; then
    one that asks for a task to be true, so that a refusal stands; then the last.
    """
    numbered = [replace(each, name=str(i)) for i, each in enumerate(current)]
    judge = Judge(rulebook, numbered, names_in(*(each.formula for each in stated)), deadline)
    number = {switch: int(name) for switch, name in judge.statement.items()}
    all_false = judge.of((name, False) for name in judge.variable if name in rulebook.task_by_name)
    weaker = list(current)
    for end in dead_ends:
        there, ranked = judge.of(end.facts), []
        for i in map(number.__getitem__, judge.needed(there, list(number)) or ()):
            now, at_least = judge.literal(current[i].formula), judge.literal(stated[i].formula)
            if judge.allows([*there, -now, at_least]):
                is_assumed_away = not judge.allows([*there, -at_least])
                ranked.append((is_assumed_away, judge.allows([*there, -now, *all_false]), i))
        if not ranked:
            raise StuckError(end.facts)
        *_, i = max(ranked)
        excused = conjunction([*(literal(*fact) for fact in end.facts), stated[i].formula])
        weaker[i] = replace(weaker[i], formula=weaker[i].formula | excused)
    return weaker
