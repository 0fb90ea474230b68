"""How two rulebooks differ in what they allow.

A rulebook allows an input's decisions exactly when each task can take its value, given the tasks
that its guards name, and each class set has one class where it has a candidate. So decisions that
only one rulebook allows break one of these conditions in the other, and each is asked about.
"""

from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from functools import cached_property
from typing import NamedTuple

from cmr_verify.analysis.allowing import Allowing, forcing
from cmr_verify.analysis.results import Diff, Difference
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.solver import Solver
from cmr_verify.errors import InputError, InternalError
from cmr_verify.logic.formula import (
    TRUE,
    Formula,
    atom,
    conjunction,
    disjunction,
    literal,
    names_in,
    node,
)
from cmr_verify.rulebook.guards import allowed
from cmr_verify.rulebook.model import ClassSet, Rulebook

_WEIGHTS = ("weights_sha256", "selector_sha256", "trees_sha256")  # In a rulebook's metadata.
_NOT_COMPARED = (
    "which of the allowed decisions each model makes if its rules leave it a choice",
    "how each model predicts its concepts",
)


def compare(old: Rulebook, new: Rulebook, deadline: Deadline) -> Diff:
    """The differences, and what a comparison of rulebooks leaves open."""
    for name in sorted(old.numbers.keys() & new.numbers.keys()):
        was, now = (book.definitions.get(name, "a column") for book in (old, new))
        if was != now:
            raise InputError(
                f'"{name}" is {was} in one rulebook, and {now} in the other',
                "their rules cannot be compared by that name: rename it in one of them",
            )
    named = [key for key in _WEIGHTS if key in old.metadata and key in new.metadata]
    weights_differ = any(old.metadata[key] != new.metadata[key] for key in named)
    found = differences(with_cuts_of(old, new), with_cuts_of(new, old), deadline)
    return Diff(tuple(found), _NOT_COMPARED, weights_differ)


def with_cuts_of(rulebook: Rulebook, other: Rulebook) -> Rulebook:
    """A number that both have is one number, wherever each of them cuts it."""
    shared = (number for name, number in other.numbers.items() if name in rulebook.numbers)
    return rulebook.with_thresholds(cut for number in shared for cut in number.cuts)


def differences(old: Rulebook, new: Rulebook, deadline: Deadline) -> Iterator[Difference]:
    """Tasks are compared on the inputs that both admit. A concept that one lacks is free there."""
    names = dict.fromkeys([*new.concepts, *old.concepts, *new.position, *old.position])
    order = {name: place for place, name in enumerate(names)}
    before, after = Allowing(old), Allowing(new)
    ways = (
        _Way(after, before, True, order, deadline),
        _Way(before, after, False, order, deadline),
    )
    for way in ways:
        yield from way.of_inputs()
    for name in dict.fromkeys([*old.task_by_name, *new.task_by_name]):
        if name not in old.task_by_name or name not in new.task_by_name:
            yield Difference(name in new.task_by_name, name)
            continue
        for value in (True, False):
            for way in ways:
                yield from way.of_task(name, value)
    for way in ways:
        yield from way.of_classes()


class _Example(NamedTuple):
    true: set[str]  # Concepts and tasks.
    concepts: tuple[str, ...]
    essential: Mapping[str, bool]


class _Way:
    """Looks for what one rulebook allows and the other does not."""

    def __init__(
        self,
        one: Allowing,
        other: Allowing,
        possible: bool,
        order: Mapping[str, int],
        deadline: Deadline,
    ) -> None:
        self._one, self._other, self._possible = one, other, possible
        self._order, self._deadline = order, deadline
        self._books = one.rulebook, other.rulebook
        self._both = one.valid & other.valid

    def of_inputs(self) -> Iterator[Difference]:
        book, other = self._books
        if found := self._example(_solver(self._one.valid), self._one.valid, ~self._other.valid):
            _confirm(book.admits(found.true) and not other.admits(found.true))
            yield Difference(self._possible, None, None, found.concepts, found.essential)
        if hidden := _hidden(other).intersection(book.concepts) - _hidden(book) - book.added:
            yield Difference(self._possible, reads=tuple(other.in_order(hidden)))

    def of_task(self, name: str, value: bool) -> Iterator[Difference]:
        book, other = self._books
        only = self._one.can(name, value) & ~self._other.can(name, value)
        if name in book.guarded or name in other.guarded:
            found = self._decided(only, literal(name, value))
        else:
            found = self._example(_solver(self._both), self._both, only)
        if found:
            giving = _giving(book, name, value, found.true)
            _confirm(bool(giving) and not _giving(other, name, value, found.true))
            _confirm(book.admits(found.true) and other.admits(found.true))
            rule = giving[0] if value or name not in book.class_of else None
            yield Difference(self._possible, name, value, found.concepts, found.essential, rule)

    def of_classes(self) -> Iterator[Difference]:
        book, other = self._books
        for classes in other.classes:
            if not all(name in book.task_by_name for name in classes.tasks):
                continue
            for several, goal in zip((True, False), _breaches(self._other, classes), strict=True):
                if found := self._decided(goal, TRUE):
                    count = len(found.true.intersection(classes.tasks))
                    candidates = allowed(other.unit_of[classes.tasks[0]], found.true)
                    _confirm(count > 1 if several else not count and bool(candidates))
                    yield Difference(
                        self._possible, None, several, *found[1:], classes=classes.name
                    )

    @cached_property
    def _linked(self) -> dict[str, Allowing]:
        """The tasks that guards tie together, each with the rulebook that gives it its value."""
        book = self._books[0]
        tasks = {name for each in self._books for name in each.needed(each.guarded)}
        return {
            name: self._one if name in book.task_by_name else self._other
            for name in sorted(tasks.difference(book.concepts), key=self._order.__getitem__)
        }

    @cached_property
    def _decisions(self) -> tuple[Solver, Formula]:
        """That those tasks are decided as the first rulebook allows, and a solver that knows it."""
        conditions = [
            literal(name, value).implies(allowing.can(name, value))
            for name, allowing in self._linked.items()
            for value in (True, False)
        ]
        conditions += [~b for each in self._books[0].classes for b in _breaches(self._one, each)]
        return _solver(self._both), conjunction(conditions)

    def _decided(self, goal: Formula, fact: Formula) -> _Example | None:
        solver, decisions = self._decisions
        found = self._example(solver, self._both, goal, decisions, fact)
        for name, allowing in self._linked.items() if found else ():
            assert found is not None
            _confirm(bool(_giving(allowing.rulebook, name, name in found.true, found.true)))
        return found

    def _example(
        self, solver: Solver, required: Formula, goal: Formula, *more: Formula
    ) -> _Example | None:
        """A model of all the formulas, and a part of it that forces the goal."""
        self._deadline.check()
        model = solver.solve([goal, *more], self._deadline)
        if isinstance(model, Unsat):
            return None
        place = self._order.__getitem__
        names = names_in(required, goal, *more)
        true = model.true_among({name: solver.literal(atom(name)) for name in names})
        telling = sorted(names_in(required, goal), key=place)
        concepts = true.intersection(self._books[0].concepts + self._books[1].concepts)
        essential = forcing(solver, goal, telling, true, self._deadline)
        return _Example(true, tuple(sorted(concepts, key=place)), essential)


def _solver(required: Formula) -> Solver:
    solver = Solver()
    solver.require(required)
    return solver


def _breaches(allowing: Allowing, classes: ClassSet) -> tuple[Formula, Formula]:
    """Several classes are true; and none is, although there is a candidate."""
    members = tuple(map(atom, classes.tasks))
    candidate = disjunction(allowing.can(name, True) for name in classes.tasks)
    return ~node("at_most", members, 1), candidate & ~disjunction(members)


def _hidden(rulebook: Rulebook) -> set[str]:
    inputs = rulebook.selector.inputs if rulebook.selector else None
    own = set(rulebook.concepts) - rulebook.added
    return own.difference(inputs) if isinstance(inputs, tuple) else set()


def _giving(rulebook: Rulebook, name: str, value: bool, true: AbstractSet[str]) -> list[int]:
    """The rules by which a task may take a value, read off the rulebook itself."""
    unit, task = rulebook.unit_of[name], rulebook.task(name)
    picks = allowed(unit, true)
    own = [rule for owner, rule in picks if owner is task]
    if len(unit) > 1 and (not picks or len(own) < len(picks)):
        own += [rule for rule in task.rules if rule.never]
    return [rule.id for rule in own if rule.fires(true) == value]


def _confirm(replays: bool) -> None:
    if not replays:
        raise InternalError("a witness of a difference does not replay on the rulebooks")
