"""The verdict on a property of two inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cmr_verify.checking.assumptions import EngineMaker
from cmr_verify.checking.questions import Question, nothing_to_compare, questions
from cmr_verify.checking.results import Cause, Result, Witness
from cmr_verify.checking.witnesses import near_tie, replay
from cmr_verify.deadline import Deadline
from cmr_verify.errors import InternalError, UnknownError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.formula import TRUE, Formula, atom, disjunction
from cmr_verify.logic.pairs import operands
from cmr_verify.logic.printing import format_name
from cmr_verify.rulebook.model import Decision, Rulebook

_RULES_ONLY = "this is about the rules alone: the selector may still make the decision differ"


def require_comparable(
    statement: Statement,
    assumptions: Sequence[Statement],
    theory: Rulebook,
    make: EngineMaker,
    deadline: Deadline,
) -> list[str]:
    """Refuse a statement that would hold for want of anything to compare.

    Returns the ways in which it compares less than it seems to. They make it vacuous.
    """
    asked = zip(
        statement.instances.formulas, questions(statement, assumptions, theory), strict=True
    )
    gaps: dict[str, None] = {}
    for relation, question in asked:
        engine = make.free(question.rulebook, question.assumptions)
        if (pair := engine.model([], deadline)) is None:
            hint = "the assumptions fix these concepts, or tie them to others: list those too"
            raise nothing_to_compare(statement, relation, hint)
        replay(engine, TRUE, pair)
        for name, differs in _ways_to_differ(question, theory):
            if engine.model([differs], deadline) is None:
                gaps[f"under the assumptions, no two inputs differ in {name}"] = None
        gaps |= dict.fromkeys(_lone_members(relation, theory))
    return list(gaps)


def _lone_members(relation: Formula, theory: Rulebook) -> Iterator[str]:
    _, items = operands(relation)
    for group in theory.groups:
        listed = [concept for concept in group.concepts if concept in items]
        if group.kind == "at_most_one" and len(listed) == 1 < len(group.concepts):
            yield (
                f"{format_name(listed[0])} is compared only with having no value at all; "
                f"to compare it with the others, write group({format_name(group.name)})"
            )


def _ways_to_differ(question: Question, theory: Rulebook) -> Iterator[tuple[str, Formula]]:
    """For each free concept and each group among the items, that the two inputs differ in it."""
    (copy,) = question.copies.values()
    ways: dict[str, list[Formula]] = {}
    for item, twin in copy.renamed.items():
        group = theory.group_of.get(item)
        name = f"group({format_name(group.name)})" if group else format_name(item)
        ways.setdefault(name, []).append(atom(item) ^ atom(twin))
    return ((name, disjunction(changes)) for name, changes in ways.items())


def judge_relation(
    result: Result,
    statement: Statement,
    assumptions: Sequence[Statement],
    theory: Rulebook,
    make: EngineMaker,
    deadline: Deadline,
) -> Result:
    """Check a statement that `require_comparable` has passed."""
    assumed = [each.formula for each in (*assumptions, *statement.given)]
    for member, question in enumerate(questions(statement, assumptions, theory)):
        relation, claim = statement.instances.formulas[member], question.claims[0]
        engine = make(question.rulebook, question.assumptions, question.copies)
        try:
            decision = engine.model([~claim], deadline)
        except UnknownError as error:
            return replace(result, reason=error.message)
        if decision is not None:
            replay(engine, ~claim, decision)
            result = replace(
                result,
                verdict="violated",
                bindings=statement.instances.bindings(member),
                instance=relation,
                witness=_pair(relation, question, decision, theory, assumed),
                cause=_cause(question, decision),
            )
            return result.warned(*near_tie(engine, decision))
    result = replace(result, verdict="holds")
    return result.warned(_RULES_ONLY) if relation.op == "rules_ignore" else result


def _pair(
    relation: Formula,
    question: Question,
    both: Decision,
    theory: Rulebook,
    assumed: Sequence[Formula],
) -> Witness:
    """The two inputs, once they are confirmed on the rulebook itself."""
    ((twin, (task, renamed)),) = question.copies.items()
    first = both.concepts.difference(renamed.values())
    second = first.difference(renamed).union(c for c in renamed if renamed[c] in both.concepts)
    one, other = (
        Decision(true, {task: both.selected[name]}, {task: both.tasks[name]})
        for true, name in ((first, task), (second, twin))
    )
    before, after = one.tasks[task], other.tasks[task]
    fails = {
        "independent": before != after,
        "increasing": first < second and before > after,
        "decreasing": first < second and before < after,
        "rules_ignore": any(r.fires(first) != r.fires(second) for r in theory.task(task).rules),
    }[relation.op]
    if not fails or not all(
        conforms(theory, each) and all(evaluate(formula, theory, each) for formula in assumed)
        for each in (one, other)
    ):
        raise InternalError(f"a witness of {relation} does not replay on the rulebook")
    partner = Witness(tuple(theory.in_order(second)), other.selected, other.tasks)
    return Witness(tuple(theory.in_order(first)), one.selected, one.tasks, other=partner)


def _cause(question: Question, both: Decision) -> Cause:
    """The selector is to blame if each rule has the same value on the two inputs."""
    task, twin = question.rulebook.tasks
    rules = zip(task.rules, twin.rules, strict=True)
    changed = any(one.fires(both.concepts) != other.fires(both.concepts) for one, other in rules)
    return "rules" if changed else "selector"
