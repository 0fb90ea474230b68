"""cmr-verify export"""

import click

from cmr_verify.checking.runner import require_checkable
from cmr_verify.cli import common
from cmr_verify.errors import harmless, some_of
from cmr_verify.evidence.exporting import file_query, theory_query, to_dimacs, to_smtlib

_WRITERS = {"dimacs": to_dimacs, "smtlib": to_smtlib}


@click.command("export")
@common.rulebook_argument
@common.properties_argument
@common.formula_option
@click.option("--to", "form", type=click.Choice(list(_WRITERS)), required=True)
@click.option("--only", metavar="NAME", help="This property or cover alone.")
@click.option("--instance", metavar="N", type=int, help="This instance of it alone, from 1.")
@common.groups_option
@common.output_option
def command(
    rulebook_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    form: str,
    only: str | None,
    instance: int | None,
    groups: bool,
    output: str | None,
) -> None:
    """Write the theory, or a query, for another solver.

    The query of a property file is unsatisfiable exactly when all its properties hold.
    """
    rulebook = common.load_rulebook(rulebook_path)
    files = common.read_properties(rulebook, properties, formulas)
    if files[1:] or (not files and (only or instance is not None)):
        raise click.UsageError("A query is about one property file.")
    common.protect(output, [rulebook_path, *common.paths_of(files)])
    theory = rulebook if groups else rulebook.without_groups()
    query = theory_query(theory)
    for file in files:
        # Under contradictory assumptions the query would be unsatisfiable, and look like a proof.
        require_checkable(file, theory)
        query = file_query(theory, file, only, instance)
        if not only and (covers := [s.name for s in file.checks if s.kind == "cover"]):
            click.echo(harmless(f"left out, as covers need --only: {some_of(covers)}"), err=True)
    common.emit(_WRITERS[form](query), output)
