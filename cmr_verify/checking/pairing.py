"""A property of two inputs as a question about one input of a larger rulebook.

That rulebook has a second copy of the concepts in which the inputs may differ, and of every task
that a question about the property's task needs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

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
from cmr_verify.logic.pairs import Copy, operands
from cmr_verify.rulebook.model import ClassSet, Rule, Rulebook, Task, Unit


class Pair:
    """Two inputs that differ in some of a relation's concepts, and in no others."""

    def __init__(self, relation: Formula, theory: Rulebook) -> None:
        self._op, self._theory = relation.op, theory
        self._task, self._items = operands(relation)
        self._needed = theory.needed([self._task])
        self._tasks = [theory.task_by_name[name] for name in theory.in_order(self._needed)]
        classes = [each for each in theory.classes if each.tasks[0] in self._needed]
        # A number may move between the cuts too, but that alone does not make two inputs differ.
        touched = groups_of(self._items, theory)
        varying = [*self._items, *(c for g in touched for c in g.concepts if c in theory.added)]
        names = [*varying, *self._needed, *(each.name for each in classes)]
        taken, mark = theory.position.keys() | {each.name for each in classes}, "'"
        while any(name + mark in taken for name in names):
            mark += "'"
        renamed = {concept: concept + mark for concept in varying}
        self._twin = renamed | {name: name + mark for name in self._needed}
        self._second = {atom(concept): atom(copy) for concept, copy in renamed.items()}
        self.copies = {task.name + mark: Copy(task.name, renamed) for task in self._tasks}
        self.rulebook = Rulebook(
            (*theory.concepts, *renamed.values()),
            (*self._tasks, *(_copy(task, self._twin) for task in self._tasks)),
            theory.groups,
            classes=(
                *classes,
                *(ClassSet(c.name + mark, tuple(y + mark for y in c.tasks)) for c in classes),
            ),
        )

    def setting(self, assumed: Sequence[Formula]) -> list[Formula]:
        """Both inputs are valid, meet the assumptions, and differ as the relation asks."""
        theory, second = self._theory, self._second
        assumed = [without_fires(formula, theory) for formula in assumed]
        constraints = [*assumed, *map(group_constraint, groups_of(self._items, theory))]
        setting = [*assumed, *(substitute(formula, dict(second)) for formula in constraints)]
        items = list(map(atom, self._items))
        setting.append(disjunction(one ^ second[one] for one in items))
        if self._op in ("increasing", "decreasing"):
            setting += [one.implies(second[one]) for one in items]
        if theory.selector and theory.selector.inputs != "embedding":
            read = [one for one in items if one.label in theory.selector.inputs]
            same_input = conjunction(one.iff(second[one]) for one in read)
            units = theory.units_of(self._needed)
            setting += [same_input.implies(self._one_ranking(unit)) for unit in units]
        return setting

    def claim(self) -> Formula:
        """What the relation says of the two inputs."""
        if self._op == "rules_ignore":
            return conjunction(self._same_bodies())
        one, other = atom(self._task), atom(self._twin[self._task])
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
