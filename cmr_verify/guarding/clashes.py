"""Why a specification cannot be met: the fewest statements that clash."""

from collections.abc import Sequence

from pysat.examples.hitman import Hitman

from cmr_verify.deadline import Deadline
from cmr_verify.engines.solver import Fact
from cmr_verify.errors import some_of
from cmr_verify.guarding.judging import Judge
from cmr_verify.guarding.requirements import Specification, built_in
from cmr_verify.guarding.results import UnmeetableError
from cmr_verify.logic.formula import names_in
from cmr_verify.logic.printing import format_literal
from cmr_verify.logic.scope import completed


def no_right_decision(
    specification: Specification, facts: Sequence[Fact], deadline: Deadline
) -> UnmeetableError:
    """The refusal for an input, given by the values that matter, on which all are wrong."""
    rulebook = specification.rulebook
    true = completed((name for name, value in facts if value), dict(facts).keys(), rulebook)
    judge = Judge(rulebook, [*specification.requirements, *built_in(rulebook)], (), deadline)
    whole = judge.input_of(set(true))
    switches = _fewest(judge, judge.of(whole))
    names = [judge.statement[switch] for switch in switches]
    where = " & ".join(format_literal(*fact) for fact in judge.condition(switches, whole))
    concepts = rulebook.in_order(true)
    listed = f"just these concepts true: {some_of(concepts, 40)}" if true else "no concept true"
    return UnmeetableError(
        "the specification cannot be met: no decision is right "
        + (f"where {where}" if where else "on any input")
        + f"\n{'these clash' if names[1:] else 'this cannot hold'} there: {some_of(names, 100)}"
        + f"\none such input has {listed}",
        _rounding(specification, names)
        or "say which statement gives way there, or assume that such an input does not occur",
        names,
        concepts,
    )


def require_possible_covers(specification: Specification, deadline: Deadline) -> None:
    """Refuse a cover that no right decision meets."""
    if not specification.covers:
        return
    requirements = [*specification.requirements, *built_in(specification.rulebook)]
    covered = names_in(*(goal for _, goal in specification.covers))
    judge = Judge(specification.theory, requirements, covered, deadline)
    for name, goal in specification.covers:
        if not judge.allows([literal := judge.literal(goal), *judge.statement]):
            names = [judge.statement[switch] for switch in _fewest(judge, [literal])]
            cause = f"is ruled out by {some_of(names, 100)}" if names else "is true on no input"
            raise UnmeetableError(
                f"the specification cannot be met: the cover {name} {cause}",
                _rounding(specification, names) or "drop or weaken one of them",
                [name, *names],
            )


def _fewest(judge: Judge, fixed: list[int]) -> list[int]:
    """A smallest set of switches that is impossible with the fixed literals.

    It meets the complement of every possible set, so the smallest such that is impossible is one.
    """
    with Hitman(solver="m22", htype="sorted") as sets:
        chosen: list[int] = []
        while judge.allows([*fixed, *chosen]):
            left_out: list[int] = []
            for switch in [each for each in judge.statement if each not in chosen]:
                (chosen if judge.allows([*fixed, *chosen, switch]) else left_out).append(switch)
            sets.hit(left_out)
            chosen = list(sets.get())
    return sorted(chosen)


def _rounding(specification: Specification, names: Sequence[str]) -> str | None:
    missing = sorted({cut for name in names for cut in specification.thresholds.get(name, ())})
    if not missing:
        return None
    return f"a guard reads only the rulebook's cuts; it may help to add {some_of(missing)}"
