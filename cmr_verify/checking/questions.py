"""A statement as plain entailment questions, which is all that evidence needs to know of it.

A property of two inputs becomes a question about one input of a larger rulebook, which has a second
copy of the task, and of the concepts in which the inputs may differ.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cmr_verify.checking.assumptions import assumes_behaviour
from cmr_verify.encoding.theory import group_constraint, groups_of, rule_body
from cmr_verify.errors import PropertyError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import (
    Formula,
    atom,
    conjunction,
    disjunction,
    fires,
    parts,
    selected,
    substitute,
)
from cmr_verify.logic.pairs import Copy, operands
from cmr_verify.logic.printing import format_name
from cmr_verify.rulebook.model import Rulebook, Task


class Question(NamedTuple):
    """Claims about the theory of a rulebook, under assumptions."""

    rulebook: Rulebook
    assumptions: Sequence[Formula]
    claims: Family
    copies: Mapping[str, Copy] = {}


def questions(
    statement: Statement, assumptions: Sequence[Statement], theory: Rulebook
) -> Iterator[Question]:
    """A property holds when every claim of each question is entailed."""
    assumed = [each.formula for each in (*assumptions, *statement.given)]
    if not statement.relates_two_inputs:
        yield Question(theory, assumed, statement.instances.formulas)
        return
    for assumption in (*assumptions, *statement.given):
        if assumes_behaviour(assumption.formula, theory):
            raise statement.source.error(
                statement.at,
                f"a property of two inputs cannot rest on {assumption.name} "
                f"({assumption.source.name}:{assumption.line}), which is about tasks or selectors",
                "move the property to a file whose assumptions are about concepts alone",
            )
    for relation in statement.instances.formulas:
        items = set(operands(relation)[1])
        for group in theory.groups:
            if group.kind == "exactly_one" and len(items.intersection(group.concepts)) == 1:
                hint = f"one member cannot change alone: write group({format_name(group.name)})"
                raise nothing_to_compare(statement, relation, hint)
        yield _about_a_pair(relation, assumed, theory)


def nothing_to_compare(statement: Statement, relation: Formula, hint: str) -> PropertyError:
    """The refusal of a property of two inputs that would hold for want of a pair."""
    message = f"no two valid inputs differ in the way that {relation} asks"
    return statement.source.error(statement.at, message, hint)


def _about_a_pair(relation: Formula, assumed: Sequence[Formula], theory: Rulebook) -> Question:
    name, items = operands(relation)
    mark = "'"
    while any(each + mark in theory.position for each in (name, *items)):
        mark += "'"
    task, twin, renamed = theory.task(name), name + mark, {item: item + mark for item in items}
    both = Rulebook(
        (*theory.concepts, *renamed.values()), (task, _copy(task, twin, renamed)), theory.groups
    )
    second = {atom(item): atom(copy) for item, copy in renamed.items()}
    assumed = [_without_fires(formula, theory) for formula in assumed]
    constraints = [*assumed, *map(group_constraint, groups_of(items, theory))]
    setting = [*assumed, *(substitute(formula, dict(second)) for formula in constraints)]
    setting.append(disjunction(one ^ other for one, other in second.items()))
    if relation.op in ("increasing", "decreasing"):
        setting += [one.implies(other) for one, other in second.items()]
    if theory.selector and theory.selector.inputs != "embedding":
        read = [atom(item) for item in items if item in theory.selector.inputs]
        same_input = conjunction(one.iff(second[one]) for one in read)
        same_choice = conjunction(selected(name, i).iff(selected(twin, i)) for i in task.rule_by_id)
        setting.append(same_input.implies(same_choice))
    claims = {
        "independent": atom(name).iff(atom(twin)),
        "increasing": ~atom(name) | atom(twin),
        "decreasing": atom(name) | ~atom(twin),
        "rules_ignore": conjunction(fires(name, i).iff(fires(twin, i)) for i in task.rule_by_id),
    }
    return Question(both, setting, Family.of([claims[relation.op]]), {twin: Copy(name, renamed)})


def _copy(task: Task, name: str, renamed: Mapping[str, str]) -> Task:
    def rename(concepts: Sequence[str]) -> tuple[str, ...]:
        return tuple(renamed.get(concept, concept) for concept in concepts)

    rules = (
        replace(r, positive=rename(r.positive), negative=rename(r.negative)) for r in task.rules
    )
    return Task(name, tuple(rules))


def _without_fires(formula: Formula, theory: Rulebook) -> Formula:
    bodies = {
        part: rule_body(theory.task(part.label[0]).rule_by_id[part.label[1]])
        for part in parts([formula])
        if part.op == "fires"
    }
    return substitute(formula, bodies)
