"""`cmr-model edit`."""

from pathlib import Path

import click

from cmr_model.cli import interventions, options, running, sources
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import warn
from cmr_verify import InputError


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@options.destination
@interventions.after_training
@click.option("--data", type=PATH, help="Then go on training on this file, or recipe's folder.")
@options.layout
@options.training
def edit(
    run: Path,
    destination: Options,
    edits: Options,
    data: Path | None,
    layout: Options,
    settings: Options,
) -> None:
    """Change the rules of the run in DIR: its model and its rulebook together.

    Edits apply in this order: remove, forbid, add, freeze.
    """
    from cmr_model import Reasoner

    if data is None and (settings or layout or not edits):
        fact = "options for training need --data" if edits else "there is nothing to do"
        raise InputError(fact, "name an edit, or pass --data to go on training")
    running.claim(destination)
    reasoner = Reasoner.load(run)
    examples, validation, test = sources.read_splits(reasoner, data, layout)
    interventions.apply(reasoner, edits, examples)
    if examples is not None:
        with running.still_held_out(reasoner, test):
            running.fit(reasoner.fit, examples, validation, destination, settings)
    elif reasoner.module.settings.selector == "embedding" and edits.keys() & {"add", "add_from"}:
        warn("this selector reads no concepts: it picks an added rule only after training (--data)")
    running.finish(reasoner, test, destination)
