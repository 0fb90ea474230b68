"""Version 1 of the run and the checkpoint. Its runs load as they are; its checkpoints need this."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.runs import checkpoint_version

_LATER_SETTINGS = ("cost", "robust")


def left_checkpoint(folder: Path) -> bool:
    """Whether the folder holds a checkpoint of version 1, whose model trained with no guards."""
    return checkpoint_version(folder) == 1


def fingerprinted(settings: Schedule, names: Vocabulary) -> list[Any]:
    """The settings and names in the form that every checkpoint's fingerprint has them.

    Version 1 had no `missing` in a group, and a later setting counts only where it is used.
    """
    names = replace(names, groups=[replace(group, missing=None) for group in names.groups])
    chosen = {k: v for k, v in asdict(settings).items() if v or k not in _LATER_SETTINGS}
    return [chosen, names.to_json()]
