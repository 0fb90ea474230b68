"""`cmr-model edit`."""

from pathlib import Path

import click

from cmr_model.cli import interventions, options, own_encoder, running
from cmr_model.cli.options import PATH, Options


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@options.destination
@interventions.after_training
@click.option("--data", type=PATH, help="Then go on training on this file, or recipe's folder.")
@options.layout
@own_encoder.option
@options.training
def edit(
    run: Path,
    destination: Options,
    edits: Options,
    data: Path | None,
    layout: Options,
    encoder_from: str | None,
    settings: Options,
) -> None:
    """Change the rules of the run in DIR: its model and its rulebook together.

    Edits apply in this order: remove, forbid, add, veto, must, freeze.
    """
    from cmr_model import api

    given = {**destination, **edits, **layout, **settings}
    model = running.call(api.edit, run, data, encoder=own_encoder.build(encoder_from), **given)
    running.report(model, destination["out"])
