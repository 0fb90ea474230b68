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
    from cmr_model import load
    from cmr_model.training.splits import split

    if data is None and (settings or layout or not edits):
        fact = "options for training need --data" if edits else "there is nothing to do"
        raise InputError(fact, "name an edit, or pass --data to go on training")
    running.claim(destination)
    reasoner = load(run)
    examples = validation = test = None
    if data and sources.is_recipe_data(reasoner, data):
        problem = sources.read_recipe(reasoner, data)
        examples, validation, test = problem.train, problem.validation, problem.test
    elif data:
        examples, test = sources.read_parts(reasoner, data, layout)
        examples, validation = split(examples, 0.1, reasoner.module.settings.seed)

    interventions.apply(reasoner, edits, examples)
    if examples is not None:
        running.fit(reasoner, examples, validation, destination, settings)
    elif reasoner.module.settings.selector == "embedding" and edits.keys() & {"add", "add_from"}:
        warn("this selector reads no concepts: it picks an added rule only after training (--data)")
    running.finish(reasoner, test, destination)
