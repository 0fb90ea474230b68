"""cmr-verify import"""

from pathlib import Path

import click

from cmr_verify.cli import common
from cmr_verify.files import read_text
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.reports.outline import guards_text
from cmr_verify.reports.words import counted
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.roles import LAYOUTS, load_array


@click.command("import")
@click.argument("source", type=common.PATH)
@click.option("--layout", type=click.Choice(list(LAYOUTS)), help="The order of a tensor's axes.")
@click.option("--concepts", metavar="FILE", type=common.PATH, help="Their names, one to a line.")
@click.option("--tasks", metavar="FILE", type=common.PATH, help="Their names, one to a line.")
@click.option("--key", metavar="NAME", help="Which array of a .npz or .safetensors file.")
@common.output_option
def command(
    source: str,
    layout: str | None,
    concepts: str | None,
    tasks: str | None,
    key: str | None,
    output: str | None,
) -> None:
    """Make a rulebook from a role tensor, or from rules typed as text.

    SOURCE is a .npy, .npz or .safetensors file of roles; any other file is read as text.
    """
    common.protect(output, filter(None, [source, concepts, tasks]))
    common.protect_unless_rulebook(output)
    if Path(source).suffix.lower() not in (".npy", ".npz", ".safetensors"):
        if layout or concepts or tasks or key:
            raise click.UsageError("Roles must be in a .npy, .npz or .safetensors file.")
        rulebook = parse_rulebook(read_text(source), source, imported=True)
    elif layout and concepts and tasks:
        rulebook = Rulebook.from_roles(
            load_array(source, key), _names(concepts), _names(tasks), layout
        )
    else:
        raise click.UsageError("A role tensor needs --layout, --concepts and --tasks.")
    common.emit(rulebook.dumps(), output)
    rules = counted(sum(len(task.rules) for task in rulebook.tasks), "rule")
    guards = f", with {said}" if (said := guards_text(rulebook)) else ""
    click.echo(f"Imported {rules} for {counted(len(rulebook.tasks), 'task')}{guards}.", err=True)


def _names(path: str) -> list[str]:
    return list(filter(None, map(str.strip, read_text(path).splitlines())))
