"""cmr-verify lint"""

import click

from cmr_verify.analysis.results import CODES
from cmr_verify.api.analysis import lint
from cmr_verify.cli import common
from cmr_verify.reports.text import field
from cmr_verify.reports.words import counted


@click.command("lint")
@common.rulebook_argument
@click.option("--ignore", multiple=True, type=click.Choice(CODES), help="Leave out this kind.")
@common.groups_option
@common.format_option
@common.overall_timeout_option
def command(
    rulebook_path: str, ignore: tuple[str, ...], groups: bool, form: str, timeout: float | None
) -> int:
    """Find useless rules, gaps and overlaps of classes, and tasks of which nothing can be proved.

    Exit status: 0 nothing found, 1 something found, 2 bad input, 3 out of time.
    """
    rulebook = common.load_rulebook(rulebook_path)
    found = lint(rulebook, ignore=ignore, groups=groups, timeout=timeout).findings
    lines = []
    for finding in found:
        lines.append(f"{finding.code.ljust(16)}  {finding.message}")
        lines += field("input", filter(None, [finding.input]))
        if finding.more:
            lines.append("    There are more of this kind, which are not listed.")
    document = {"ok": not found, "findings": [finding._asdict() for finding in found]}
    common.show(form, [*lines, counted(len(found), "finding")], "cmr-lint", document)
    return 1 if found else 0
