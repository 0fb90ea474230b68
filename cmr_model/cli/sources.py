"""From the files and folders named on the command line to examples."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cmr_model.cli.options import Options
from cmr_model.cli.reporting import warn
from cmr_model.cli.senn import refuse_for_senn
from cmr_verify import InputError

if TYPE_CHECKING:
    from cmr_model import Examples, Reasoner, SelfExplainer
    from cmr_model.learner import Learner


def describe_file(path: Path, test: Examples | None) -> dict[str, Any]:
    """What the manifest keeps of a training file, so that its test rows can be found again."""
    rows = "" if test is None else " ".join(map(str, test.rows.tolist()))
    return {"sha256": _sha256(path), "test_rows": rows}


def read_parts(model: Learner, path: Path, layout: Options) -> tuple[Examples, Examples | None]:
    """The examples of a file, and apart from them any that the model's training held out."""
    import torch

    examples = read_file(model, path, layout)
    if not is_training_file(model, path):
        return examples, None
    test_rows = torch.tensor([int(row) for row in model.source["test_rows"].split()])
    held = torch.isin(examples.rows, test_rows)
    rest, test = (examples.take(mask.nonzero()[:, 0]) for mask in (~held, held))
    return rest, test or None


def read_file(model: Learner, path: Path, layout: Options) -> Examples:
    """A table or an `.npz` file, read as in training."""
    from cmr_model.data.table import Layout

    if path.is_dir():
        raise InputError(f"{path} is a folder, and the model was not trained by a recipe")
    examples, notes = model._read(path, Layout(**layout))
    warn(*notes)
    return examples


def read_recipe(model: Learner, data_dir: Path) -> Any:
    """The `Problem` that the model was trained on, split as it was then."""
    return model._recipe(model.source["recipe"], data_dir, model.source["seed"])


def is_recipe_data(model: Learner, path: Path) -> bool:
    """Whether the path can be the data folder of the model's recipe."""
    return path.is_dir() and "recipe" in model.source


def is_training_file(model: Learner, path: Path) -> bool:
    """Whether this is, byte for byte, the file that the model was trained on."""
    known = model.source.get("sha256")
    return known is not None and known == _sha256(path)


def read_splits(
    model: Reasoner, path: Path | None, layout: Options
) -> tuple[Examples | None, Examples | None, Examples | None]:
    """Examples to train on further, to validate on, and those that stay held out."""
    from cmr_model.training.splits import split

    if path is None:
        return None, None, None
    if is_recipe_data(model, path):
        problem = read_recipe(model, path)
        return problem.train, problem.validation, problem.test
    examples, test = read_parts(model, path, layout)
    return *split(examples, 0.1, model.module.settings.seed), test


def chosen(model: Learner, path: Path, layout: Options, held_out: bool) -> Examples:
    """A recipe's test set, a file's rows, or those of them that training held out."""
    examples: Examples | None
    if is_recipe_data(model, path):
        examples = read_recipe(model, path).test
    else:
        examples = (
            read_parts(model, path, layout)[1] if held_out else read_file(model, path, layout)
        )
    if examples is None:
        raise InputError(f"--held-out: the model's training held out no rows of {path}")
    return examples


def prepare_decisions(
    run: Path, path: Path, layout: Options, deciding: Options, **requirement: Any
) -> tuple[Reasoner | SelfExplainer, Examples, Any]:
    """The model, its inputs and the concepts to set, for `evaluate` and `predict`."""
    from cmr_model import load

    reasoner = load(run, device=deciding.get("device", "cpu"), **requirement)
    if reasoner.kind == "senn":
        refuse_for_senn(set=deciding.get("set"), true_concepts=deciding["true_concepts"])
    examples = chosen(reasoner, path, layout, deciding["held_out"])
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
