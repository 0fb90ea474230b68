"""cmr-verify show"""

import click

from cmr_verify.cli import common
from cmr_verify.language.rules import format_rulebook
from cmr_verify.reports.listing_text import listing_text


@click.command("show")
@common.rulebook_argument
@click.option("--full", is_flag=True, help="Print it exactly: each literal, priority and metadata.")
def command(rulebook_path: str, full: bool) -> None:
    """Print a rulebook's rules in the order in which they apply. `import` reads either form."""
    rulebook = common.load_rulebook(rulebook_path)
    common.emit(format_rulebook(rulebook) if full else listing_text(rulebook))
