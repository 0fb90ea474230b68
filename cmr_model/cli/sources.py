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
    from cmr_model.training.learner import Learner


def describe_file(path: Path, test: Examples | None) -> dict[str, Any]:
    """What the manifest keeps of a training file, so that its test rows can be found again."""
    rows = "" if test is None else " ".join(map(str, test.rows.tolist()))
    return {"sha256": _sha256(path), "test_rows": rows}


def read_parts(model: Learner, path: Path, layout: Options) -> tuple[Examples, Examples | None]:
    """The labelled examples of a file, and apart from them any that training held out."""
    import torch

    examples, _ = read_file(model, path, layout, labelled=True)
    if not is_training_file(model, path):
        return examples, None
    test_rows = torch.tensor([int(row) for row in model.source["test_rows"].split()])
    held = torch.isin(examples.rows, test_rows)
    rest, test = (examples.take(mask.nonzero()[:, 0]) for mask in (~held, held))
    return rest, test or None


def read_file(model: Learner, path: Path, layout: Options, labelled: bool) -> tuple[Examples, int]:
    """A table or an `.npz` file, read as in training, and the number of rows left out.

    If `labelled`, a table's rows with no target are left out; if not, its targets are not read.
    """
    from cmr_model.tables.files import holds_arrays, load_to_decide, load_to_score
    from cmr_model.tables.table import Layout

    if path.is_dir():
        raise InputError(f"{path} is a folder, and the model was not trained by a recipe")
    if holds_arrays(path):
        return model.read(path), 0
    reading, left_out = (path, model.preprocessing, model.vocabulary, Layout(**layout)), 0
    if labelled:
        examples, notes, left_out = load_to_score(*reading)
    else:
        examples, notes = load_to_decide(*reading)
    warn(*notes)
    from cmr_model import Examples

    return Examples.of(examples), left_out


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
    from cmr_model.core.splits import split

    if path is None:
        return None, None, None
    if is_recipe_data(model, path):
        problem = read_recipe(model, path)
        return problem.train, problem.validation, problem.test
    examples, test = read_parts(model, path, layout)
    return *split(examples, 0.1, model.module.settings.seed), test


def chosen(model: Learner, path: Path, layout: Options, held_out: bool) -> Examples:
    """A recipe's test set, a file's rows, or those of them that training held out."""
    if held_out or is_recipe_data(model, path):
        return _test_set(model, path, layout)
    return read_file(model, path, layout, labelled=False)[0]


def to_score(model: Learner, path: Path, layout: Options, held_out: bool) -> tuple[Examples, int]:
    """As `chosen`, with task labels, and the number of rows left out for having none."""
    if held_out or is_recipe_data(model, path):
        return _test_set(model, path, layout), 0
    return read_file(model, path, layout, labelled=True)


def _test_set(model: Learner, path: Path, layout: Options) -> Examples:
    recipe = is_recipe_data(model, path)
    examples: Examples | None
    examples = read_recipe(model, path).test if recipe else read_parts(model, path, layout)[1]
    if examples is None:
        raise InputError(f"--held-out: the model's training held out no rows of {path}")
    return examples


def prepare_decisions(
    run: Path, path: Path, layout: Options, deciding: Options, **requirement: Any
) -> tuple[Reasoner | SelfExplainer, Examples, Any]:
    """The model, its inputs and the concepts to set."""
    model = load_model(run, deciding, **requirement)
    examples = chosen(model, path, layout, deciding["held_out"])
    return model, examples, known_concepts(examples, path, deciding)


def load_model(run: Path, deciding: Options, **requirement: Any) -> Reasoner | SelfExplainer:
    """The model, if it can decide as the options ask."""
    from cmr_model import load

    model = load(run, device=deciding.get("device", "cpu"), **requirement)
    if model.kind == "senn":
        refuse_for_senn(set=deciding.get("set"), true_concepts=deciding["true_concepts"])
    return model


def known_concepts(examples: Examples, path: Path, deciding: Options) -> Any:
    """What `--set` or `--true-concepts` puts in place of the predicted concepts."""
    settings = deciding.get("set", ())
    if len(set(settings)) > len(dict(settings)):
        raise InputError("--set makes a concept both true and false")
    if not deciding["true_concepts"]:
        return dict(settings)
    if settings:
        raise InputError("--set and --true-concepts cannot be combined")
    if examples.concepts.isnan().all():
        raise InputError(f"--true-concepts: {path} has no concept labels")
    return examples.concepts


def _sha256(path: Path) -> str | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
