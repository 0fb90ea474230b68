"""Repair by guards: the rules stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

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


def require_no_edit_options(data: object, allow_dropping: bool) -> None:
    """Refuse the options that choose among edits."""
    if data is not None or allow_dropping:
        raise InputError(
            "guards edit no rule, so there are no rows to choose by and no rules to drop",
            "they change only decisions that break a property; check --data counts those",
        )


def repair_by_guards(
    rulebook: Rulebook, files: Sequence[PropertyFile], timeout: float | None
) -> Repair:
    """Raises `NoRepairError` when guards cannot do it, and `UnknownError` when time runs out."""
    before = run_check(rulebook, files, Options(timeout=timeout))
    if before.ok and not any(_needs_assumptions(rulebook, file, timeout) for file in files):
        return Repair(rulebook, (), None, before)
    try:
        return _guarded(rulebook, files, timeout)
    except (NoRepairError, TooLargeError) as error:
        if not before.ok:
            raise
        warning = f"the rulebook passes only by the assumptions; without them, {error.message}"
        return Repair(rulebook, (), None, before, warnings=(warning,))


def _guarded(rulebook: Rulebook, files: Sequence[PropertyFile], timeout: float | None) -> Repair:
    deadline = Deadline(timeout)
    guards = guards_for_rules(rulebook, Specification(rulebook, files, deadline), (), deadline)
    repaired = untied(guards.added_to(rulebook), rulebook)
    try:
        after = run_check(repaired, files, Options(timeout=timeout))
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


def _needs_assumptions(rulebook: Rulebook, file: PropertyFile, timeout: float | None) -> bool:
    """Of a file that holds: whether a statement that guards can meet fails without them."""
    if not file.assumptions:
        return False
    met = Specification(rulebook, [file], Deadline(timeout)).files
    unassuming = [replace(each, assumptions=[]) for each in met]
    return not run_check(rulebook, unassuming, Options(timeout=timeout)).ok


def _beyond_guards(report: Report) -> NoRepairError:
    failing = [result for result in report.results if result.verdict == "violated"]
    hints = {
        "cover": "for a cover, a rule must allow it where no property forbids it: add one, or a "
        "veto by which another task gives way",
        "property": "guards meet no statement about two inputs, or one that names rules: "
        "repair those first, without guards",
    }
    return NoRepairError(
        f"guards cannot make {some_of(result.name for result in failing)} hold",
        "; ".join(dict.fromkeys(hints[result.kind] for result in failing)),
    )
