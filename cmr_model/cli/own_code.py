"""The user's own encoder or classifier, which `--encoder-from` names."""

import pkgutil
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cmr_verify import InputError

_HINT = "name a function or class that takes no arguments and returns an nn.Module: nets:build"


def _seeded(seed: int) -> AbstractContextManager[object]:
    """A classifier needs no torch."""
    if find_spec("torch") is None:
        return nullcontext()
    from cmr_model.torch_state import seeded

    return seeded(seed % 2**32)


def build_own_encoder(name: str | None, seed: int = 0) -> Any:
    """The encoder that `--encoder-from` names, if any. Its module may be in the current folder."""
    if name is None:
        return None
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that no file there hides a library
    try:
        build = pkgutil.resolve_name(name)
        with _seeded(seed):
            encoder = build()
    except Exception as error:  # It is the user's code.
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"--encoder-from {name}: {cause}", _HINT) from error
    if not (hasattr(encoder, "state_dict") or hasattr(encoder, "classes_")):
        raise InputError(f"--encoder-from {name} gives a {type(encoder).__name__}", _HINT)
    return encoder
