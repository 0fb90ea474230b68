"""What `train`, `edit` and `apply` share: how they call their function, and report on the run."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from cmr_model.cli.reporting import progress, say, summary

_Result = TypeVar("_Result")


def call(function: Callable[..., _Result], *arguments: Any, **options: Any) -> _Result:
    """With a progress display, and the command line for the run's record."""
    with progress() as on_step:
        command = _command(click.get_current_context())
        return function(*arguments, **options, on_step=on_step, command=command)


def report(model: Any, folder: Path) -> None:
    """The scores on the held-out examples, and what the model is like."""
    if model.held_out:
        say(*summary(model.held_out, "held-out examples"))
    say(*(f"{name:<21}{value}" for name, value in model._facts(folder).items()))


def _command(context: click.Context) -> str:
    """The command as given, less what says where it ran or names code: rulebooks are shared."""
    words = ["cmr-model", str(context.info_name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        given = context.get_parameter_source(name) == ParameterSource.COMMANDLINE
        if not given or name in ("resume", "overwrite", "encoder_from"):
            continue
        flag = parameter.opts[:1] if isinstance(parameter, click.Option) else []
        for value in context.params[name] if parameter.multiple else [context.params[name]]:
            if isinstance(value, bool):
                words += flag if value else parameter.secondary_opts
            elif isinstance(value, Path):
                words += [*flag, name.upper() if parameter.metavar == "DIR" else value.name]
            else:
                words += [*flag, *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)
