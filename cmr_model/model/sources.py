"""The rows that a trained model is given again: a recipe's parts, or those of a user's data."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cmr_model.assurance.fingerprints import digests_of
from cmr_model.core.embedding import on_device
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Labelled
from cmr_model.core.splits import split
from cmr_model.data.sources import is_source
from cmr_model.data.table import Layout
from cmr_model.model.base import Data, Model
from cmr_verify import InputError

Options = dict[str, Any]  # fields of `Layout`


def describe(data: Data, test: Labelled | None) -> dict[str, Any]:
    """What the manifest keeps of training data, so that its test rows can be found again."""
    rows = "" if test is None else " ".join(map(str, test.rows.tolist()))
    return {"sha256": _sha256(data), "test_rows": rows}


def is_training_data(model: Model, data: Data) -> bool:
    """Whether this is, byte for byte, what the model was trained on."""
    known = model.source.get("sha256")
    return known is not None and known == _sha256(data)


def hashes(data: Data, rows: Labelled) -> dict[str, str]:
    """What a report names its data by: the file if there is one, and the rows that it used."""
    found = {"data": _sha256(data) if is_source(data) else None}
    if (digests := digests_of(rows)) is not None:
        labels = (np.nan_to_num(np.asarray(part), nan=2) for part in (rows.concepts, rows.tasks))
        content = b"".join([digests.tobytes(), *(part.astype("u1").tobytes() for part in labels)])
        found["rows used"] = hashlib.sha256(content).hexdigest()
    return {name: value for name, value in found.items() if value}


def read_parts(model: Model, data: Data, layout: Options) -> tuple[Any, Any]:
    """The labelled examples, and apart from them any that training held out."""
    examples, _ = model._rows(data, True, Layout(**layout))
    if not is_training_data(model, data):
        return examples, None
    held = np.isin(examples.rows, [int(row) for row in model.source["test_rows"].split()])
    rest, test = (examples.take(np.flatnonzero(mask)) for mask in (~held, held))
    return rest, test or None


def read_splits(model: Model, data: Data, layout: Options) -> tuple[Any, Any, Any]:
    """Examples to train on further, to validate on, and those that stay held out."""
    if data is None:
        return None, None, None
    if problem := _recipe(model, data):
        return problem.train, problem.validation, problem.test
    examples, test = read_parts(model, data, layout)
    return *split(examples, model._held_out_shares[1], model.settings.seed), test


def chosen(
    model: Model, data: Data, layout: Options, held_out: bool, labelled: bool = False
) -> tuple[Any, int]:
    """A recipe's test set, the data's rows, or those of them that training held out.

    With it, if `labelled`, the number of rows left out for having no target.
    """
    problem = _recipe(model, data)
    if not (problem or held_out):
        return model._rows(data, labelled, Layout(**layout), scoring=True)
    examples = problem.test if problem else read_parts(model, data, layout)[1]
    if examples is None:
        name = data if isinstance(data, str | os.PathLike) else "this table"
        raise InputError(f"--held-out: the model's training held out no rows of {name}")
    return examples, 0


def _recipe(model: Model, data: Data) -> Problem[Any] | None:
    """If the data can be the folder of the model's recipe: its problem, split as it was then."""
    if "recipe" in model.source and isinstance(data, str | os.PathLike) and Path(data).is_dir():
        with on_device(model._device):
            return model._recipe(model.source["recipe"], Path(data), model.source["seed"])
    return None


def _sha256(data: Data) -> str | None:
    """None of a pipe or an open file, which can be read only once."""
    if isinstance(data, pd.DataFrame | list | tuple):
        frame = pd.DataFrame(data)
        cells = pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()
        return hashlib.sha256(repr(list(frame.columns)).encode() + cells.tobytes()).hexdigest()
    if not isinstance(data, str | os.PathLike) or not Path(data).is_file():
        return None
    with Path(data).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
