"""Repair by guards: the rules stay as they are."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from cmr_verify.checking.questions import theory_for
from cmr_verify.checking.results import Report
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.deadline import Deadline
from cmr_verify.errors import (
    ContradictionError,
    InputError,
    InternalError,
    NoRepairError,
    UnknownError,
    some_of,
)
from cmr_verify.guarding.limits import TooLargeError
from cmr_verify.guarding.requirements import Specification
from cmr_verify.guarding.synthesis import guards_for_rules
from cmr_verify.language.properties import PropertyFile
from cmr_verify.repairing.results import Repair
from cmr_verify.repairing.search import untied
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.trees import SOURCE_KEY, TREES_KEY

Reader = Callable[[Rulebook], Sequence[PropertyFile]]


def require_no_edit_options(data: object, allow_dropping: bool) -> None:
    """Refuse the options that choose among edits."""
    if data is not None or allow_dropping:
        raise InputError(
            "guards edit no rule, so there are no rows to choose by and no rules to drop",
            "they change only decisions that break a property; `cmr-verify check --data` counts "
            "those",
        )


def repair_by_guards(
    rulebook: Rulebook,
    files: Sequence[PropertyFile],
    timeout: float | None,
    read_again: Reader | None = None,
) -> Repair:
    """Raises `NoRepairError` when guards cannot do it, and `UnknownError` when time runs out.

    Trees stay the selector, so their rulebook is checked with them. If they were imported, and
    `read_again` reads the files about another rulebook, the files' constants become cuts.
    """
    options, base = Options(timeout=timeout), rulebook
    if TREES_KEY in rulebook.metadata:
        from cmr_verify.trees.selector import TreeSelector

        trees = TreeSelector.load(rulebook)
        options, base = replace(options, network=trees), trees.carried_by(rulebook)
    before, unguarded = run_check(rulebook, files, options), base
    if before.ok and not any(_needs_assumptions(rulebook, file, options) for file in files):
        return Repair(unguarded, (), None, before)
    if SOURCE_KEY in rulebook.metadata and read_again:
        base, files = _with_constants_as_cuts(base, files, read_again)
    try:
        return _guarded(base, rulebook, files, options)
    except (NoRepairError, TooLargeError) as error:
        if not before.ok:
            raise
        warning = f"the rulebook passes only by the assumptions; without them, {error.message}"
        return Repair(unguarded, (), None, before, warnings=(warning,))


def _guarded(
    base: Rulebook, original: Rulebook, files: Sequence[PropertyFile], options: Options
) -> Repair:
    deadline = Deadline(options.timeout)
    guards = guards_for_rules(base, Specification(base, files, deadline), (), deadline)
    repaired = untied(guards.added_to(base), original)
    try:
        after = run_check(repaired, files, options)
    except ContradictionError as error:
        raise NoRepairError(
            f"no guards will do: with them, {error.message}",
            "the properties rule out what the model is assumed to do",
        ) from None
    if after.exit_status == 3:
        raise UnknownError("guards were built, but time ran out while checking them")
    statements = (statement for file in files for statement in file.checks)
    for statement, result in zip(statements, after.results, strict=True):
        if result.verdict == "violated" and statement not in guards.left:
            raise InternalError("the guards do not pass their check")
    if not after.ok:
        raise _beyond_guards(after)
    return Repair(repaired, (), None, after, guards=guards.all, warnings=guards.warnings)


def _needs_assumptions(rulebook: Rulebook, file: PropertyFile, options: Options) -> bool:
    """Of a file that holds: whether a statement that guards can meet fails without them."""
    if not file.assumptions:
        return False
    met = Specification(rulebook, [file], Deadline(options.timeout)).files
    unassuming = [replace(each, assumptions=[]) for each in met]
    return not run_check(rulebook, unassuming, options).ok


def _with_constants_as_cuts(
    rulebook: Rulebook, files: Sequence[PropertyFile], read_again: Reader
) -> tuple[Rulebook, Sequence[PropertyFile]]:
    """Then a guard acts from just the number that the policy names, and not from a cut near it.

    `group(x)` must take in the new cuts, so nothing changes unless the same text is read anew.
    """
    statements = (each for file in files for each in (*file.assumptions, *file.checks))
    theory = theory_for(statements, rulebook)
    refined = theory.adopted()
    with suppress(InputError):  # A pipe can be read only once.
        again = read_again(refined)
        same_text = [file.origins for file in again] == [file.origins for file in files]
        if same_text and all(new is not old for new, old in zip(again, files, strict=True)):
            return refined, again
    return rulebook, files


def _beyond_guards(report: Report) -> NoRepairError:
    failing = [result for result in report.results if result.verdict == "violated"]
    hints = {
        "cover": "for a cover, a rule must allow it where no property forbids it: add one, or a "
        "veto by which another task gives way",
        "property": "guards meet no statement about two inputs, or one that names rules: "
        "repair those first, without guards",
    }
    if TREES_KEY in report.rulebook.metadata:
        hints["property"] = (
            "guards meet no statement about two inputs: fit the trees without those features or "
            "with monotone constraints, and see that no other statement forces the opposite"
        )
    return NoRepairError(
        f"guards cannot make {some_of(result.name for result in failing)} hold",
        "; ".join(dict.fromkeys(hints[result.kind] for result in failing)),
    )
