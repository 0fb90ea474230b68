"""A rulebook whose roles are unknowns, in a MaxSAT solver that minimises their changes."""

from collections.abc import Callable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count

from pysat.examples.rc2 import RC2
from pysat.formula import WCNF

from cmr_verify.checking.questions import Question
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import group_constraint, selection
from cmr_verify.engines.solver import Solver
from cmr_verify.engines.worker import result_of
from cmr_verify.errors import UnknownError
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import (
    FALSE,
    TRUE,
    Formula,
    conjunction,
    disjunction,
    node,
)
from cmr_verify.logic.pairs import Copy
from cmr_verify.logic.scope import Scope
from cmr_verify.repairing.cubes import Cube, Shares, cube_of, with_body
from cmr_verify.repairing.results import ROLES, Role, role_of
from cmr_verify.repairing.selections import (
    Values,
    as_written,
    guards_of,
    is_guard,
    rewritten,
    when_selected,
)
from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Task

Allowed = Callable[[str, int, str, Role], bool]  # May this task's rule give a concept this role?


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
        self._plain = Solver(deadline)  # Has what is required, and no costs.
        self._clauses = Clauses(self._add)
        self._clauses.deadline = deadline
        self._roles: dict[tuple[str, int], dict[str, tuple[Formula, Formula]]] = {}
        self._inputs = count()

    def require(self, formula: Formula) -> None:
        self._clauses.require(formula)

    def prefer(self, formula: Formula, weight: int = 1) -> None:
        """Make it cost this much if the formula is false."""
        wish = self._clauses.fresh()  # The solver loses a weight on a literal that it has given up.
        self._clauses.add([-wish, self._clauses.literal(formula)])
        self._solver.add_clause([wish], weight=weight)

    @property
    def least_cost(self) -> int:
        """What the search has shown so far: nothing that meets the requirements costs less."""
        return int(self._solver.cost)

    def limit_effort(self, propagations: int) -> None:
        """From now on, `cheapest` gives up after this much work in all."""
        self._solver.oracle.prop_budget(propagations)

    def may_edit(self, task: str, rule: Rule) -> bool:
        """Whether any role of this rule may change."""
        return not self._stays(rule) and any(
            self._allowed(task, rule.id, concept, role)
            for concept in self.rulebook.concepts
            for role in ROLES
            if role != role_of(concept, rule)
        )

    def dropped(self, task: str, rule_id: int) -> Formula:
        """The rule has become a `never` rule."""
        return _unknown("dropped", task, rule_id) if self._allow_dropping else FALSE

    def fires(self, task: str, rule: Rule, values: Values) -> Formula:
        """The edited rule, which is no guard, fires on an input."""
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
        """Under the edited rules, these may be selected on this input, and make a formula true."""
        values = constants(decision.concepts)
        firing = partial(self._firing, question)
        return when_selected(formula, question.rulebook, decision.selected, firing, values)

    def speaks_for_all(self, question: Question) -> bool:
        """Whether `at` is right for every repair, although the question is about one candidate.

        Under guards, one of two inputs spells out the rules, and a dropped rule changes its rank.
        """
        if not question.rulebook.guarded:
            return True
        return not question.copies and all(
            old.never == new.never
            for tasks in zip(self.rulebook.tasks, question.rulebook.tasks, strict=True)
            for old, new in zip(tasks[0].rules, tasks[1].rules, strict=True)
        )

    def alike_at(self, question: Question, decision: Decision) -> Formula:
        """On this input, each edited rule does what it does in the question's rulebook."""
        values, alike = constants(decision.concepts), []
        for name in decision.selected:
            task = question.copies.get(name, Copy(name, {})).task
            for rule in question.rulebook.task(name).rules:
                if not self._stays(self.rulebook.task(task).rule_by_id[rule.id]):
                    firing = self._firing(question, name, rule, values)
                    dropped = self.dropped(task, rule.id)
                    alike.append(firing if rule.fires(decision.concepts) else ~firing)
                    alike.append(dropped if rule.never else ~dropped)
        return conjunction(alike)

    def somewhere(self, goal: Formula, question: Question, values: Values | None = None) -> Formula:
        """True for some values of new unknowns when the edited theory has a model of the goal."""
        number, theory = next(self._inputs), question.rulebook
        if theory.guarded and not question.copies:  # Another repair may keep a dropped rule.
            theory = replace(theory, tasks=self.rulebook.tasks)
        tasks = theory.in_order(Scope([goal], theory).tasks)
        definitions = [
            *map(group_constraint, theory.groups),
            *map(selection, map(theory.task, tasks)),
        ]

        def value(name: str) -> Formula:
            if values is None or name in theory.task_by_name:
                return _unknown(number, name)
            return values(name)

        def meaning(part: Formula) -> Formula:
            if part.op == "fires":
                name, rule_id = part.label
                return self._firing(question, name, theory.task(name).rule_by_id[rule_id], value)
            return _unknown(number, part.label) if part.op == "selected" else value(part.label)

        return rewritten(conjunction([goal, *definitions, *guards_of(theory, tasks)]), meaning)

    def cheapest(self) -> Rulebook | None:
        """The rulebook of least cost that meets all that is required, if there is one."""
        with ThreadPoolExecutor(1) as worker:
            job = worker.submit(self._solver.compute, expect_interrupt=True)
            model = result_of(job, self._solver.interrupt, self._deadline)
        if model is None:
            if self._solver.oracle.get_status() is None:
                raise UnknownError("the search for a cheaper repair was given up")
            return None
        literals = set(model)
        tasks = (self._read(task, literals) for task in self.rulebook.tasks)
        return replace(self.rulebook, tasks=tuple(tasks))

    def objection(self, task: Task, rule: Rule) -> tuple[Cube, Cube] | None:
        """Why an edited task is known to be in no repair, if it is.

        While its other rules stay, this one cannot have all the first literals and lack the second.
        """
        original = self.rulebook.task(task.name).rule_by_id
        assumed, facts = [], {}
        for each in (each for each in task.rules if not self._stays(original[each.id])):
            roles, cube = self._roles_of(task.name, original[each.id]), cube_of(each)
            dropped = self._clauses.literal(self.dropped(task.name, each.id))
            assumed.append(dropped if each.never else -dropped)
            for concept in () if each.never else roles:
                for value, unknown in zip((True, False), roles[concept], strict=True):
                    variable = self._clauses.literals[unknown]
                    assumed.append(variable if (concept, value) in cube else -variable)
                    if each is rule:
                        facts[variable] = concept, value
        if self._plain.allows(assumed):
            return None
        core = self._plain.core()
        present, absent = (
            frozenset(facts[sign * literal] for literal in core if sign * literal in facts)
            for sign in (1, -1)
        )
        return present, absent

    def wider_than(self, candidate: Rulebook, shares: Shares) -> Formula:
        """Some rule has shed a literal of the candidate's, and has no stronger one in its place."""

        def ways() -> Iterator[Formula]:
            for (task, rule_id), roles in self._roles.items():
                rule, kept = candidate.task(task).rule_by_id[rule_id], ~self.dropped(task, rule_id)
                if rule.never:
                    yield kept
                for fact in sorted(cube_of(rule)):
                    stronger = (roles[c][not value] for c, value in shares.implying(fact))
                    yield kept & ~disjunction(stronger)

        return disjunction(ways())

    def _stays(self, rule: Rule) -> bool:
        return rule.never or is_guard(rule, self.rulebook)

    def _add(self, clause: list[int]) -> None:
        self._solver.add_clause(clause)
        self._plain.add(clause)

    def _firing(self, question: Question, name: str, rule: Rule, values: Values) -> Formula:
        """How a rule of a question fires. A copy has its original's roles."""
        task, renamed = question.copies.get(name, Copy(name, {}))
        original = self.rulebook.task(task).rule_by_id[rule.id]
        if self._stays(original):
            return as_written(name, rule, values)
        return self.fires(task, original, lambda concept: values(renamed.get(concept, concept)))

    def _roles_of(self, task: str, rule: Rule) -> Mapping[str, tuple[Formula, Formula]]:
        """For each concept, the unknowns that say it is positive, and negative, in the rule."""
        if (task, rule.id) not in self._roles:
            roles = self._roles[task, rule.id] = {}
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
                    if not self._allowed(task, rule.id, concept, role):
                        self._clauses.add(not_as[role])
            if self._allow_dropping:
                kept = ~self.dropped(task, rule.id)
                (self.prefer if self.may_edit(task, rule) else self.require)(kept)
        return self._roles[task, rule.id]

    def _read(self, task: Task, model: AbstractSet[int]) -> Task:
        def true(unknown: Formula) -> bool:
            return self._clauses.literals.get(unknown) in model

        def edited(rule: Rule) -> Rule:
            roles = self._roles.get((task.name, rule.id))
            if roles is None:
                return rule
            if self._allow_dropping and true(self.dropped(task.name, rule.id)):
                # With priority 0, it would let the selector say no where it could not before.
                priority = -1 if rule.priority else 0
                return Rule(rule.id, never=True, metadata=rule.metadata, priority=priority)
            facts = [(c, not side) for c in roles for side in (0, 1) if true(roles[c][side])]
            return with_body(rule, facts, self.rulebook)

        return replace(task, rules=tuple(map(edited, task.rules)))
