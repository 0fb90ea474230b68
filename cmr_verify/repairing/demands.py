"""What a repair must meet. A demand looks at a candidate and, if that fails it, tells the sketch
something that is true of every valid repair and false of this candidate.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cmr_verify.checking.questions import Question, questions, theory_for
from cmr_verify.checking.verdicts import premise
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import rule_body
from cmr_verify.engines.base import Found, Unknown
from cmr_verify.engines.sat import SatEngine
from cmr_verify.errors import UnknownError
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import (
    TRUE,
    Formula,
    atom,
    conjunction,
    disjunction,
    fires,
    literal,
)
from cmr_verify.logic.scope import Scope
from cmr_verify.repairing.selections import as_written, when_selected
from cmr_verify.repairing.sketch import Sketch, constants
from cmr_verify.rulebook.guards import obeys
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.rulebook.numbers import missing_name

_VARIATIONS = 6  # Of each counterexample, so that an edit which dodges just that one is no use.


@dataclass
class Demands:
    """The properties and covers of some files, and the ways in which a repair could cheat."""

    sketch: Sketch
    files: Sequence[PropertyFile]
    deadline: Deadline
    # The claims that a candidate has failed, each with a counterexample.
    failed: dict[Formula, tuple[Question, Decision]] = field(default_factory=dict)
    _chance: random.Random = field(default_factory=lambda: random.Random(0))

    @cached_property
    def tasks(self) -> set[str]:
        """The tasks that the files mention. No other is worth editing."""
        checks = [check for file in self.files for check in file.checks]
        stated = [a for file in self.files for a in file.assumptions]
        formulas = [each.formula for each in (*stated, *(g for c in checks for g in c.given))]
        formulas += [f for check in checks for row in check.instances.formulas.columns for f in row]
        return Scope(formulas, self.sketch.rulebook).tasks

    def met_by(self, candidate: Rulebook) -> bool:
        """Whether it is a valid repair. If not, the sketch learns why."""
        stages: list[Callable[[Rulebook, PropertyFile], Iterator[Formula]]] = [
            self._properties,
            self._what_was_possible,
            self._same_inputs,
        ]
        for stage in stages:
            lessons = [lesson for file in self.files for lesson in stage(candidate, file)]
            for lesson in lessons:
                self.sketch.require(lesson)
            if lessons:
                return False
        return True

    def holds_at(self, claim: Formula, question: Question, decision: Decision) -> Formula:
        """The edited rules keep a claim on this input, with these rules selected."""
        return self._not_at(conjunction([~claim, *question.assumptions]), question, decision)

    def _not_at(self, formula: Formula, question: Question, decision: Decision) -> Formula:
        """Unless the sketch speaks for all repairs, the decision must make the formula true."""
        if self.sketch.speaks_for_all(question):
            return ~self.sketch.at(formula, question, decision)
        return ~self.sketch.alike_at(question, decision)

    def _properties(self, candidate: Rulebook, file: PropertyFile) -> Iterator[Formula]:
        for statement in (s for s in file.checks if s.kind == "property"):
            for question in questions(statement, file.assumptions, candidate):
                engine = SatEngine(question.rulebook, question.assumptions)
                answer = engine.first(question.claims.negated(), self.deadline)
                if isinstance(answer, Unknown):
                    raise UnknownError(*answer)
                if isinstance(answer, Found):
                    claim = question.claims[answer.member]
                    self.failed[claim] = question, answer.decision
                    for decision in self._variations(claim, question, answer.decision):
                        yield self.holds_at(claim, question, decision)

    def _variations(
        self, claim: Formula, question: Question, first: Decision
    ) -> Iterator[Decision]:
        """The counterexample, and others that differ from it in as much as chance allows."""
        yield first
        theory = question.rulebook
        broken = conjunction([~claim, *question.assumptions])
        for _ in range(_VARIATIONS):
            decision = first
            for concept in self._chance.sample(theory.concepts, len(theory.concepts) * 2 // 3):
                self.deadline.check()
                true, group = decision.concepts ^ {concept}, theory.group_of.get(concept)
                if group and group.kind != "ordered" and concept in true:
                    true = true.difference(group.concepts) | {concept}
                other = _decided(theory, true, first.selected)
                if other and (not group or group.admits(true)) and evaluate(broken, theory, other):
                    decision = other
            yield decision

    def _what_was_possible(self, candidate: Rulebook, file: PropertyFile) -> Iterator[Formula]:
        """Covers hold. Premises that could be met, and rules that could fire, still can."""
        original, candidate = (
            theory_for(file.assumptions, book) for book in (self.sketch.rulebook, candidate)
        )
        edited = [
            (old.name, rule.id)
            for old, new in zip(original.tasks, candidate.tasks, strict=True)
            for rule, now in zip(old.rules, new.rules, strict=True)
            if rule != now and not now.never
        ]
        assumed = [assumption.formula for assumption in file.assumptions]
        for rule in edited:
            claims = Family.of([fires(*rule)])
            present = [*assumed, *_missing_values(original)]
            unvetoed = [~rule_body(veto) for veto in original.task(rule[0]).vetoes]
            for setting in ([], assumed, present, *[[*present, *unvetoed]] * bool(unvetoed)):
                before, after = (Question(book, setting, claims) for book in (original, candidate))
                if not self._possible(claims[0], after) and self._possible(claims[0], before):
                    yield self.sketch.dropped(*rule) | self._somewhere(claims[0], after)
        for statement in file.checks:
            yield from self._not_emptied(statement, file, candidate)

    def _not_emptied(
        self, statement: Statement, file: PropertyFile, candidate: Rulebook
    ) -> Iterator[Formula]:
        books = (self.sketch.rulebook, candidate)
        for before, after in zip(
            *(questions(statement, file.assumptions, b) for b in books), strict=True
        ):
            if statement.kind == "cover":
                engine = SatEngine(after.rulebook, after.assumptions)
                lost = (c for c in after.claims if engine.model([c], self.deadline) is None)
                yield from (self._somewhere(claim, after) for claim in lost)
                continue
            supposed = disjunction(dict.fromkeys(map(premise, after.claims)))
            if not self._possible(supposed, after):
                goal = supposed if self._possible(supposed, before) else TRUE
                if not self._possible(goal, after):
                    yield self._somewhere(goal, after)

    def _possible(self, goal: Formula, question: Question) -> bool:
        engine = SatEngine(question.rulebook, question.assumptions)
        return engine.model([goal], self.deadline) is not None

    def _somewhere(self, goal: Formula, question: Question) -> Formula:
        return self.sketch.somewhere(conjunction([goal, *question.assumptions]), question)

    def _same_inputs(self, edited: Rulebook, file: PropertyFile) -> Iterator[Formula]:
        """Assumptions about rules or tasks admit the inputs that they did, no more and no fewer."""
        for given in dict.fromkeys([(), *(statement.given for statement in file.checks)]):
            original, candidate = (
                theory_for([*file.assumptions, *given], book)
                for book in (self.sketch.rulebook, edited)
            )
            assumed = conjunction(each.formula for each in (*file.assumptions, *given))
            tasks = Scope([assumed], original).tasks
            if all(original.task(task) == candidate.task(task) for task in tasks):
                continue
            question = Question(candidate, [], Family.of([assumed]))
            if gained := self._admitted_only_by(candidate, original, assumed):
                yield self._not_at(assumed, question, gained)
            if lost := self._admitted_only_by(original, candidate, assumed):
                yield self.sketch.somewhere(assumed, question, constants(lost.concepts))

    def _admitted_only_by(
        self, one: Rulebook, other: Rulebook, assumed: Formula
    ) -> Decision | None:
        """A decision that meets the assumptions, on an input where none of the other's does."""
        here, there = SatEngine(one, [assumed]), SatEngine(other, [assumed])
        goals: list[Formula] = []
        while (decision := here.model(goals, self.deadline)) is not None:
            facts = [literal(concept, concept in decision.concepts) for concept in one.concepts]
            if (match := there.model(facts, self.deadline)) is None:
                return decision
            goals.append(~when_selected(assumed, other, match.selected, as_written, atom))
        return None


def _missing_values(rulebook: Rulebook) -> Iterator[Formula]:
    """A number that is missing reaches no threshold, even where its group does not say so."""
    for group in rulebook.groups:
        if group.kind == "ordered" and (missing := missing_name(group.name)) in rulebook.concepts:
            yield atom(missing).implies(~atom(group.concepts[0]))


def _decided(theory: Rulebook, true: frozenset[str], picks: Mapping[str, int]) -> Decision | None:
    """The decision with these rules selected, if the guards allow it."""
    units, names = theory.units_of(picks.keys()), set(true)
    for unit in units:
        names |= {task.name for task in unit if task.rule_by_id[picks[task.name]].fires(names)}
    decision = Decision(true, picks, {name: name in names for name in picks})
    guarded = (unit for unit in units if unit[0].name in theory.guarded)
    return decision if all(obeys(unit, decision) for unit in guarded) else None
