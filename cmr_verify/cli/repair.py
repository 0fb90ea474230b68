"""cmr-verify repair"""

from collections.abc import Iterator
from functools import partial

import click

from cmr_verify.analysis.lint import lint
from cmr_verify.cli import common
from cmr_verify.deadline import NEVER
from cmr_verify.errors import NoRepairError, harmless, some_of
from cmr_verify.guarding.results import Guard
from cmr_verify.repairing.guarded import repair_by_guards, require_no_edit_options
from cmr_verify.repairing.results import Repair
from cmr_verify.repairing.search import find_repair
from cmr_verify.reports.clauses import clauses_of, condition_text, outcome_text
from cmr_verify.reports.words import counted, rule_text
from cmr_verify.rulebook.model import Rule, Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.traces import read_trace
from cmr_verify.trees import SOURCE_KEY

_OPENINGS = {"veto": "never", "must": "say", "last resort": "as a last resort, say"}


@click.command("repair")
@common.rulebook_argument
@common.properties_argument
@common.formula_option
@click.option("--output", metavar="NEW", type=common.PATH, required=True, help="The new rulebook.")
@click.option("--guards", is_flag=True, help="Add vetoes and priority rules, and edit no rule.")
@click.option("--data", metavar="TRACE", type=common.PATH, help="Lose the fewest of these rows.")
@click.option("--allow-dropping", is_flag=True, help="A rule may be made never to fire.")
@click.option(
    "--timeout", metavar="SECONDS", type=click.FloatRange(min=0), default=300, show_default=True
)
def command(
    rulebook_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    output: str,
    guards: bool,
    data: str | None,
    allow_dropping: bool,
    timeout: float,
) -> int:
    """Find the fewest changes to the rules, or guards, that make all statements hold.

    A change adds one condition to a rule, negates one, or takes one away.

    Exit status: 0 NEW is written and passes, 1 no repair exists, 2 bad input, 3 out of time.
    """
    if guards:
        require_no_edit_options(data, allow_dropping)
    rulebook = common.load_rulebook(rulebook_path)
    files = common.read_properties(rulebook, properties, formulas, required=True)
    common.protect(output, filter(None, [rulebook_path, data, *common.paths_of(files)]))
    common.protect_unless_rulebook(output)
    trace = None if data is None else read_trace(data, rulebook)
    try:
        if guards:
            read_again = partial(common.read_properties, paths=properties, formulas=formulas)
            repair = repair_by_guards(rulebook, files, timeout, read_again)
        else:
            repair = find_repair(rulebook, files, trace, allow_dropping, timeout)
    except NoRepairError as error:
        click.echo(harmless(str(error)))
        return 1
    repair.rulebook.save(output)
    lines = [*_changes(rulebook, repair), *(f"warning: {w}" for w in _warnings(rulebook, repair))]
    if trace is not None:
        lines.append(f"That loses {repair.lost_rows:,} of {counted(len(trace), 'row')}.")
    if not repair.cheapest:
        lines.append("This is the best repair that was found. It is not shown to be the cheapest.")
    made = counted(len(repair.guards), "guard") if guards else counted(len(repair.edits), "edit")
    held = counted(len(repair.report.results), "statement")
    lines.append(f"Wrote {output} with {made}, and checked it: {held}, none failing.")
    if repair.rulebook != rulebook and SOURCE_KEY in rulebook.metadata:
        lines.append("The library's own file has no guards: decide with cmr_verify.decide.")
    elif repair.rulebook != rulebook:
        lines.append("The model is unchanged until you run cmr-model apply.")
    click.echo(harmless("\n".join(lines)))
    return 0


def _changes(old: Rulebook, repair: Repair) -> Iterator[str]:
    new = repair.rulebook
    yield from map(str, repair.edits)
    for task, rule_id in dict.fromkeys((edit.task, edit.rule) for edit in repair.edits):
        yield "    " + rule_text(task, new.task(task).rule_by_id[rule_id], new)
    for classes in new.classes[len(old.classes) :]:
        yield f"class set {format_name(classes.name)}: {some_of(map(format_name, classes.tasks))}"
    for guard in repair.guards:
        yield f"{_in_words(guard, new)}  # for {guard.metadata['property']}"


def _in_words(guard: Guard, rulebook: Rulebook) -> str:
    body = clauses_of(Rule(1, guard.positive, guard.negative), rulebook)
    when = f" when {condition_text([frozenset(body)])}" if body else ""
    return f"{_OPENINGS[guard.kind]} {outcome_text(guard.task)}{when}"


def _warnings(old: Rulebook, repair: Repair) -> Iterator[str]:
    before, after = (
        [f for f in lint(book, NEVER, ("abstains", "overlap")) if f.code == "constant"]
        for book in (old, repair.rulebook)
    )
    yield from (f"now {finding.message}" for finding in after if finding not in before)
    yield from repair.warnings
    yield from (f"{r.name}: {warning}" for r in repair.report.results for warning in r.warnings)
