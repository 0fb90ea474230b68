"""The verdict on a property of two inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cmr_verify.checking.assumptions import EngineMaker
from cmr_verify.checking.pairing import concept_part
from cmr_verify.checking.questions import Question, nothing_to_compare, questions
from cmr_verify.checking.results import Cause, Result, Witness
from cmr_verify.checking.witnesses import near_tie, replay
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import rule_body
from cmr_verify.engines.base import Unsat
from cmr_verify.errors import InternalError, UnknownError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.arithmetic import has_real_values
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.formula import TRUE, Formula, atom, disjunction
from cmr_verify.logic.pairs import operands, subject_tasks
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import column_of, missing_name

_RULES_ONLY = "this is about the rules alone: a model that chooses among them may still differ"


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
        for name, differs in _ways_to_differ(relation, question, theory):
            if engine.model([differs], deadline) is None:
                gaps[f"under the assumptions, no two inputs differ in {name}"] = None
        gaps |= dict.fromkeys([*_lone_members(relation, theory), *_left_out(relation, theory)])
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


def _left_out(relation: Formula, theory: Rulebook) -> Iterator[str]:
    """Concepts that the model reads, of a column whose other concepts are all listed."""
    _, items = operands(relation)
    if relation.op not in ("independent", "rules_ignore"):
        return
    tasks = [theory.task_by_name[name] for name in theory.needed(subject_tasks(relation, theory))]
    readers: dict[str, str] = {}
    inputs = theory.selector.inputs if theory.selector else "embedding"
    if relation.op == "independent" and inputs != "embedding" and any(t.rules[1:] for t in tasks):
        readers |= dict.fromkeys(inputs, "the selector reads")
    readers |= {name: "the rules read" for each in tasks for name in each.concepts}
    groups = {group.name: group.concepts for group in theory.groups}
    for concept in (c for c in theory.concepts if c in readers and c not in items):
        group = theory.group_of.get(concept)
        column = group.name if group and group.missing == concept else column_of(concept)
        kin = set(groups.get(column or "", ()))
        if column and concept == missing_name(column):
            kin = kin or {c for c in theory.concepts if c != concept and column_of(c) == column}
        if kin and kin <= {*items, *theory.added}:
            name = format_name(concept)
            yield f"{readers[concept]} {name}, in which the two inputs never differ; list it too"


def _ways_to_differ(
    relation: Formula, question: Question, theory: Rulebook
) -> Iterator[tuple[str, Formula]]:
    """For each free concept and each group among the items, that the two inputs differ in it."""
    renamed = next(iter(question.copies.values())).renamed
    ways: dict[str, list[Formula]] = {}
    for item in operands(relation)[1]:
        group = theory.group_of.get(item)
        name = f"group({format_name(group.name)})" if group else format_name(item)
        ways.setdefault(name, []).append(atom(item) ^ atom(renamed[item]))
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
            return replace(result, reason="; ".join(filter(None, [error.message, error.hint])))
        if decision is not None:
            replay(engine, ~claim, decision)
            one, other = _inputs(relation, question, decision, theory, assumed)
            cause: Cause = "rules"
            if not _told_apart(one, other, theory):  # The rules may tell another pair apart.
                answer = engine.solve([~claim, _bodies_differ(question)], deadline)
                if isinstance(answer, Decision):
                    replay(engine, ~claim, decision := answer)
                    one, other = _inputs(relation, question, decision, theory, assumed)
                else:
                    cause = "selector" if isinstance(answer, Unsat) else None
            result = replace(
                result,
                verdict="violated",
                bindings=statement.instances.bindings(member),
                instance=relation,
                witness=replace(Witness.of(one, theory), other=Witness.of(other, theory)),
                cause=cause,
            )
            return result.warned(*near_tie(engine, decision))
    result = replace(result, verdict="holds")
    return result.warned(_RULES_ONLY) if relation.op == "rules_ignore" else result


def _inputs(
    relation: Formula,
    question: Question,
    both: Decision,
    theory: Rulebook,
    assumed: Sequence[Formula],
) -> tuple[Decision, Decision]:
    """The two inputs, once they are confirmed on the rulebook itself."""
    (subject, items), renamed = operands(relation), next(iter(question.copies.values())).renamed
    first = both.concepts.intersection(theory.concepts)
    second = first.difference(renamed).union(c for c in renamed if renamed[c] in both.concepts)
    twins = {copy.task: twin for twin, copy in question.copies.items()}
    own = {name: value for name, value in both.values.items() if name in theory.arithmetic}
    changed = {name: both.values[twin] for name, twin in _twin_columns(question, theory)}
    one, other = (
        Decision(
            true,
            {name: both.selected[at] for name, at in places.items()},
            {name: both.tasks[at] for name, at in places.items()},
            values,
        )
        for true, places, values in (
            (first, {name: name for name in twins}, own),
            (second, twins, own | changed),
        )
    )
    before, after = (evaluate(subject, theory, each) for each in (one, other))
    rises = first.intersection(items) < second.intersection(items) or any(
        value is not None and (earlier := own[name]) is not None and value > earlier
        for name, value in changed.items()
    )
    fails = {
        "independent": before != after,
        "increasing": rises and before > after,
        "decreasing": rises and before < after,
        "rules_ignore": _told_apart(one, other, theory),
    }[relation.op]
    if not fails or not all(
        conforms(theory, each)
        and has_real_values(theory, each)
        and all(evaluate(formula, theory, each) for formula in assumed)
        for each in (one, other)
    ):
        raise InternalError(f"a witness of {relation} does not replay on the rulebook")
    return one, other


def _twin_columns(question: Question, theory: Rulebook) -> Iterator[tuple[str, str]]:
    """Each column of arithmetic that the second input has anew, and its name there."""
    renamed = next(iter(question.copies.values())).renamed
    owners = {cut: twin.name for twin in question.rulebook.twins for cut in twin.cuts}
    for name, number in theory.arithmetic.items():
        if not number.definition and (cut := next(iter(number.cuts))) in renamed:
            yield name, owners[renamed[cut]]


def _bodies_differ(question: Question) -> Formula:
    """`_told_apart` as a formula."""
    book = question.rulebook

    def bodies(name: str) -> list[Formula]:
        task = book.task(name)
        return [rule_body(concept_part(rule, book)) for rule in task.rules + task.vetoes]

    return disjunction(
        one ^ other
        for twin, copy in question.copies.items()
        for one, other in zip(bodies(copy.task), bodies(twin), strict=True)
        if one != other
    )


def _told_apart(one: Decision, other: Decision, theory: Rulebook) -> bool:
    """Whether the concepts of some rule or veto are met by one input alone."""
    tasks = map(theory.task, one.tasks)
    bodies = (concept_part(rule, theory) for task in tasks for rule in task.rules + task.vetoes)
    return any(body.fires(one.concepts) != body.fires(other.concepts) for body in bodies)
