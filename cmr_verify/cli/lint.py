"""cmr-verify lint"""

import click

from cmr_verify.analysis.lint import lint
from cmr_verify.cli import common
from cmr_verify.deadline import Deadline
from cmr_verify.reports.words import counted

_CODES = ["never-fires", "duplicate", "subsumed", "constant", "selector-decides", "unused-concept"]


@click.command("lint")
@common.rulebook_argument
@click.option("--ignore", multiple=True, type=click.Choice(_CODES), help="Leave out this kind.")
@common.groups_option
@common.format_option
@common.overall_timeout_option
def command(
    rulebook_path: str, ignore: tuple[str, ...], groups: bool, form: str, timeout: float | None
) -> int:
    """Find useless rules, and tasks of which nothing can be proved.

    Exit status: 0 nothing found, 1 something found, 2 bad input, 3 out of time.
    """
    rulebook = common.load_rulebook(rulebook_path)
    found = lint(rulebook if groups else rulebook.without_groups(), Deadline(timeout))
    found = [finding for finding in found if finding.code not in ignore]
    lines = [f"{finding.code.ljust(16)}  {finding.message}" for finding in found]
    document = {"ok": not found, "findings": [finding._asdict() for finding in found]}
    common.show(form, [*lines, counted(len(found), "finding")], "cmr-lint", document)
    return 1 if found else 0
