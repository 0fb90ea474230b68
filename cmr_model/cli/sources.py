"""From the files and folders named on the command line to examples."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cmr_model.cli.options import Options
from cmr_model.cli.reporting import warn
from cmr_verify import InputError

if TYPE_CHECKING:
    from cmr_model import Examples, Reasoner


def describe_file(path: Path, test: Examples | None) -> dict[str, Any]:
    """What the manifest keeps of a training file, so that its test rows can be found again."""
    rows = "" if test is None else " ".join(map(str, test.rows.tolist()))
    return {"sha256": _sha256(path), "test_rows": rows}


def read_parts(reasoner: Reasoner, path: Path, layout: Options) -> tuple[Examples, Examples | None]:
    """The examples of a file, and apart from them any that the model's training held out."""
    import torch

    examples = read_file(reasoner, path, layout)
    if not is_training_file(reasoner, path):
        return examples, None
    test_rows = torch.tensor([int(row) for row in reasoner.source["test_rows"].split()])
    held = torch.isin(examples.rows, test_rows)
    rest, test = (examples.take(mask.nonzero()[:, 0]) for mask in (~held, held))
    return rest, test or None


def read_file(reasoner: Reasoner, path: Path, layout: Options) -> Examples:
    """A table or an `.npz` file, read as in training."""
    from cmr_model.data.files import load_examples
    from cmr_model.data.table import Layout

    if path.is_dir():
        raise InputError(f"{path} is a folder, and the model was not trained by a recipe")
    examples, notes = load_examples(
        path, reasoner.preprocessing, reasoner.vocabulary, Layout(**layout)
    )
    warn(*notes)
    return examples


def read_recipe(reasoner: Reasoner, data_dir: Path) -> Any:
    """The `Problem` that the model was trained on, split as it was then."""
    from cmr_model.problem import prepare_recipe

    return prepare_recipe(reasoner.source["recipe"], data_dir, reasoner.source["seed"])


def is_recipe_data(reasoner: Reasoner, path: Path) -> bool:
    """Whether the path can be the data folder of the model's recipe."""
    return path.is_dir() and "recipe" in reasoner.source


def is_training_file(reasoner: Reasoner, path: Path) -> bool:
    """Whether this is, byte for byte, the file that the model was trained on."""
    known = reasoner.source.get("sha256")
    return known is not None and known == _sha256(path)


def prepare_decisions(
    run: Path, path: Path, layout: Options, deciding: Options
) -> tuple[Reasoner, Examples, Any]:
    """The model, its inputs and the concepts to set, for `evaluate` and `predict`."""
    from cmr_model import load

    reasoner = load(run, device=deciding.get("device", "cpu"))
    if is_recipe_data(reasoner, path):
        examples = read_recipe(reasoner, path).test
    elif not deciding["held_out"]:
        examples = read_file(reasoner, path, layout)
    elif (examples := read_parts(reasoner, path, layout)[1]) is None:
        raise InputError(f"--held-out: the model's training held out no rows of {path}")
    settings = deciding.get("set", ())
    if len(set(settings)) > len(dict(settings)):
        raise InputError("--set makes a concept both true and false")
    if not deciding["true_concepts"]:
        return reasoner, examples, dict(settings)
    if settings:
        raise InputError("--set and --true-concepts cannot be combined")
    if examples.concepts.isnan().all():
        raise InputError(f"--true-concepts: {path} has no concept labels")
    return reasoner, examples, examples.concepts


def _sha256(path: Path) -> str | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
