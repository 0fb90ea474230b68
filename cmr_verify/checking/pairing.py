"""A property of two inputs as a question about one input of a larger rulebook.

That rulebook has a second copy of the concepts in which the inputs may differ, and of every task
that a question about the property's task needs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from cmr_verify.encoding.guards import allowed
from cmr_verify.encoding.theory import group_constraint, groups_of, rule_body, without_fires
from cmr_verify.logic.formula import (
    Formula,
    atom,
    conjunction,
    disjunction,
    fires,
    selected,
    substitute,
)
from cmr_verify.logic.pairs import CROSSING, TRENDS, Copy, operands, subject_tasks
from cmr_verify.rulebook.definitions import Definition, Linear
from cmr_verify.rulebook.model import ClassSet, Group, Rule, Rulebook, Task, Unit
from cmr_verify.rulebook.numbers import Cut, Number

_RISE = "rise of "


class Pair:
    """Two inputs that differ in some of a relation's items, and in what moves with those."""

    def __init__(self, relation: Formula, theory: Rulebook) -> None:
        self._op, self._theory = relation.op, theory
        self._is_crossing = relation.label == CROSSING
        self._subject, self._items = operands(relation)
        self._needed = theory.needed(subject_tasks(relation, theory))
        self._tasks = [theory.task_by_name[name] for name in theory.in_order(self._needed)]
        classes = [each for each in theory.classes if each.tasks[0] in self._needed]
        touched = groups_of(self._items, theory)
        self._columns, self._derived = moving_numbers(touched, theory)
        self._varying = list(dict.fromkeys([*self._items, *self._moving_along(touched)]))
        numbers = [each.name for each in (*self._columns, *self._derived)]
        names = [*self._varying, *self._needed, *(each.name for each in classes), *numbers]
        names += [_RISE + each.name for each in self._columns]
        taken, mark = theory.position.keys() | {each.name for each in classes}, "'"
        while any(name + mark in taken or name + mark in theory.arithmetic for name in names):
            mark += "'"
        renamed = {concept: concept + mark for concept in self._varying}
        self._twin = renamed | {name: name + mark for name in self._needed}
        self._second = {atom(concept): atom(copy) for concept, copy in renamed.items()}
        self.copies = {task.name + mark: Copy(task.name, renamed) for task in self._tasks}
        twins = [_twin_of(each, renamed, numbers, mark) for each in self._columns + self._derived]
        rises = [_rise_of(each.name, mark) for each in self._columns if self._is_trend_of(each)]
        self._rises = [name for each in rises for name in each.cuts]
        self.rulebook = Rulebook(
            (*theory.concepts, *renamed.values(), *self._rises),
            (*self._tasks, *(_copy(task, self._twin) for task in self._tasks)),
            theory.groups,
            classes=(
                *classes,
                *(ClassSet(c.name + mark, tuple(y + mark for y in c.tasks)) for c in classes),
            ),
            definitions=theory.definitions,
            twins=(*twins, *rises),
        )

    def _moving_along(self, touched: Sequence[Group]) -> Iterator[str]:
        """A number's other thresholds, so that a threshold compares all values on its two sides."""
        for group in touched:
            is_whole = group.kind == "ordered" and self._op != "rules_ignore"
            yield from (c for c in group.concepts if is_whole or c in self._theory.added)
        yield from (name for number in self._columns + self._derived for name in number.cuts)

    def _is_trend_of(self, column: Number) -> bool:
        return self._op in TRENDS and not column.cuts.keys().isdisjoint(self._items)

    def setting(self, assumed: Sequence[Formula]) -> list[Formula]:
        """Both inputs are valid, meet the assumptions, and differ as the relation asks."""
        theory, second = self._theory, self._second
        assumed = [without_fires(formula, theory) for formula in assumed]
        constraints = [*assumed, *map(group_constraint, groups_of(self._varying, theory))]
        setting = [*assumed, *(substitute(formula, dict(second)) for formula in constraints)]
        setting.append(disjunction(one ^ second[one] for one in map(atom, self._telling_apart())))
        if self._op in TRENDS:
            setting += [one.implies(second[one]) for one in map(atom, self._items)]
            setting += map(atom, self._rises)
        if theory.selector and theory.selector.inputs != "embedding":
            read = [atom(name) for name in self._varying if name in theory.selector.inputs]
            same_input = conjunction(one.iff(second[one]) for one in read)
            units = theory.units_of(self._needed)
            setting += [same_input.implies(self._one_ranking(unit)) for unit in units]
        return setting

    def _telling_apart(self) -> Iterator[str]:
        """The items. Where a whole column is listed, what is derived from it can differ alone."""
        listed = self._theory.added.union(self._items)
        whole = {each.name for each in self._columns if listed.issuperset(each.cuts)}
        yield from self._items
        for _, cuts, _, definition in () if self._is_crossing else self._derived:
            if definition and not whole.isdisjoint(definition.columns):
                yield from (cut for cut in cuts if cut not in listed)

    def claim(self) -> Formula:
        """What the relation says of the two inputs."""
        if self._op == "rules_ignore":
            return conjunction(self._same_bodies())
        one = self._subject
        other = substitute(one, {atom(name): atom(self._twin[name]) for name in self._needed})
        claims = {"increasing": ~one | other, "decreasing": one | ~other}
        return claims.get(self._op, one.iff(other))

    def _one_ranking(self, unit: Unit) -> Formula:
        """The choices are the same if each is allowed for the other input too."""
        twin = self._twin
        first = allowed(unit)
        keys = [(t.name, i) for t in unit for i in t.rule_by_id if (t.name, i) in first]
        same = conjunction(selected(y, i).iff(selected(twin[y], i)) for y, i in keys)
        if unit[0].name not in self._theory.guarded:
            return same
        second = allowed(self.rulebook.unit_of[twin[unit[0].name]])
        first_could_be_kept = disjunction(selected(y, i) & second[twin[y], i] for y, i in keys)
        second_could_be_kept = disjunction(selected(twin[y], i) & first[y, i] for y, i in keys)
        return (first_could_be_kept & second_could_be_kept).implies(same)

    def _same_bodies(self) -> Iterator[Formula]:
        for task in self._tasks:
            plain = [rule for rule in task.rules if concept_part(rule, self._theory) == rule]
            for rule in plain:  # Every task has one, so the question is about all of them.
                yield fires(task.name, rule.id).iff(fires(self._twin[task.name], rule.id))
            for rule in (*task.vetoes, *(rule for rule in task.rules if rule not in plain)):
                body = rule_body(concept_part(rule, self._theory))
                yield body.iff(substitute(body, dict(self._second)))


def moving_numbers(groups: Sequence[Group], theory: Rulebook) -> tuple[list[Number], list[Number]]:
    """Those of the groups that arithmetic reads as columns, and what is derived from those."""
    numbers = theory.arithmetic
    names = [g.name for g in groups if g.name in numbers and not numbers[g.name].definition]
    derived = [
        numbers[name]
        for name, definition in theory.definitions.items()
        if not set(names).isdisjoint(definition.columns)
    ]
    return [numbers[name] for name in names], derived


def _twin_of(number: Number, renamed: Mapping[str, str], moving: list[str], mark: str) -> Number:
    """The same number on the second input."""
    return Number(
        number.name + mark,
        {renamed[name]: cut for name, cut in number.cuts.items()},
        number.missing and renamed.get(number.missing, number.missing),
        number.definition and number.definition.renamed({name: name + mark for name in moving}),
    )


def _rise_of(column: str, mark: str) -> Number:
    """A derived number whose one threshold says that the column is greater on the second input."""
    name, terms = _RISE + column + mark, [(column + mark, Fraction(1)), (column, Fraction(-1))]
    return Number(name, {name: Cut(Decimal(0), strict=True)}, None, Definition(Linear.of(terms)))


def concept_part(rule: Rule, rulebook: Rulebook) -> Rule:
    """A rule or a veto without the tasks that it names."""
    positive, negative = (
        tuple(name for name in side if name not in rulebook.task_by_name)
        for side in (rule.positive, rule.negative)
    )
    return replace(rule, positive=positive, negative=negative)


def _copy(task: Task, twin: Mapping[str, str]) -> Task:
    def rename(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(twin.get(name, name) for name in names)

    def copied(rules: Sequence[Rule]) -> tuple[Rule, ...]:
        return tuple(
            replace(r, positive=rename(r.positive), negative=rename(r.negative)) for r in rules
        )

    return Task(twin[task.name], copied(task.rules), copied(task.vetoes))
