"""cmr-verify demo"""

from pathlib import Path

import click

from cmr_verify.cli import check

_PACKAGE = Path(__file__).resolve().parents[1]
_FILES = ("examples/mnist_add/rulebook.json", "properties/mnist_add.prop")
_INTRODUCTION = """\
This rulebook was learned by a model that adds two handwritten digits.
For a page to read, add --report html=report.html. For your own model, see cmr-verify init.
"""


@click.command("demo", context_settings={"ignore_unknown_options": True})
@click.argument("options", metavar="[OPTIONS OF CHECK]", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def command(context: click.Context, options: tuple[str, ...]) -> int:
    """Check the MNIST addition example that comes with the package."""
    # The build copies the files into a wheel. An editable install has the clone's own.
    folder = _PACKAGE / "demo" if (_PACKAGE / "demo").is_dir() else _PACKAGE.parent
    if folder.is_relative_to(Path.cwd()):
        folder = folder.relative_to(Path.cwd())
    click.echo(_INTRODUCTION, err=True)
    arguments = [*(str(folder / file) for file in _FILES), *options]
    with check.command.make_context("check", arguments, context.parent) as inner:
        return int(check.command.invoke(inner))
