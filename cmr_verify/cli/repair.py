"""cmr-verify repair"""

import click

from cmr_verify.analysis.lint import lint
from cmr_verify.cli import common
from cmr_verify.deadline import NEVER
from cmr_verify.errors import NoRepairError, harmless
from cmr_verify.repairing.search import find_repair
from cmr_verify.reports.words import counted, rule_text
from cmr_verify.traces import read_trace


@click.command("repair")
@common.rulebook_argument
@common.properties_argument
@common.formula_option
@click.option("--output", metavar="NEW", type=common.PATH, required=True, help="The new rulebook.")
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
    data: str | None,
    allow_dropping: bool,
    timeout: float,
) -> int:
    """Find the fewest role edits that make all properties and covers hold.

    Exit status: 0 NEW is written and passes, 1 no repair exists, 2 bad input, 3 out of time.
    """
    rulebook = common.load_rulebook(rulebook_path)
    files = common.read_properties(rulebook, properties, formulas, required=True)
    common.protect(output, filter(None, [rulebook_path, data, *common.paths_of(files)]))
    common.protect_unless_rulebook(output)
    trace = None if data is None else read_trace(data, rulebook)
    try:
        repair = find_repair(rulebook, files, trace, allow_dropping, timeout)
    except NoRepairError as error:
        click.echo(harmless(str(error)))
        return 1
    new = repair.rulebook
    new.save(output)
    lines = [str(edit) for edit in repair.edits]
    for task, rule_id in dict.fromkeys((edit.task, edit.rule) for edit in repair.edits):
        lines.append("    " + rule_text(task, new.task(task).rule_by_id[rule_id], new))
    before, after = (
        [f for f in lint(book, NEVER) if f.code == "constant"] for book in (rulebook, new)
    )
    lines += [f"warning: now {finding.message}" for finding in after if finding not in before]
    if trace is not None:
        lines.append(f"That loses {repair.lost_rows:,} of {counted(len(trace), 'row')}.")
    if not repair.cheapest:
        lines.append("This is the best repair that was found. It is not shown to be the cheapest.")
    lines += [f"warning: {r.name}: {w}" for r in repair.report.results for w in r.warnings]
    edits, held = (
        counted(len(repair.edits), "edit"),
        counted(len(repair.report.results), "statement"),
    )
    lines.append(f"Wrote {output} with {edits}, and checked it: {held}, none failing.")
    if repair.edits:
        lines.append("The model is unchanged until you run cmr-model apply.")
    click.echo(harmless("\n".join(lines)))
    return 0
