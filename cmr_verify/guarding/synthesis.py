"""From property files to guards."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cmr_verify.checking.runner import Options, require_checkable, run_check
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import allowed
from cmr_verify.engines import make_engine
from cmr_verify.engines.solver import Fact, FactSolver
from cmr_verify.errors import InternalError, UnknownError
from cmr_verify.guarding.arranging import Part, choices, new_class_sets, parts_of
from cmr_verify.guarding.behaviours import Template, facts_of, unused_mark
from cmr_verify.guarding.building import Builder, Built, StuckError
from cmr_verify.guarding.clashes import no_right_decision, require_possible_covers
from cmr_verify.guarding.leaning import leaning_least
from cmr_verify.guarding.limits import TooLargeError
from cmr_verify.guarding.requirements import Requirement, Specification, built_in
from cmr_verify.guarding.results import Guard, Guards
from cmr_verify.guarding.stepwise import unit_by_unit
from cmr_verify.language.properties import PropertyFile
from cmr_verify.logic.arithmetic import lemma_formula
from cmr_verify.logic.formula import Formula, conjunction, disjunction, literal, names_in
from cmr_verify.rulebook.model import ClassSet, Rule, Rulebook, Task

LARGE_PART = 50  # With more units than this, a part is guarded one unit at a time.
MOST_LEMMAS = 500


def build_guards(
    rulebook: Rulebook,
    files: Sequence[PropertyFile],
    *,
    defaults: Sequence[str] = (),
    timeout: float | None = None,
) -> Guards:
    """Guards under which the files hold whatever rules are learned at priority 0.

    They hold on inputs that break the assumptions too, except where the statements clash there.
    A class set that needs a default class gets the first of `defaults` that it has. Raises
    `UnmeetableError`, `InputError` past the limit on their number, and `UnknownError` out of time.
    """
    opened, deadline = _with_any_rules(rulebook), Deadline(timeout)
    specification = Specification(rulebook, files, deadline)
    guards = guards_for_rules(opened, specification, defaults, deadline)
    report = run_check(guards.added_to(opened), specification.files, Options(timeout=timeout))
    if report.exit_status == 3:
        raise UnknownError("guards were built, but time ran out while checking them")
    if not report.ok:
        raise InternalError("the guards do not pass their check")
    return guards


def guards_for_rules(
    rulebook: Rulebook, specification: Specification, defaults: Sequence[str], deadline: Deadline
) -> Guards:
    """As `build_guards`, but only those that the present rules need. The caller checks them."""
    for file in specification.files:
        require_checkable(replace(file, checks=[]), rulebook)
    specification.require_computed()
    for _ in range(MOST_LEMMAS):
        try:
            guards = _with_class_sets(rulebook, specification, defaults, deadline)
        except StuckError as error:
            if (lemma := _ruling_out(error.facts, rulebook, deadline)) is None:
                raise no_right_decision(specification, error.facts, deadline) from None
            specification.learn(lemma)
        else:
            require_possible_covers(specification, deadline)
            return guards
    raise UnknownError(f"the statements clash on over {MOST_LEMMAS} inputs that cannot occur")


def _with_class_sets(
    rulebook: Rulebook, specification: Specification, defaults: Sequence[str], deadline: Deadline
) -> Guards:
    found = list(choices(rulebook, specification.requirements, deadline))
    if classes := new_class_sets(rulebook, found):
        # A class set binds every input, also one that is assumed away, where it may be too much.
        with suppress(StuckError):
            return _built(rulebook, specification, found, classes, defaults, deadline)
    return _built(rulebook, specification, found, [], defaults, deadline)


def _ruling_out(facts: Sequence[Fact], rulebook: Rulebook, deadline: Deadline) -> Formula | None:
    """Lemmas by which no values of the columns give these facts, if that is so."""
    if not rulebook.definitions:
        return None
    engine = make_engine("sat", rulebook)
    if engine.model([literal(*fact) for fact in facts], deadline):
        return None
    return conjunction(map(lemma_formula, engine.lemmas))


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

    def build(part: Part, patient: bool) -> Built:
        def builder(template: Template, part: Part, earlier: Collection[str]) -> Builder:
            return Builder(
                template,
                part,
                choices={each for each in part.requirements if (each.name, each.bare) in chosen},
                answering=answering,
                defaults=defaults,
                earlier=earlier,
                patient=patient,
                deadline=deadline,
            )

        if len(part.units) > LARGE_PART:
            with suppress(TooLargeError):  # All units together may need fewer guards.
                return unit_by_unit(template.original, part, builder)
        return builder(template, part, ()).build()

    requirements = [*specification.requirements, *built_in(template.original)]
    for part in parts_of(template.original, requirements, specification.related):
        built = leaning_least(template.original, part, build, deadline)
        guards += built.guards
        warnings += built.warnings
    place = rulebook.position
    guards.sort(
        key=lambda g: (place[g.task], g.priority, sorted((place[n], v) for n, v in facts_of(g)))
    )
    # Those of one statement stand together, so that a count or a set can be read as one line.
    first: dict[object, int] = {}
    guards.sort(
        key=lambda g: first.setdefault((g.task, g.priority, g.metadata["property"]), len(first))
    )
    return Guards(
        tuple(guards), tuple(classes), tuple(specification.left), tuple(dict.fromkeys(warnings))
    )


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
