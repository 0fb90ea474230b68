"""A rulebook whose roles are unknowns, in a MaxSAT solver that minimises their changes."""

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import count

from pysat.examples.rc2 import RC2
from pysat.formula import WCNF

from cmr_verify.checking.questions import Question
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import group_constraint, selection
from cmr_verify.engines.worker import result_of
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import (
    ATOMS,
    FALSE,
    TRUE,
    Formula,
    conjunction,
    node,
    parts,
    substitute,
)
from cmr_verify.logic.pairs import Copy
from cmr_verify.logic.scope import Scope
from cmr_verify.repairing.results import ROLES, Role, role_of
from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Task

Allowed = Callable[[str, int, str, Role], bool]  # May this task's rule give a concept this role?
Values = Callable[[str], Formula]  # The value of each concept: a constant, or an unknown.


def constants(true: AbstractSet[str]) -> Values:
    """One input."""
    return lambda concept: TRUE if concept in true else FALSE


def _unknown(*key: object) -> Formula:
    return node("name", (), key)  # No name in a rulebook is a tuple.


class Sketch:
    """Each edit costs 1. Only the tasks that some constraint mentions have unknowns."""

    def __init__(
        self, rulebook: Rulebook, allow_dropping: bool, allowed: Allowed, deadline: Deadline
    ) -> None:
        self.rulebook = rulebook
        self._allow_dropping = allow_dropping
        self._allowed = allowed
        self._deadline = deadline
        self._solver = RC2(WCNF(), solver="m22")
        self._clauses = Clauses(self._solver.add_clause)
        self._clauses.deadline = deadline
        self._roles: dict[tuple[str, int], dict[str, tuple[Formula, Formula]]] = {}
        self._inputs = count()

    def require(self, formula: Formula) -> None:
        self._clauses.require(formula)

    def prefer(self, formula: Formula, weight: int = 1) -> None:
        """Make it cost this much if the formula is false."""
        self._solver.add_clause([self._clauses.literal(formula)], weight=weight)

    def dropped(self, task: str, rule_id: int) -> Formula:
        """The rule has become a `never` rule."""
        return _unknown("dropped", task, rule_id) if self._allow_dropping else FALSE

    def fires(self, task: str, rule: Rule, values: Values) -> Formula:
        """The edited rule fires on an input."""
        if rule.never:
            return FALSE
        demands = [~self.dropped(task, rule.id)]
        for concept, (positive, negative) in self._roles_of(task, rule).items():
            value = values(concept)
            if value is TRUE or value is FALSE:
                demands.append(~negative if value is TRUE else ~positive)
            else:
                demands += positive.implies(value), negative.implies(~value)
        return conjunction(demands)

    def at(self, formula: Formula, question: Question, decision: Decision) -> Formula:
        """A formula's value under the edited rules, on this input and with these selected."""
        values = constants(decision.concepts)
        firing = self._firing(question, values)

        def meaning(part: Formula) -> Formula:
            if part.op == "selected":
                return TRUE if decision.selected[part.label[0]] == part.label[1] else FALSE
            if part.op == "fires":
                return firing(*part.label)
            if part.label in decision.selected:
                return firing(part.label, decision.selected[part.label])
            return values(part.label)

        return _rewritten(formula, meaning)

    def somewhere(self, goal: Formula, question: Question, values: Values | None = None) -> Formula:
        """True for some values of new unknowns when the edited theory has a model of the goal."""
        number, theory = next(self._inputs), question.rulebook
        values = values or partial(_unknown, number)
        firing = self._firing(question, values)
        tasks = map(theory.task, theory.in_order(Scope([goal], theory).tasks))
        definitions = [*map(group_constraint, theory.groups), *map(selection, tasks)]

        def meaning(part: Formula) -> Formula:
            if part.op == "fires":
                return firing(*part.label)
            if part.op == "selected" or part.label in theory.task_by_name:
                return _unknown(number, part.label)
            return values(part.label)

        return _rewritten(conjunction([goal, *definitions]), meaning)

    def cheapest(self) -> Rulebook | None:
        """The rulebook of least cost that meets all that is required, if there is one."""
        with ThreadPoolExecutor(1) as worker:
            job = worker.submit(self._solver.compute, expect_interrupt=True)
            model = result_of(job, self._solver.interrupt, self._deadline)
        if model is None:
            return None
        literals = set(model)
        tasks = (self._read(task, literals) for task in self.rulebook.tasks)
        return replace(self.rulebook, tasks=tuple(tasks))

    def _firing(self, question: Question, values: Values) -> Callable[[str, int], Formula]:
        """How each rule of a question fires. A copy has its original's roles."""

        @cache
        def firing(name: str, rule_id: int) -> Formula:
            task, renamed = question.copies.get(name, Copy(name, {}))
            rule = self.rulebook.task(task).rule_by_id[rule_id]
            return self.fires(task, rule, lambda concept: values(renamed.get(concept, concept)))

        return firing

    def _roles_of(self, task: str, rule: Rule) -> Mapping[str, tuple[Formula, Formula]]:
        """For each concept, the unknowns that say it is positive, and negative, in the rule."""
        if (task, rule.id) not in self._roles:
            roles = self._roles[task, rule.id] = {}
            editable = False
            for concept in self.rulebook.concepts:
                roles[concept] = (
                    _unknown("+", task, rule.id, concept),
                    _unknown("-", task, rule.id, concept),
                )
                plus, minus = map(self._clauses.literal, roles[concept])
                self._clauses.add([-plus, -minus])
                not_as = {"positive": [-plus], "negative": [-minus], "irrelevant": [plus, minus]}
                was = role_of(concept, rule)
                for literal in not_as[was]:  # Of the two for "irrelevant", one at most is given up.
                    self._solver.add_clause([-literal], weight=1)
                for role in (role for role in ROLES if role != was):
                    if self._allowed(task, rule.id, concept, role):
                        editable = True
                    else:
                        self._clauses.add(not_as[role])
            if self._allow_dropping:
                (self.prefer if editable else self.require)(~self.dropped(task, rule.id))
        return self._roles[task, rule.id]

    def _read(self, task: Task, model: AbstractSet[int]) -> Task:
        def true(unknown: Formula) -> bool:
            return self._clauses.literals.get(unknown) in model

        def edited(rule: Rule) -> Rule:
            roles = self._roles.get((task.name, rule.id))
            if roles is None:
                return rule
            if self._allow_dropping and true(self.dropped(task.name, rule.id)):
                return Rule(rule.id, never=True, metadata=rule.metadata)
            positive, negative = (
                _in_place(before, [concept for concept in roles if true(roles[concept][side])])
                for side, before in enumerate((rule.positive, rule.negative))
            )
            return replace(rule, positive=positive, negative=negative)

        return Task(task.name, tuple(map(edited, task.rules)))


def _in_place(before: tuple[str, ...], after: Iterable[str]) -> tuple[str, ...]:
    """The new literals in the order of the old, so that the rulebook diffs well."""
    now = dict.fromkeys(after)
    return tuple(dict.fromkeys([*(concept for concept in before if concept in now), *now]))


def _rewritten(formula: Formula, meaning: Callable[[Formula], Formula]) -> Formula:
    return substitute(formula, {p: meaning(p) for p in parts([formula]) if p.op in ATOMS})
