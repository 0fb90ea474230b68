"""The `cmr-model` command. Its modules import `api` only once a command runs."""

import atexit
import gc
from collections import Counter
from typing import Any, NoReturn

import click

from cmr_model.cli.assure import assure, calibrate
from cmr_model.cli.audit import audit
from cmr_model.cli.deploying import compare, export
from cmr_model.cli.evaluate import evaluate
from cmr_model.cli.predict import predict
from cmr_model.cli.progress import show_phases
from cmr_model.cli.reporting import printing_notes, say
from cmr_model.cli.training import apply, edit, train
from cmr_model.core.errors import RequirementError, require_tables_extra
from cmr_verify import InputError, __version__
from cmr_verify.cli.toolkit import run, text_report


class _Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Refuse a second value for an option that takes one: click would drop the first."""
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            parser = command.make_parser(click.Context(command, ctx, resilient_parsing=True))
            for option, times in Counter(parser.parse_args(list(rest))[2]).items():
                if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                    raise InputError(
                        f"{option.opts[0]} takes one value, and is given {times} times"
                    )
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        """A requirement that is not met is a verdict, with the status that a check would have."""
        try:
            with printing_notes():
                return super().invoke(ctx)
        except RequirementError as error:
            if error.report is not None:
                say(text_report(error.report), err=True)
            say(f"failed: {error}", err=True)
            return 1 if error.report is None else error.report.exit_status


@click.group(
    cls=_Commands,
    commands=[train, evaluate, predict, export, compare, assure, calibrate, audit, edit, apply],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="cmr-model")
def cli() -> None:
    """Train models whose rules can be read and proved, and decide with them."""
    require_tables_extra()
    show_phases()


def main() -> NoReturn:
    """The entry point."""
    gc.set_threshold(100_000)  # Else a fifth of the start goes into searching modules for garbage.
    atexit.register(gc.freeze)
    run(cli)
