"""The engine of `--selector exact` for trees.

A question is put to three methods in turn. A logical engine gets the guards, and what each tree
shows by itself. A local search looks for a witness. An integer program settles the rest.

A proof allows for every rounding of the scores. A witness is what the trees really decide.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import cached_property

import numpy as np

from cmr_verify import flags
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import group_constraint, groups_of, task_definition, without_fires
from cmr_verify.engines import make_engine
from cmr_verify.engines.base import Answer, Engine, Unknown, Unsat
from cmr_verify.errors import InputError, UnknownError
from cmr_verify.logic.cnf import conjuncts
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import Formula, atom, conjunction, parts, selected, substitute
from cmr_verify.logic.pairs import Copy
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.selecting import choose
from cmr_verify.rulebook.guards import allowed
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.trees.contests import Contest, Contests, Inputs, Margin
from cmr_verify.trees.ensemble import Floats, Mask
from cmr_verify.trees.regions import Regions
from cmr_verify.trees.search import Dial, Search, dials
from cmr_verify.trees.selector import TreeSelector
from cmr_verify.trees.solving import Program

ATTEMPTS = 2  # Of the local search, for each way to meet the goals.
_PAIR_FACTOR = 4  # Times as many for two inputs, on which the solver is slow.
_MOST_SELECTIONS = 4  # Ways to meet the goals that the search tries.
_ONLY_NEAR_TIES = Unknown(
    "the answer rests on inputs where the trees' scores are within rounding error of each other",
    "a guard would settle those inputs",
)


class TreeEngine(Engine):
    """An engine whose selector is an ensemble: of the rules that guards allow, the best one wins.

    `name` is that of the logical engine. `copies` are the tasks that stand for a second input.
    """

    selector_is_real = True

    def __init__(
        self,
        name: str,
        rulebook: Rulebook,
        assumptions: Sequence[Formula],
        trees: TreeSelector,
        copies: Mapping[str, Copy],
    ) -> None:
        if trees.rulebook.groups and not rulebook.groups:
            hint = f"leave out {flags.no_groups}, or check with the free selector"
            raise InputError("trees decide only on inputs that meet the groups", hint)
        super().__init__(rulebook, assumptions)
        self._ensemble, self._known_trends = trees.ensemble, trees.trends
        self._renamed = next(iter(copies.values())).renamed if copies else {}
        self._contests = Contests(rulebook, trees, copies)
        self._logic = make_engine(name, self._contests.rulebook, assumptions)
        self._paired: Formula | None = None

    def scope(self, goals: Iterable[Formula]) -> Scope:
        scope = super().scope(goals)
        if scope.tasks:
            scope.direct.update(self.rulebook.concepts)
        return scope

    def choices(self, task: str, decision: Decision) -> list[int]:
        unit, errors = self.rulebook.unit_of[task], self._ensemble.errors
        scores = self._scores(task, decision.concepts, np.float64)
        rules = allowed(unit, decision.true)
        columns = [self._contests.column(owner.name, rule) for owner, rule in rules]

        def may_beat(place: int, rival: int) -> bool:
            one, other = columns[place], columns[rival]
            lead = (
                scores[one] - scores[other] + (errors[one] + errors[other] if one != other else 0)
            )
            return bool(lead >= 0 if place <= rival else lead > 0)

        places = range(len(rules))
        winners = [rules[p] for p in places if all(may_beat(p, rival) for rival in places)]
        found = [rule.id for owner, rule in winners if owner.name == task]
        if len(unit) > 1 and {owner.name for owner, _ in winners} != {task}:
            found.append(next(rule.id for rule in self.rulebook.task(task).rules if rule.never))
        return found

    def firm_model(
        self, goal: Formula, known: Decision, deadline: Deadline
    ) -> Decision | Unknown | None:
        """A model of the goal that no rounding can undo, or None. `known` is some model of it."""
        if self._is_firm(known):
            return known
        try:
            program = self._program([goal], self._lemmas([goal], deadline), deadline)
            return self._firm_solution(program, [goal])
        except UnknownError as error:
            return Unknown(error.message, error.hint)

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        scope = self.scope(goals)
        answer = self._logic.solve(goals, deadline)
        if not isinstance(answer, Decision):
            return answer
        if not scope.tasks:
            return Decision(answer.concepts.intersection(self.rulebook.concepts), {}, {})
        lemmas = self._lemmas(goals, deadline)
        selections = self._selections([*goals, *lemmas], scope, deadline)
        if not selections:
            return Unsat(goals)
        if found := self._searched(goals, selections, deadline):
            return found
        program = self._program(goals, lemmas, deadline)
        if (true := program.solve(self.rulebook.concepts)) is None:
            return Unsat(goals)
        found = self._replayed(goals, true)
        if found and self._is_firm(found):
            return found
        try:
            return self._firm_solution(program, goals) or found or _ONLY_NEAR_TIES
        except UnknownError as error:
            return found or Unknown(error.message, error.hint)

    # What each tree shows by itself

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self._ensemble, self.rulebook)

    def _choices(self, goals: Sequence[Formula]) -> list[Formula]:
        units = self.rulebook.units_of(self.scope(goals).tasks)
        return [self._contests.choice[unit[0].name] for unit in units]

    def _contests_in(self, goals: Sequence[Formula]) -> dict[Contest, Formula]:
        named = set(parts(self._choices(goals)))
        return {contest: won for contest, won in self._contests.atoms.items() if won in named}

    def _lemmas(self, goals: Sequence[Formula], deadline: Deadline) -> list[Formula]:
        """Formulas that are true of the trees wherever the goals and the assumptions are."""
        if self._paired is None:
            self._paired = conjunction(self._trends(deadline) if self._renamed else ())
        return [*self._choices(goals), self._paired, *self._bounds(goals, deadline)]

    def _reached(self, goals: Sequence[Formula], deadline: Deadline) -> dict[Inputs, Mask]:
        """For each input, the leaves that are left by the concepts that the question fixes."""
        stated = conjuncts(conjunction([*goals, *self.assumptions]))
        facts = {part.label: value for part, value in stated if part.op == "name"}
        reached = {}
        for inputs in {contest.inputs for contest in self._contests_in(goals)}:
            renamed = {} if inputs == self._ensemble.inputs else self._renamed
            names = ((own, renamed.get(own, own)) for own in self.rulebook.concepts)
            region = self._regions.where({own: facts[fed] for own, fed in names if fed in facts})
            reached[inputs] = self._regions.reached(region, deadline)
        return reached

    def _bounds(self, goals: Sequence[Formula], deadline: Deadline) -> Iterator[Formula]:
        """The contests that are settled even if each tree may end at its best or its worst leaf."""
        reached, roots = self._reached(goals, deadline), self._ensemble.tree_starts[:-1]
        for contest, won in self._contests_in(goals).items():
            deadline.check()
            weights, offset, slack = Margin.of(self._ensemble, contest.one, contest.other)
            leaves = reached[contest.inputs]
            least = np.minimum.reduceat(np.where(leaves, weights, weights.max()), roots).sum()
            most = np.maximum.reduceat(np.where(leaves, weights, weights.min()), roots).sum()
            if offset + least >= slack:
                yield won
            if offset + most < -slack:
                yield ~won

    def _trends(self, deadline: Deadline) -> Iterator[Formula]:
        """A contest that is won stays won if no tree turns against it.

        Rounded addition keeps order, so this needs no allowance for rounding.
        """
        renamed, first = self._renamed, self._ensemble.inputs
        second = tuple(renamed.get(name, name) for name in first)
        if second == first:
            return
        copy = {atom(name): atom(other) for name, other in renamed.items()}
        valid = [
            substitute(group_constraint(g), dict(copy)) for g in groups_of(renamed, self.rulebook)
        ]
        atoms = self._contests.atoms
        for only_up in (False, True):
            key = self.rulebook.groups, frozenset(renamed), only_up
            if key not in self._known_trends:
                self._known_trends[key] = self._regions.trend(renamed.keys(), only_up, deadline)
            rises, falls = self._known_trends[key]
            for (inputs, one, other), before in atoms.items():
                if inputs == first:
                    after = atoms[Contest(second, one, other)]
                    # A derived number that falls does no harm if these scores do not read it.
                    read = self._regions.read_by(one) | self._regions.read_by(other)
                    rising = [a.implies(b) for a, b in copy.items() if only_up and a.label in read]
                    premise = conjunction([*valid, *rising])
                    if not falls[one] and not rises[other]:
                        yield (premise & before).implies(after)
                    if not rises[one] and not falls[other]:
                        yield (premise & after).implies(before)

    # Witnesses

    def _selections(
        self, goals: Sequence[Formula], scope: Scope, deadline: Deadline
    ) -> list[Decision]:
        """A few models that select different rules. The trees may give none of them."""
        found: list[Decision] = []
        asked = list(goals)
        while len(found) < _MOST_SELECTIONS:
            if (model := self._logic.model(asked, deadline)) is None:
                break
            picks = {task: model.selected[task] for task in self.rulebook.in_order(scope.tasks)}
            found.append(Decision(model.concepts, picks, {y: model.tasks[y] for y in picks}))
            asked.append(~conjunction(selected(*pick) for pick in picks.items()))
        return found

    @cached_property
    def _dials(self) -> list[Dial]:
        return dials(self.rulebook, self._renamed)

    def _searched(
        self, goals: Sequence[Formula], selections: Sequence[Decision], deadline: Deadline
    ) -> Decision | None:
        if not self._dials:
            return None
        asked = [*goals, *self.assumptions]
        searches = [
            Search(self.rulebook, self._ensemble, self._contests, self._dials, asked, wanted)
            for wanted in selections
        ]
        for search in searches * (ATTEMPTS * (_PAIR_FACTOR if self._renamed else 1)):
            if (point := search.attempt(deadline)) is not None:
                true = np.flatnonzero(search.plainest(point, deadline))
                if found := self._replayed(goals, {self.rulebook.concepts[at] for at in true}):
                    return found
        return None

    def _scores(self, task: str, true: AbstractSet[str], dtype: type | None = None) -> Floats:
        fed = np.array([[name in true for name in self._contests.inputs(task)]], np.bool_)
        scores: Floats = self._ensemble.scores(fed, dtype)[0]
        return scores

    def _replayed(self, goals: Sequence[Formula], true: AbstractSet[str]) -> Decision | None:
        """What the trees and the guards decide on an input, if that meets the question."""
        rulebook, logits, rule_ids = self.rulebook, [], []
        for task in rulebook.tasks:
            scores = self._scores(task.name, true)
            logits += [scores[self._contests.column(task.name, rule)] for rule in task.rules]
            rule_ids += [rule.id for rule in task.rules]
        row = np.array([[name in true for name in rulebook.concepts]], np.bool_)
        chosen = choose(rulebook, row, np.array([logits]))
        needed = self.scope(goals).tasks
        places = {task.name: at for at, task in enumerate(rulebook.tasks) if task.name in needed}
        decision = Decision(
            frozenset(true),
            {task: rule_ids[chosen.selected[0, at]] for task, at in places.items()},
            {task: bool(chosen.tasks[0, at]) for task, at in places.items()},
        )
        is_model = evaluate(conjunction([*goals, *self.assumptions]), rulebook, decision)
        return decision if is_model else None

    def _is_firm(self, decision: Decision) -> bool:
        return all(len(self.choices(task, decision)) == 1 for task in decision.selected)

    # The integer program

    def _program(
        self, goals: Sequence[Formula], lemmas: Sequence[Formula], deadline: Deadline
    ) -> Program:
        rulebook = self.rulebook
        program = Program(self._ensemble, self._reached(goals, deadline), deadline)
        for group in rulebook.groups:
            program.require(group_constraint(group))
        for unit in rulebook.units_of(self.scope(goals).tasks):
            for task in unit:
                program.require(task_definition(task))
            if unit[0].name in rulebook.guarded:
                program.require(guard_constraint(unit))
        for formula in (*goals, *self.assumptions, *lemmas):
            program.require(without_fires(formula, rulebook))
        for contest, won in self._contests_in(goals).items():
            program.define(contest, won)
        return program

    def _firm_solution(self, program: Program, goals: Sequence[Formula]) -> Decision | None:
        """A solution in which every contest that the selections rest on is clear."""
        choices = conjunction(self._choices(goals))
        idle = {
            contest: substitute(choices, {won: ~won})
            for contest, won in self._contests_in(goals).items()
        }
        program.forbid_near_ties(idle)
        true = program.solve(self.rulebook.concepts)
        found = None if true is None else self._replayed(goals, true)
        return found if found and self._is_firm(found) else None
