"""A check in which the model may misperceive some concepts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from cmr_verify.checking.questions import theory_for
from cmr_verify.checking.results import Hazard, Report, Result
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.deadline import Deadline
from cmr_verify.engines import make_engine
from cmr_verify.engines.base import Engine
from cmr_verify.errors import InputError, UnknownError
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.scope import Scope
from cmr_verify.perception.copies import Perception
from cmr_verify.perception.search import HazardSearch
from cmr_verify.rulebook.model import Rulebook

MOST_HAZARDS = 10_000  # Of one property.


def find_hazards(
    rulebook: Rulebook, files: Sequence[PropertyFile], errors: int, options: Options
) -> Report:
    """Check the properties of one input, with up to so many errors, and leave out the rest."""
    if type(errors) is not int or errors < 0:
        raise InputError(f"the number of errors must be 0 or a positive integer, not {errors!r}")
    kept = [replace(file, checks=list(filter(_is_read, file.checks))) for file in files]
    if not any(file.checks for file in kept):
        raise InputError("there is no property of one input", "covers and pairs have no hazards")
    is_free = rulebook.has_classifier and options.network is None
    report = run_check(_with_fewer_cuts(rulebook, kept) if is_free else rulebook, kept, options)

    @cache
    def setting(thresholds: frozenset[str]) -> tuple[Perception, Engine]:
        perception = Perception(report.theory.with_thresholds(thresholds))
        return perception, make_engine(options.engine, perception.rulebook)

    def search(statement: Statement, file: PropertyFile) -> HazardSearch:
        if options.progress:
            options.progress(statement.name)
        theory = theory_for([*file.assumptions, statement], report.theory)
        assumed = [each.formula for each in (*file.assumptions, *statement.given)]
        return HazardSearch(statement.instances, assumed, theory, *setting(theory.added))

    statements = [(statement, file) for file in kept for statement in file.checks]
    results = [
        _with_hazards(result, search(*each), errors, options.timeout)
        for result, each in zip(report.results, statements, strict=True)
    ]
    left_out = (each.name for file in files for each in file.checks if not _is_read(each))
    return replace(report, results=tuple(results), errors=errors, left_out=tuple(left_out))


def _with_fewer_cuts(rulebook: Rulebook, files: Sequence[PropertyFile]) -> Rulebook:
    """Trees have hundreds of cuts. One that no guard or statement names only splits a hazard."""
    named = set[str]().union(*(task.concepts for task in rulebook.tasks))
    for each in (each for file in files for each in (*file.assumptions, *file.checks)):
        for part in (each, *each.given):
            named |= Scope([part.formula], rulebook.with_thresholds(part.thresholds)).direct
    groups, dropped = [], set[str]()
    for group in rulebook.groups:
        if group.name in rulebook.numbers:
            cuts = tuple(name for name in group.concepts if name in named) or group.concepts[:1]
            dropped.update(set(group.concepts).difference(cuts))
            group = replace(group, concepts=cuts)
        groups.append(group)
    concepts = tuple(name for name in rulebook.concepts if name not in dropped)
    fewer = replace(rulebook, concepts=concepts, groups=tuple(groups), selector=None)
    return fewer.standing_for(rulebook)


def _is_read(statement: Statement) -> bool:
    return statement.kind == "property" and not statement.relates_two_inputs


def _with_hazards(
    result: Result, search: HazardSearch, errors: int, timeout: float | None
) -> Result:
    if result.instance is not None and result.witness:  # It fails with no error at all.
        witness = replace(result.witness, perceived=result.witness.concepts)
        return replace(result, hazards=(Hazard((), result.bindings, result.instance, witness),))
    if result.verdict != "holds":
        return result
    found: list[Hazard] = []
    cut_short = None
    try:
        for hazard in search.hazards(errors, Deadline(timeout)):
            if len(found) == MOST_HAZARDS:
                raise UnknownError(f"it stops at the limit of {MOST_HAZARDS:,}")
            found.append(hazard)
    except UnknownError as error:
        cut_short = error.message
    if not found:
        return (
            replace(result, verdict="unknown", vacuous=False, reason=cut_short)
            if cut_short
            else result
        )
    found.sort(key=lambda hazard: (len(hazard.errors), hazard.errors))
    warnings = [warning for warning in result.warnings if not warning.startswith("vacuous")]
    warnings += [f"the list of hazards is incomplete: {cut_short}"] * bool(cut_short)
    return replace(
        result,
        verdict="violated",
        vacuous=False,
        bindings=found[0].bindings,
        witness=found[0].witness,
        hazards=tuple(found),
        warnings=tuple(warnings),
    )
