"""The search: take the cheapest candidate, and learn from each way in which it fails.

The sketch only ever learns what is true of every valid repair. So the first candidate that fails
in no way is a cheapest one, and when there is no candidate there is no repair. To lose the fewest
rows is as hard as to learn the best rules, so that search is bounded, and may end without a proof.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cmr_verify import flags
from cmr_verify.checking.questions import theory_for
from cmr_verify.checking.results import Report
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.deadline import Deadline
from cmr_verify.errors import InputError, InternalError, NoRepairError, UnknownError, some_of
from cmr_verify.language.properties import PropertyFile
from cmr_verify.repairing.demands import Demands
from cmr_verify.repairing.polishing import Polisher
from cmr_verify.repairing.results import Edit, Repair, Role, role_of
from cmr_verify.repairing.rows import RowPrices
from cmr_verify.repairing.sketch import Allowed, Sketch
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.traces import Trace
from cmr_verify.trees import TREES_KEY

# These tie a rulebook to weights, which an edited one no longer describes.
_TIES = ("weights_sha256", "selector_sha256")
_UNPROVED = {"repair": "not shown to be the cheapest"}
# The work that may go into bettering a valid repair.
_MOST_PROPAGATIONS = 5_000_000
_MOST_CANDIDATES = 60


def find_repair(
    rulebook: Rulebook,
    files: Sequence[PropertyFile],
    trace: Trace | None,
    allow_dropping: bool,
    timeout: float | None,
    allowed: Allowed | None = None,
) -> Repair:
    """Raises `NoRepairError` when there is none, and `UnknownError` when time runs out first."""
    if TREES_KEY in rulebook.metadata:
        hint = f"pass {flags.guards}"
        raise InputError("trees make this rulebook's decisions, so it has no rules to edit", hint)
    deadline, options = Deadline(timeout), Options(timeout=timeout)
    before = run_check(rulebook, files, options)
    if before.ok:
        return Repair(rulebook, (), None if trace is None else 0, before)
    demands = Demands(
        Sketch(rulebook, allow_dropping, allowed or _as_trained(rulebook), deadline),
        files,
        deadline,
    )
    while (first := demands.sketch.cheapest()) is not None and not demands.met_by(first):
        deadline.check()
    if first is None:
        failing = some_of(result.name for result in before.results if result.verdict != "holds")
        raise NoRepairError(
            f"no repair exists: no change to the rules' conditions makes {failing} hold "
            "without breaking another statement",
            "the statements may clash, or need more rules, a frozen rule or a hidden concept"
            + ("" if allow_dropping else "; dropping rules was not allowed")
            + ("; guards stay as they are" if rulebook.guarded else "")
            + f"; {flags.guards} adds guards in place of changes",
        )
    rows = None if trace is None else RowPrices(trace, demands)
    best, cheapest = _improved(first, demands, rows)
    repaired = untied(best, rulebook)
    if not cheapest:
        repaired = replace(repaired, metadata={**repaired.metadata, **_UNPROVED})
    after = run_check(repaired, files, options)
    if after.exit_status == 3:
        raise UnknownError("a repair was found, but time ran out while checking it")
    if not after.ok or _newly_vacuous(files, before, after):
        if any(theory_for([*f.assumptions, *f.checks], rulebook).definitions for f in files):
            fact = "no repair was found: the search for edits does not reason about arithmetic"
            raise NoRepairError(fact, f"repair with {flags.guards}, which does")
        raise InternalError("the repaired rulebook does not pass its check")
    lost = None if rows is None else rows.lost(repaired).bit_count()
    return Repair(repaired, tuple(_edits(rulebook, repaired)), lost, after, cheapest)


def untied(repaired: Rulebook, original: Rulebook) -> Rulebook:
    """The repaired rulebook, marked with its source in place of the weights that it described."""
    outdated = (*_TIES, *_UNPROVED)
    metadata = {key: value for key, value in original.metadata.items() if key not in outdated}
    return replace(repaired, metadata=metadata | {"repaired_from": original.origin.sha256})


def _newly_vacuous(files: Sequence[PropertyFile], before: Report, after: Report) -> list[str]:
    """The statements whose premise a change made impossible. One of two inputs has none."""
    checks = (statement for file in files for statement in file.checks)
    return [
        statement.name
        for statement, old, new in zip(checks, before.results, after.results, strict=True)
        if new.vacuous > old.vacuous
        and old.verdict != "unknown"
        and not statement.relates_two_inputs
    ]


def _improved(first: Rulebook, demands: Demands, rows: RowPrices | None) -> tuple[Rulebook, bool]:
    """The best repair that bounded work finds, and whether none can cost less.

    The first repair has the fewest edits, so without rows only ties are left to settle.
    """
    sketch, polisher = demands.sketch, Polisher(first, demands, rows)

    def to_beat() -> int:
        return polisher.price.edits + (rows.cost(polisher.price.rows) if rows else 0)

    with suppress(UnknownError):
        polisher.polish(first)
        sketch.limit_effort(_MOST_PROPAGATIONS)
        for _ in range(_MOST_CANDIDATES):
            candidate = sketch.cheapest()
            if candidate is None or sketch.least_cost > to_beat():
                break
            if not demands.met_by(candidate):
                continue
            polisher.consider(candidate)
            if rows is None or rows.priced_in(candidate):
                # It is a cheapest one, so from here on the sketch need not keep every repair.
                polisher.polish(candidate)
                sketch.require(sketch.wider_than(candidate, polisher.shares))
    return polisher.best, sketch.least_cost >= to_beat()


def _edits(old: Rulebook, new: Rulebook) -> Iterator[Edit]:
    for task, edited in zip(old.tasks, new.tasks, strict=True):
        for rule, now in zip(task.rules, edited.rules, strict=True):
            if now.never and not rule.never:
                yield Edit(task.name, rule.id)
            elif now != rule:
                roles = ((c, role_of(c, rule), role_of(c, now)) for c in old.concepts)
                yield from (Edit(task.name, rule.id, *each) for each in roles if each[1] != each[2])


def _as_trained(rulebook: Rulebook) -> Allowed:
    """Frozen rules stay as they are, and concepts that training hid stay out of the rules."""
    inputs = rulebook.selector.inputs if rulebook.selector else None
    trained = "weights_sha256" in rulebook.metadata and isinstance(inputs, tuple)
    hidden = set(rulebook.concepts).difference(inputs or ()) if trained else set()

    def allowed(task: str, rule_id: int, concept: str, role: Role) -> bool:
        frozen = rulebook.task_by_name[task].rule_by_id[rule_id].metadata.get("frozen")
        return not frozen and (role == "irrelevant" or concept not in hidden)

    return allowed
