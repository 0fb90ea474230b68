"""cmr-verify conform"""

from dataclasses import asdict

import click

from cmr_verify.cli import common
from cmr_verify.errors import some_of
from cmr_verify.evidence.conformance import deviations
from cmr_verify.language.properties import load_properties
from cmr_verify.reports.words import counted
from cmr_verify.traces import read_trace


@click.command("conform")
@common.rulebook_argument
@click.argument("trace_path", metavar="TRACE", type=common.PATH)
@common.properties_argument
@common.groups_option
@common.format_option
def command(
    rulebook_path: str, trace_path: str, properties: tuple[str, ...], groups: bool, form: str
) -> int:
    """Check recorded decisions against the theory and the assumptions.

    Exit status: 0 every row conforms, 1 some do not, 2 bad input.
    """
    rulebook = common.load_rulebook(rulebook_path)
    files = [load_properties(path, rulebook, needs_checks=False) for path in properties]
    assumptions = [assumption for file in files for assumption in file.assumptions]
    trace = read_trace(trace_path, rulebook)
    found = deviations(rulebook if groups else rulebook.without_groups(), trace, assumptions)
    lines = [
        f"{problem}: {counted(len(rows), 'row')}, at line {some_of(rows)}"
        for problem, rows in found
    ]
    failing, rows = len({line for each in found for line in each.lines}), counted(len(trace), "row")
    against = "the theory" + f" and {counted(len(assumptions), 'assumption')}" * bool(assumptions)
    lines.append(
        f"FAILED: {failing:,} of {rows} at odds with {against}"
        if found
        else f"PASSED: {rows} in line with {against}"
    )
    if unrecorded := [task for task in rulebook.task_by_name if task not in trace.selected]:
        lines.append(
            f"With no rule: column, any rule could give the output of {some_of(unrecorded)}."
        )
    document = {
        "ok": not found,
        "rulebook": asdict(rulebook.origin),
        "trace": asdict(trace.origin),
        "rows": len(trace),
        "deviations": [each._asdict() for each in found],
    }
    common.show(form, lines, "cmr-conformance", document)
    return 1 if found else 0
