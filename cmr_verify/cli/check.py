"""cmr-verify check"""

import click

from cmr_verify.checking.runner import Options, run_check
from cmr_verify.cli import common
from cmr_verify.engines import ENGINES
from cmr_verify.reports.document import json_report
from cmr_verify.reports.text import text_report
from cmr_verify.rulebook.model import Rulebook


@click.command("check")
@common.rulebook_argument
@common.properties_argument
@common.formula_option
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    default="sat",
    show_default=True,
    help="With all, the three engines must agree.",
)
@common.format_option
@common.output_option
@common.timeout_option
@common.groups_option
@click.option("--strict", is_flag=True, help="Fail on a vacuous property too.")
def command(
    rulebook_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    engine: str,
    form: str,
    output: str | None,
    timeout: float | None,
    groups: bool,
    strict: bool,
) -> int:
    """Check property files against a rulebook.

    Exit status: 0 everything holds, 1 something is violated, 2 bad input, 3 something is
    unknown, 4 an internal fault.
    """
    if not properties and not formulas:
        raise click.UsageError("Give a property file, or -e FORMULA.")
    rulebook = Rulebook.load(rulebook_path)
    files = common.read_properties(rulebook, properties, formulas)
    common.protect(output, [rulebook_path, *common.paths_of(files)])
    with common.progress_line() as progress:
        options = Options(
            engine=engine, timeout=timeout, groups=groups, strict=strict, progress=progress
        )
        report = run_check(rulebook, files, options)
    if form == "json":
        common.emit(json_report(report), output)
    else:
        common.emit(text_report(report) if output else text_report(report, common.paint), output)
    return report.exit_status
