"""cmr-verify init"""

import json
import os
from pathlib import Path

import click

from cmr_verify.cli import common
from cmr_verify.errors import InputError, harmless
from cmr_verify.reports.starter import starter

_NEXT = """\
Wrote {output}. It checks nothing until you state a property in it.
To make a bare cmr-verify check the gate, add this to pyproject.toml:

[tool.cmr-verify]
rulebook = {0}
properties = [{1}]"""


@click.command("init")
@common.rulebook_argument
@click.option(
    "--output",
    metavar="FILE",
    type=common.PATH,
    default="model.prop",
    show_default=True,
    help="A new file, or - for standard output.",
)
def command(rulebook_path: str, output: str) -> None:
    """Write a starter property file with a rulebook's names."""
    text = starter(common.load_rulebook(rulebook_path))
    if output != "-" and os.path.lexists(output):
        raise InputError(f"{output} exists already", "name a new file with --output")
    common.emit(text, output)
    if output != "-":
        paths = (Path(path).as_posix() for path in (rulebook_path, output))
        quoted = (json.dumps(path, ensure_ascii=False) for path in paths)
        click.echo(harmless(_NEXT.format(*quoted, output=output)))
