"""cmr-verify validate"""

import click

from cmr_verify.api.evidence import validate
from cmr_verify.cli import common
from cmr_verify.errors import harmless
from cmr_verify.reports.words import counted


@click.command("validate")
@click.argument("folder", metavar="DIR", type=common.PATH)
@common.rulebook_argument
@common.properties_argument
@common.formula_option
@common.groups_option
@common.strict_option
def command(
    folder: str,
    rulebook_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    groups: bool,
    strict: bool,
) -> int:
    """Check a certificate, without a solver.

    Give the files of the check that wrote it, and --no-groups if that had it. Exit status: 0
    every statement is certified, 1 not so, 2 bad input.
    """
    rulebook = common.load_rulebook(rulebook_path)
    files = common.read_properties(rulebook, properties, formulas, required=True)
    outcome = validate(folder, rulebook, files, groups=groups, strict=strict)
    lines = [f"CHANGED      {change}" for change in outcome.changes]
    for statement, fault in outcome.statements:
        place = f"{statement.name}  {statement.file}:{statement.line}"
        place += "  (vacuous: its premise is impossible)" * (statement in outcome.vacuous)
        lines.append(f"UNCERTIFIED  {place}: {fault}" if fault else f"certified    {place}")
    total = counted(len(outcome.statements), "statement")
    lines.append(f"\nVALID: {total} certified" if outcome.ok else "\nINVALID")
    if outcome.ok:
        for each in outcome.assumptions:
            trusted = ", which is about the model's behaviour" * (each in outcome.behavioural)
            lines.append(f"Assuming {each.name} ({each.file}:{each.line}){trusted}.")
        lines += filter(None, [rulebook.caveat])
    click.echo(harmless("\n".join(lines)))
    return 0 if outcome.ok else 1
