"""`--encoder-from`: the user names the code that builds their encoder. A run never does."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from cmr_model.core.extra import require_train_extra
from cmr_verify import InputError

option = click.option(
    "--encoder-from",
    metavar="MODULE:FUNCTION",
    help="Call this for a new instance of your own encoder.",
)

_HINT = "name a function or class that takes no arguments and returns an nn.Module: nets:build"


def build(name: str | None, seed: int = 0) -> Any:
    """The encoder, if one is named. Its module may be in the current folder."""
    if name is None:
        return None
    require_train_extra()
    from torch import nn

    from cmr_model.torch_state import seeded

    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that no file there hides a library
    try:
        with seeded(seed % 2**32):
            encoder = pkgutil.resolve_name(name)()
    except Exception as error:  # It is the user's code.
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"--encoder-from {name}: {cause}", _HINT) from error
    if not isinstance(encoder, nn.Module):
        raise InputError(f"--encoder-from {name} gives a {type(encoder).__name__}", _HINT)
    return encoder
