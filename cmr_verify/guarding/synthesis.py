"""From property files to guards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cmr_verify.checking.runner import Options, require_checkable, run_check
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import allowed
from cmr_verify.engines.solver import FactSolver
from cmr_verify.errors import InternalError, UnknownError
from cmr_verify.guarding.arranging import Part, choices, new_class_sets, parts_of
from cmr_verify.guarding.behaviours import Template, facts_of, unused_mark
from cmr_verify.guarding.building import MOST_OF_A_PART, Builder, StuckError, TooLargeError
from cmr_verify.guarding.clashes import no_right_decision, require_possible_covers
from cmr_verify.guarding.requirements import Requirement, Specification, built_in
from cmr_verify.guarding.results import Guard, Guards
from cmr_verify.language.properties import PropertyFile
from cmr_verify.logic.formula import disjunction, names_in
from cmr_verify.rulebook.model import ClassSet, Rule, Rulebook, Task

# Sparing the inputs that break assumptions may multiply the guards by this much, and no more.
_FOR_ASSUMPTIONS = 8


def build_guards(
    rulebook: Rulebook,
    files: Sequence[PropertyFile],
    *,
    defaults: Sequence[str] = (),
    timeout: float | None = None,
) -> Guards:
    """Guards under which the files hold whatever rules are learned at priority 0.

    A class set that needs a default class gets the first of `defaults` that it has. Raises
    `UnmeetableError`, `InputError` past the limit on their number, and `UnknownError` out of time.
    """
    return guards_for_rules(_with_any_rules(rulebook), files, defaults, timeout, rulebook)


def guards_for_rules(
    rulebook: Rulebook,
    files: Sequence[PropertyFile],
    defaults: Sequence[str] = (),
    timeout: float | None = None,
    described: Rulebook | None = None,
) -> Guards:
    """As `build_guards`, but only those that the rulebook's present rules need."""
    deadline = Deadline(timeout)
    specification = Specification(described or rulebook, files, deadline)
    for file in specification.files:
        require_checkable(replace(file, checks=[]), rulebook)
    found = list(choices(rulebook, specification.requirements, deadline))
    classes, guards = new_class_sets(rulebook, found), None
    if classes:
        # A class set binds every input, also one that is assumed away, where it may be too much.
        with suppress(StuckError):
            guards = _built(rulebook, specification, found, classes, defaults, deadline)
    try:
        guards = guards or _built(rulebook, specification, found, [], defaults, deadline)
    except StuckError as error:
        raise no_right_decision(specification, error.facts, deadline) from None
    require_possible_covers(specification, deadline)
    report = run_check(guards.added_to(rulebook), specification.files, Options(timeout=timeout))
    if report.exit_status == 3:
        raise UnknownError("guards were built, but time ran out while checking them")
    if not report.ok:
        raise InternalError("the guards do not pass their check")
    return guards


def _built(
    rulebook: Rulebook,
    specification: Specification,
    found: Sequence[list[Requirement]],
    classes: Sequence[ClassSet],
    defaults: Sequence[str],
    deadline: Deadline,
) -> Guards:
    template = Template(rulebook, classes)
    answering: dict[str, str | None] = dict.fromkeys(_never_abstaining(rulebook, deadline))
    reasons = {together[0].tasks: together[0].name for together in found}
    answering |= {each.tasks[0]: reasons[frozenset(each.tasks)] for each in classes}
    chosen = {(each.name, each.bare) for together in found for each in together}
    guards: list[Guard] = []
    warnings = list(specification.warnings)

    def build(part: Part, most: int) -> tuple[list[Guard], list[str]]:
        choosing = {each for each in part.requirements if (each.name, each.bare) in chosen}
        builder = Builder(template, part, choosing, answering, deadline)
        return builder.build(defaults, most), builder.warnings

    requirements = [*specification.requirements, *built_in(template.original)]
    for part in parts_of(template.original, requirements, specification.related):
        more, notes = _sparing_the_assumed(part, build, specification.hidden)
        guards += more
        warnings += notes
    place = rulebook.position
    guards.sort(
        key=lambda g: (place[g.task], g.priority, sorted((place[n], v) for n, v in facts_of(g)))
    )
    return Guards(
        tuple(guards), tuple(classes), tuple(specification.left), tuple(dict.fromkeys(warnings))
    )


def _sparing_the_assumed(
    part: Part, build: Callable[[Part, int], tuple[list[Guard], list[str]]], hidden: set[str]
) -> tuple[list[Guard], list[str]]:
    """Guards that leave alone the inputs that break assumptions, unless that costs too much."""
    bare = None
    if any(each.formula is not each.bare for each in part.requirements):
        with suppress(StuckError, TooLargeError):
            unassuming = [replace(each, formula=each.bare) for each in part.requirements]
            bare = build(Part(part.units, unassuming), MOST_OF_A_PART)
    if bare is None:
        return build(part, MOST_OF_A_PART)
    with suppress(TooLargeError):
        sparing = build(part, min(MOST_OF_A_PART, _FOR_ASSUMPTIONS * (1 + len(bare[0]))))
        if hidden & _read_by(sparing[0]) <= _read_by(bare[0]):
            return sparing
    warning = (
        "some guards also act on inputs that break the assumptions, where a property's formula "
        "would be false: to spare those inputs would take too many guards, or a hidden concept"
    )
    return bare[0], [*bare[1], warning]


def _read_by(guards: Sequence[Guard]) -> set[str]:
    return {name for guard in guards for name, _ in facts_of(guard)}


def _never_abstaining(rulebook: Rulebook, deadline: Deadline) -> Iterator[str]:
    """The first task of each class set that names a class on every input."""
    for unit in (unit for unit in rulebook.units if len(unit) > 1):
        answers = disjunction(allowed(unit).values())
        solver = FactSolver(rulebook, names_in(answers), deadline)
        if not solver.allows([-solver.literal(answers)]):
            yield unit[0].name


def _with_any_rules(rulebook: Rulebook) -> Rulebook:
    """In place of each task's rules of priority 0, `never` and a rule on a concept of its own."""
    mark = unused_mark(rulebook)

    def opened(task: Task) -> Task:
        last = max(task.rule_by_id)
        free = Rule(last + 1, (mark + task.name,)), Rule(last + 2, never=True)
        return replace(task, rules=(*(rule for rule in task.rules if rule.priority), *free))

    concepts = (*rulebook.concepts, *(mark + name for name in rulebook.task_by_name))
    return replace(rulebook, concepts=concepts, tasks=tuple(map(opened, rulebook.tasks)))
