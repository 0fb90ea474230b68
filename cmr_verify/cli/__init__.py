"""The cmr-verify command. Each subcommand has a file, imported when it is run."""

from importlib import import_module
from typing import NoReturn

import click

from cmr_verify._version import __version__
from cmr_verify.cli.running import run

COMMANDS = (
    "check", "hazards", "init", "demo", "show", "lint", "diff", "simplify", "repair",
    "validate", "conform", "export", "import", "schema", "completion",
)  # fmt: skip
_MODULES = {"import": "importing"}  # Where the name is a keyword.


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"{__name__}.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = module.command
        return command


@click.group("cmr-verify", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="cmr-verify %(version)s")
def cli() -> None:
    """Prove properties of a model's rules, or find an input that breaks them."""


def main() -> NoReturn:
    """Run cmr-verify."""
    run(cli)
