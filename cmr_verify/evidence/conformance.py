"""Whether recorded decisions are ones that the theory, the assumptions and the properties allow."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

from cmr_verify.checking.impact import breaking_rows
from cmr_verify.checking.questions import questions
from cmr_verify.errors import InputError, some_of
from cmr_verify.evidence.results import Conformance, Deviation
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.printing import format_name
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.tables import Inputs, pack, unpack
from cmr_verify.rulebook.model import Rulebook, Task
from cmr_verify.traces import Trace

_NOT_COMPARED = "whether the concepts are right, or the selector's weights would pick these rules"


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
            rows = None
            if statement.kind == "cover" or statement.relates_two_inputs:
                why = "one row cannot break a cover, or a property of two inputs"
            else:
                why = "the trace lacks the rule: columns that they need"
                rows = breaking_rows(next(questions(statement, file.assumptions, theory)), trace)
            if rows is None:
                untested.setdefault(why, []).append(statement.name)
                continue
            tested.append(statement.name)
            found += _deviations([(f"the property {_named(statement)} is false", rows)], trace)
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


def _named(statement: Statement) -> str:
    return f"{statement.name} ({statement.source.name}:{statement.line})"


def _deviations(problems: Iterable[tuple[str, int]], trace: Trace) -> list[Deviation]:
    return [
        Deviation(
            problem,
            [n for n, bad in zip(trace.lines, unpack(rows, len(trace)), strict=True) if bad],
        )
        for problem, rows in problems
        if rows
    ]


def _problems(
    inputs: Inputs, trace: Trace, assumptions: Sequence[Statement]
) -> Iterator[tuple[str, int]]:
    for group in inputs.rulebook.groups:
        problem = f"the concepts break the group {format_name(group.name)} ({group.kind})"
        yield problem, inputs.meets(group) ^ inputs.ones
    for task in inputs.rulebook.tasks:
        yield from _task_problems(task, inputs, trace)
    yield from _selector_problems(inputs, trace)
    for assumption in assumptions:
        met = inputs.evaluate(assumption.formula, trace.chosen)
        yield f"the assumption {_named(assumption)} is false", met ^ inputs.ones


def _task_problems(task: Task, inputs: Inputs, trace: Trace) -> Iterator[tuple[str, int]]:
    name, true = format_name(task.name), pack(trace.outputs[task.name])
    picks = trace.selected.get(task.name)
    if picks is None:
        wrong = inputs.ones
        for rule in task.rules:
            wrong &= inputs.fires(rule) ^ true
        yield f"{name} is true, but none of its rules fires", wrong & true
        yield f"{name} is false, but all of its rules fire", wrong & ~true
        return
    for rule_id in sorted(set(picks)):
        rows = pack(map(rule_id.__eq__, picks))
        if rule_id not in task.rule_by_id:
            yield f"{name} selects rule {rule_id}, which the rulebook does not have", rows
            continue
        wrong = rows & (inputs.fires(task.rule_by_id[rule_id]) ^ true)
        yield f"{name} is true, but its selected rule {rule_id} does not fire", wrong & true
        yield f"{name} is false, but its selected rule {rule_id} fires", wrong & ~true


def _selector_problems(inputs: Inputs, trace: Trace) -> Iterator[tuple[str, int]]:
    """A selector that reads only some concepts makes one choice for rows that agree on them."""
    rulebook = inputs.rulebook
    if not rulebook.selector or rulebook.selector.inputs == "embedding":
        return
    read = frozenset(rulebook.selector.inputs)
    seen = [row & read for row in trace.rows]
    for task in rulebook.tasks:
        picks, true = trace.selected.get(task.name), pack(trace.outputs[task.name])
        unexplained = set(seen)
        for rule in task.rules:
            if picks is None:
                misfits = unpack(inputs.fires(rule) ^ true, len(trace))
            else:
                misfits = list(map(rule.id.__ne__, picks))
            unexplained.intersection_update(compress(seen, misfits))
        shared = {view for view, count in Counter(seen).items() if count > 1} & unexplained
        problem = (
            f"rows that look alike to the selector fit no one rule of {format_name(task.name)}"
        )
        yield problem, pack(view in shared for view in seen)
