"""How much a violation matters on real rows."""

from functools import cache

from cmr_verify.checking.questions import Question
from cmr_verify.checking.results import Impact, Row
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.batching import batched_goals
from cmr_verify.engines.sat import SlicedSolver
from cmr_verify.logic.formula import Formula, conjunction, disjunction, literal
from cmr_verify.logic.ranges import reaching, somewhere
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import lowest_bit, pack, unpack
from cmr_verify.traces import Trace


def impact(question: Question, trace: Trace, deadline: Deadline) -> Impact:
    """Count the rows on which some selection breaks a claim, and those where the recorded one did.

    Rows that break a group or an assumption are outside the property, and count for neither.
    """
    rulebook, assumptions, claims, _ = question
    broken = disjunction(batched_goals(claims.negated()))
    scope, inputs = Scope([broken, *assumptions], rulebook), trace.inputs(rulebook)
    concepts, valid = rulebook.in_order(scope.concepts - rulebook.added), inputs.valid()
    solver = SlicedSolver(rulebook, [*assumptions, broken], deadline)
    compared = {
        name: reaching(cut, trace.numbers[number.name])
        for number in rulebook.numbers.values()
        for name, cut in number.cuts.items()
        if number.name in trace.numbers and name in rulebook.added & scope.concepts
    }

    @cache
    def can_break(true: frozenset[str], placed: tuple[Formula, ...]) -> bool:
        facts = [literal(concept, concept in true) for concept in concepts]
        return not isinstance(solver.solve([*facts, *placed], deadline), Unsat)

    def can_touch(at: int) -> bool:
        known = ((name, reached[at]) for name, reached in compared.items())
        placed = (literal(name, value) for name, value in known if value is not None)
        return can_break(trace.rows[at].intersection(scope.concepts), tuple(placed))

    possible = pack(ok and can_touch(at) for at, ok in enumerate(unpack(valid, len(trace))))
    actual = breaking_rows(question, trace)
    goal = conjunction([broken, *assumptions])
    if actual and actual & somewhere(~goal, inputs, trace.chosen, trace.numbers):
        actual = None  # It depends on a number that the trace does not give.
    example = None
    if shown := actual or possible:
        index = lowest_bit(shown)
        decision = trace.decision(index, scope)
        true = tuple(rulebook.in_order(decision.concepts))
        example = Row(trace.lines[index], true, decision.selected, decision.tasks)
    did = None if actual is None else actual.bit_count()
    return Impact(len(trace), possible.bit_count(), did, example)


def breaking_rows(question: Question, trace: Trace) -> int | None:
    """The rows whose recorded decision breaks a claim; None if the trace does not record enough.

    A row counts if its number, or where that is not recorded any in its range, breaks the claim.
    """
    broken = disjunction(batched_goals(question.claims.negated()))
    goal = conjunction([broken, *question.assumptions])
    if not trace.records(Scope([goal], question.rulebook)):
        return None
    inputs = trace.inputs(question.rulebook)
    return inputs.valid() & somewhere(goal, inputs, trace.chosen, trace.numbers)
