"""`cmr-model train`."""

from pathlib import Path

import click

from cmr_model.cli import enforcing, interventions, options, own_encoder, running, senn
from cmr_model.cli.options import PATH, Options, bundle, one
from cmr_verify import InputError


@click.command()
@click.argument("source", type=PATH)
@options.destination
@click.option(
    "--model",
    type=click.Choice(["cmr", "senn"]),
    default="cmr",
    help="senn: a self-explaining network, which has no rules. It holds out 10% and 10%.",
)
@click.option("--data-dir", type=PATH, metavar="DIR", help="Where a recipe's data is, or goes.")
@click.option("--abstain", is_flag=True, help="Name no class where no rule fires.")
@options.columns
@bundle(
    "table",
    one("--schema", "FILE", "Reuse the columns and names of an earlier run.", PATH),
    one("--test-fraction", "F", "Of all rows, held out for the report.  [default: 0.2]", float),
    one("--validation-fraction", "F", "Of the rest, to pick the epoch.  [default: 0.1]", float),
)
@options.layout
@own_encoder.option
@interventions.before_training
@enforcing.specification
@options.building_and_training
@senn.building
def train(
    source: Path,
    destination: Options,
    model: str,
    data_dir: Path | None,
    abstain: bool,
    columns: Options,
    table: Options,
    layout: Options,
    encoder_from: str | None,
    edits: Options,
    specification: Options,
    settings: Options,
    senn_settings: Options,
) -> None:
    """Train on SOURCE and write the model, and for a CMR its rulebook.

    SOURCE is a table, an .npz file, or with --data-dir the name of a recipe, such as mnist-add.
    """
    from cmr_model import api

    given = {**columns, **table, **layout, **edits, **specification, **settings, **senn_settings}
    if encoder_from:
        if "encoder" in given:
            raise InputError("--encoder and --encoder-from cannot be combined")
        given["encoder"] = own_encoder.build(encoder_from, settings.get("seed", 1))
    trained = running.call(
        api.train, source, model=model, data_dir=data_dir, abstain=abstain, **destination, **given
    )
    if "enforce" in specification:
        enforcing.report(trained.enforcement)
    running.report(trained, destination["out"])
