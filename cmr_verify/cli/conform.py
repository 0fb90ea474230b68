"""cmr-verify conform"""

from dataclasses import asdict

import click

from cmr_verify.api.evidence import conform
from cmr_verify.cli import common
from cmr_verify.errors import some_of
from cmr_verify.reports.words import counted


@click.command("conform")
@common.rulebook_argument
@click.argument("trace_path", metavar="TRACE", type=common.PATH)
@common.properties_argument
@common.formula_option
@common.groups_option
@common.format_option
def command(
    rulebook_path: str,
    trace_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    groups: bool,
    form: str,
) -> int:
    """Check recorded decisions against the theory, the assumptions and the properties.

    Exit status: 0 every row conforms, 1 some do not, 2 bad input.
    """
    rulebook = common.load_rulebook(rulebook_path)
    files = common.read_properties(rulebook, (), formulas)
    result = conform(rulebook, trace_path, *properties, *files, groups=groups)
    lines = [
        f"{problem}: {counted(len(rows), 'row')}, at line {some_of(rows)}"
        for problem, rows in result.deviations
    ]
    against = "the theory"
    if result.assumptions:
        against += f" and {counted(len(result.assumptions), 'assumption')}"
    if tested := len(result.properties):
        against += f" and {tested:,} {'property' if tested == 1 else 'properties'}"
    rows = counted(result.rows, "row")
    lines.append(
        f"PASSED: {rows} in line with {against}"
        if result.ok
        else f"FAILED: {result.failing:,} of {rows} at odds with {against}"
    )
    if result.unrecorded:
        tasks = some_of(result.unrecorded)
        lines.append(f"With no rule: column, any allowed rule could give the output of {tasks}.")
    lines += [f"Not compared: {each}." for each in result.not_compared]
    document = asdict(result) | {"deviations": [each._asdict() for each in result.deviations]}
    common.show(form, lines, "cmr-conformance", {"ok": result.ok, **document})
    return 0 if result.ok else 1
