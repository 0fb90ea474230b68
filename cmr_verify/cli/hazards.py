"""cmr-verify hazards"""

from typing import Any

import click

from cmr_verify.api.checking import hazards
from cmr_verify.cli import common, outputs
from cmr_verify.engines import ENGINES


@click.command("hazards")
@common.rulebook_argument
@common.properties_argument
@common.formula_option
@click.option(
    "--errors",
    metavar="K",
    type=click.IntRange(min=0),
    default=1,
    show_default=True,
    help="How many free concepts or groups may be misperceived at once.",
)
@click.option("--engine", type=click.Choice(ENGINES), default="sat", show_default=True)
@common.format_option
@common.output_option
@common.timeout_option
@common.groups_option
@common.strict_option
def command(
    rulebook_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    form: str,
    output: str | None,
    **options: Any,
) -> int:
    """List the mistakes in perceiving concepts that can break each property.

    Exit status: 0 every property tolerates K errors, 1 one does not, 2 bad input, 3 unknown.
    """
    wanted = [outputs.Output(form, outputs.STANDARD_OUTPUT if output is None else output)]
    try:
        outputs.withdraw(wanted, [rulebook_path])
        rulebook = common.load_rulebook(rulebook_path)
        files = common.read_properties(rulebook, properties, formulas, required=True)
        outputs.require_apart(wanted, [rulebook_path, *common.paths_of(files)])
        report = hazards(rulebook, files, **options)
        outputs.publish(wanted, [report])
    except BaseException as error:
        outputs.record_failure(wanted, error, [rulebook_path])
        raise
    return report.exit_status
