"""cmr-verify schema"""

from importlib.resources import files

import click

from cmr_verify.cli import common


@click.command("schema")
@click.argument("name", type=click.Choice(["rulebook", "report"]))
@common.output_option
def command(name: str, output: str | None) -> None:
    """Print the JSON Schema of rulebooks or of JSON reports."""
    common.emit(files("cmr_verify").joinpath(f"schemas/{name}.schema.json").read_text(), output)
