"""`cmr-model compare`."""

import json
from pathlib import Path

import click

from cmr_model.cli import options, own_encoder
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import say


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.argument("data", type=PATH)
@options.by
@click.option("--held-out", is_flag=True, help="Only the rows that both trainings held out.")
@options.output_format
@options.layout
@own_encoder.option
def compare(
    old: Path,
    new: Path,
    data: Path,
    by: str | None,
    held_out: bool,
    output_format: str,
    layout: Options,
    encoder_from: str | None,
) -> int:
    """Show which decisions on DATA change from the run in OLD to that in NEW, and why."""
    from cmr_model.api import comparing, kinds

    models = (kinds.load_rules(run, own_encoder.build(encoder_from)) for run in (old, new))
    found = comparing.compare(next(models), next(models), data, by=by, held_out=held_out, **layout)
    say(*found.lines() if output_format == "text" else [json.dumps(found.to_json(), indent=2)])
    return 0
