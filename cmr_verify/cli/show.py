"""cmr-verify show"""

import click

from cmr_verify.cli import common
from cmr_verify.language.rules import format_rulebook


@click.command("show")
@common.rulebook_argument
@click.option("--full", is_flag=True, help="Show every literal, the concepts and the metadata.")
def command(rulebook_path: str, full: bool) -> None:
    """Print a rulebook's rules and guards as logic."""
    common.emit(format_rulebook(common.load_rulebook(rulebook_path), full))
