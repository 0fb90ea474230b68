"""`cmr-model apply`."""

from pathlib import Path

import click

from cmr_model.cli import options, running, sources
from cmr_model.cli.options import PATH, Options
from cmr_model.cli.reporting import say, warn
from cmr_verify import InputError, Rulebook


@click.command()
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("rulebook", type=PATH)
@options.destination
@click.option("--data", type=PATH, help="Fine-tune the selector on this file, or recipe's folder.")
@options.layout
@options.tuning
def apply(
    run: Path,
    rulebook: Path,
    destination: Options,
    data: Path | None,
    layout: Options,
    settings: Options,
) -> None:
    """Give the run in DIR exactly the rules of RULEBOOK, such as a repair of its own.

    With --data the selector is then fine-tuned. The encoder and the rules are not trained.
    """
    from cmr_model import Reasoner

    if data is None and (settings or layout):
        raise InputError("options for training need --data")
    edited = Rulebook.load(rulebook)
    running.claim(destination)
    reasoner = Reasoner.load(run)
    examples, validation, test = sources.read_splits(reasoner, data, layout)
    before = test and reasoner.evaluate(test).accuracy
    changed = reasoner.apply(edited)
    if examples is not None:
        with running.still_held_out(reasoner, test):
            running.fit(reasoner.tune_selector, examples, validation, destination, settings)
    elif changed:
        warn("the selector is not fine-tuned to the new rules: pass --data")
    say(f"{'rules changed':<21}{len(changed):,}")
    if isinstance(before, float):
        say(f"{'accuracy before':<21}{before:.2%}")
    running.finish(reasoner, test, destination)
