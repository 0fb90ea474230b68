"""Version 2 of the run and the checkpoint, and the ONNX files that came with it.

Its runs load as they are.
"""

from dataclasses import replace
from pathlib import Path

from cmr_model.data.choices import Choices
from cmr_model.model.runs import checkpoint_version

FAULT_OF_ITS_GRAPHS = (
    "it is of version 1. Such a file tests no assumption, decides on text that it does not know "
    "and on NaN logits, and in some runtimes misreads strict cuts and does not stop on a bad "
    "value. It also names the categories of columns that it does not read. Export it again"
)


def choices_to_resume(choices: Choices, folder: Path) -> Choices:
    """Up to version 2, rows were held out one by one, and an id that repeats was learned from."""
    return replace(choices, _by_row=True) if checkpoint_version(folder) in (1, 2) else choices
