"""Whether recorded decisions are ones that the theory, the assumptions and the properties allow."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import isnan

from cmr_verify.checking.questions import questions, theory_for
from cmr_verify.engines.batching import batched_goals
from cmr_verify.errors import InputError, some_of
from cmr_verify.evidence.results import Conformance, Deviation
from cmr_verify.evidence.selections import Problem, selection_problems
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.formula import Formula, conjunction, disjunction
from cmr_verify.logic.ranges import somewhere
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, pack, unpack
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import Number
from cmr_verify.traces import Trace

_NOT_OF_ONE_ROW = "one row cannot break a cover, or a property of two inputs"
_NOT_RECORDED = "the trace lacks the rule: columns that they need"
_NOT_COMPARED = "whether the concepts are right, or the model's weights would pick these rules"


def conformance(
    rulebook: Rulebook, trace: Trace, files: Sequence[PropertyFile], groups: bool
) -> Conformance:
    """Test each row. A property is about the rows that meet the groups and its assumptions."""
    theory = rulebook if groups else rulebook.without_groups()
    assumptions = [assumption for file in files for assumption in file.assumptions]
    found = deviations(theory, trace, assumptions)
    tested = []
    untested: dict[str, list[str]] = {}
    for file in files:
        for statement in file.checks:
            if statement.kind == "cover" or statement.relates_two_inputs:
                untested.setdefault(_NOT_OF_ONE_ROW, []).append(statement.name)
                continue
            refined, assumed, claims, _ = next(questions(statement, file.assumptions, theory))
            broken = conjunction([disjunction(batched_goals(claims.negated())), *assumed])
            if not trace.records(Scope([broken], refined)):
                untested.setdefault(_NOT_RECORDED, []).append(statement.name)
                continue
            tested.append(statement.name)
            inputs = trace.inputs(refined)
            valid, problems = inputs.valid(), _falsehoods(statement, broken, inputs, trace)
            found += _deviations(((problem, rows & valid) for problem, rows in problems), trace)
    return Conformance(
        rulebook=rulebook.origin,
        trace=trace.origin,
        rows=len(trace),
        deviations=tuple(found),
        assumptions=tuple(assumption.name for assumption in assumptions),
        properties=tuple(tested),
        not_compared=(
            *(f"{some_of(names)}: {why}" for why, names in untested.items()),
            _NOT_COMPARED,
        ),
        unrecorded=tuple(task for task in rulebook.task_by_name if task not in trace.selected),
    )


def deviations(
    rulebook: Rulebook, trace: Trace, assumptions: Sequence[Statement]
) -> list[Deviation]:
    """All that is at odds with the theory or the assumptions. It needs each task's output."""
    if missing := [f"task:{task}" for task in rulebook.task_by_name if task not in trace.outputs]:
        hint = "conform needs every task's output; rule:NAME columns are optional"
        raise InputError(f"{trace.origin.path}: no column {some_of(missing, 5)}", hint)
    for assumption in assumptions:
        if not trace.records(Scope([assumption.formula], rulebook)):
            raise InputError(
                f"the assumption {assumption.name} is about selected rules, which the trace lacks",
                "add rule:NAME columns",
            )
    return _deviations(_problems(trace.inputs(rulebook), trace, assumptions), trace)


def _falsehoods(
    statement: Statement, broken: Formula, inputs: Inputs, trace: Trace
) -> Iterator[Problem]:
    """Where it is false, and where that depends on a number that the row does not give."""
    may = somewhere(broken, inputs, trace.chosen, trace.numbers)
    open_ = may and may & somewhere(~broken, inputs, trace.chosen, trace.numbers)
    kind = "assumption" if statement.kind == "assume" else "property"
    this = f"the {kind} {statement.name} ({statement.source.name}:{statement.line})"
    yield f"{this} is false", may ^ open_
    yield f"{this} is false for some numbers in the row's range (add number:NAME columns)", open_


def _deviations(problems: Iterable[Problem], trace: Trace) -> list[Deviation]:
    return [
        Deviation(
            problem,
            [n for n, bad in zip(trace.lines, unpack(rows, len(trace)), strict=True) if bad],
        )
        for problem, rows in problems
        if rows
    ]


def _problems(inputs: Inputs, trace: Trace, assumptions: Sequence[Statement]) -> Iterator[Problem]:
    rulebook = inputs.rulebook
    for group in rulebook.groups:
        problem = f"the concepts break the group {format_name(group.name)} ({group.kind})"
        yield problem, inputs.meets(group) ^ inputs.ones
    for number in map(rulebook.numbers.get, trace.numbers):
        if number:
            problem = f"the concepts do not fit the number {format_name(number.name)}"
            yield problem, _misplaced(number, trace)
    yield from selection_problems(inputs, trace)
    for assumption in assumptions:
        refined = trace.inputs(theory_for([assumption], rulebook))
        yield from _falsehoods(assumption, ~assumption.formula, refined, trace)


def _misplaced(number: Number, trace: Trace) -> int:
    """The rows that give a number, and concepts that say otherwise."""

    @cache
    def true_of(value: float) -> set[str]:
        return {name for name, cut in number.cuts.items() if cut.reached(value)}

    names = {*number.cuts, number.missing}
    rows = zip(trace.numbers[number.name], trace.rows, strict=True)
    return pack(not isnan(value) and true_of(value) != names & row for value, row in rows)
