"""cmr-verify completion"""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    \b
    bash, zsh:  eval "$(cmr-verify completion SHELL)"
    fish:       cmr-verify completion fish | source
    """
    root = context.find_root().command
    click.echo(_SHELLS[shell](root, {}, "cmr-verify", "_CMR_VERIFY_COMPLETE").source())
