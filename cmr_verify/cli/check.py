"""cmr-verify check"""

from typing import Any

import click

from cmr_verify.checking.runner import Options, run_check
from cmr_verify.cli import common
from cmr_verify.engines import ENGINES
from cmr_verify.reports.document import json_report
from cmr_verify.reports.text import text_report
from cmr_verify.selector import SELECTORS, real_selector
from cmr_verify.traces import read_trace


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
@click.option(
    "--selector",
    type=click.Choice(SELECTORS),
    default="free",
    show_default=True,
    help="With exact, the network beside the rulebook picks the rules.",
)
@common.format_option
@common.output_option
@common.timeout_option
@common.groups_option
@common.strict_option
@click.option("--explain", is_flag=True, help="Say what each property that holds rests on.")
@click.option(
    "--counterexamples",
    metavar="N",
    type=click.IntRange(min=1),
    default=1,
    help="Show up to N for each statement, each with another cause.",
)
@click.option(
    "--data", metavar="TRACE", type=common.PATH, help="Count the rows that violations touch."
)
@click.option("--certificate", metavar="DIR", type=common.PATH, help="Write proofs for validate.")
def command(
    rulebook_path: str,
    properties: tuple[str, ...],
    formulas: tuple[str, ...],
    selector: str,
    form: str,
    output: str | None,
    data: str | None,
    certificate: str | None,
    **settings: Any,
) -> int:
    """Check property files against a rulebook.

    Exit status: 0 everything holds, 1 something is violated, 2 bad input, 3 something is
    unknown, 4 an internal fault.
    """
    rulebook = common.load_rulebook(rulebook_path)
    files = common.read_properties(rulebook, properties, formulas, required=True)
    common.protect(output, filter(None, [rulebook_path, data, *common.paths_of(files)]))
    trace = None if data is None else read_trace(data, rulebook)
    if certificate is not None:
        from cmr_verify.evidence.certifying import certify, check_folder

        if selector != "free":
            raise click.UsageError("Certificates are for the free selector only.")
        check_folder(certificate)
    with common.progress_line() as progress:
        options = Options(
            network=real_selector(rulebook, selector), data=trace, progress=progress, **settings
        )
        report = run_check(rulebook, files, options)
    if certificate is not None:
        report = certify(certificate, report, files, options.timeout)
    if form == "json":
        common.emit(json_report(report), output)
    else:
        common.emit(text_report(report) if output else text_report(report, common.paint), output)
    return report.exit_status
