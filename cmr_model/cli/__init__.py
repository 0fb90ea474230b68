"""The `cmr-model` command. Its modules import torch only once a command runs."""

from typing import NoReturn

import click

from cmr_model.cli.edit import edit
from cmr_model.cli.evaluate import evaluate
from cmr_model.cli.predict import predict
from cmr_model.cli.reporting import show_log
from cmr_model.cli.train import train
from cmr_model.extra import require_train_extra
from cmr_verify import __version__
from cmr_verify.cli.running import run


@click.group(
    commands=[train, evaluate, predict, edit],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="cmr-model")
def cli() -> None:
    """Train Concept-based Memory Reasoners, steer their rules, and decide with them."""
    require_train_extra()
    show_log()


def main() -> NoReturn:
    """The entry point."""
    run(cli)
