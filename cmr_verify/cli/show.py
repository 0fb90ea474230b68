"""cmr-verify show"""

import click

from cmr_verify.cli import common
from cmr_verify.language.rules import format_rulebook
from cmr_verify.rulebook.model import Rulebook


@click.command("show")
@common.rulebook_argument
@click.option("--full", is_flag=True, help="Show every literal, the concepts and the metadata.")
def command(rulebook_path: str, full: bool) -> None:
    """Print a rulebook's rules as logic."""
    common.emit(format_rulebook(Rulebook.load(rulebook_path), full))
