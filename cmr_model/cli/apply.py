"""`cmr-model apply`."""

from pathlib import Path

import click

from cmr_model.cli import options, own_encoder, running
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import say


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("rulebook", type=PATH)
@options.destination
@click.option("--data", type=PATH, help="Fine-tune the selector on this file, or recipe's folder.")
@options.layout
@own_encoder.option
@options.tuning
def apply(
    run: Path,
    rulebook: Path,
    destination: Options,
    data: Path | None,
    layout: Options,
    encoder_from: str | None,
    settings: Options,
) -> None:
    """Give the run in DIR exactly the rules of RULEBOOK, such as a repair of its own.

    With --data the selector is then fine-tuned. The encoder and the rules are not trained.
    """
    from cmr_model import api

    given = {**destination, **layout, **settings, "encoder": own_encoder.build(encoder_from)}
    done = running.call(api.apply, run, rulebook, data, **given)
    say(f"{'rules changed':<21}{len(done.changed):,}")
    if done.accuracy_before is not None:
        say(f"{'accuracy before':<21}{done.accuracy_before:.2%}")
    running.report(done.model, destination["out"])
