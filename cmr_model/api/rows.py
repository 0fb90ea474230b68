"""The rows that a trained model is given: to train on, to be judged on, or to decide."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmr_model.api.kinds import KINDS
from cmr_model.assurance.fingerprints import Seen, digests_of
from cmr_model.core.embedding import on_device
from cmr_model.core.errors import note
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Labelled
from cmr_model.core.splits import split
from cmr_model.data import files
from cmr_model.data.files import clusters_of, shown_cells, texts_beside
from cmr_model.data.sources import can_be_read_again, holds_arrays, is_source, read_parts
from cmr_model.data.table import BadCells, Layout, rows_in_words
from cmr_model.model.base import Model
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError

Options = dict[str, Any]  # fields of `Layout`


def describe_data(data: Data, test: Labelled | None) -> dict[str, Any]:
    """What the manifest keeps of training data, so that its test rows can be found again."""
    rows = "" if test is None else " ".join(map(str, test.rows.tolist()))
    return {"sha256": _sha256(data), "test_rows": rows}


def is_training_data(model: Model, data: Data) -> bool:
    """Whether this is, byte for byte, what the model was trained on."""
    known = model.source.get("sha256")
    return known is not None and known == _sha256(data)


def hashes_of(data: Data, rows: Labelled) -> dict[str, str]:
    """What a report names its data by: the file if there is one, and the rows that it used."""
    found = {"data": _sha256(data) if is_source(data) else None}
    if (digests := digests_of(rows)) is not None:
        labels = (np.nan_to_num(np.asarray(part), nan=2) for part in (rows.concepts, rows.tasks))
        content = b"".join([digests.tobytes(), *(part.astype("u1").tobytes() for part in labels)])
        found["rows used"] = hashlib.sha256(content).hexdigest()
    return {name: value for name, value in found.items() if value}


def read_held_out(model: Model, data: Data, layout: Options) -> tuple[Any, Any]:
    """The labelled examples, and apart from them any that training held out."""
    examples = model.rows_to_train_on(data, Layout(**layout))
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
    examples, test = read_held_out(model, data, layout)
    return *split(examples, model.held_out_shares[1], model.settings.seed), test


def chosen_rows(
    model: Model, data: Data, layout: Options, held_out: bool, labelled: bool = False
) -> tuple[Any, int]:
    """A recipe's test set, the data's rows, or those of them that training held out.

    With it, if `labelled`, the number of rows left out for having no target.
    """
    problem = _recipe(model, data)
    if not (problem or held_out):
        if labelled:
            return model.rows_to_score(data, Layout(**layout))
        return model.rows_to_decide(data, Layout(**layout)), 0
    examples = problem.test if problem else read_held_out(model, data, layout)[1]
    if examples is None:
        name = data if isinstance(data, str | os.PathLike) else "this table"
        raise InputError(f"--held-out: the model's training held out no rows of {name}")
    return examples, 0


def _recipe(model: Model, data: Data) -> Problem[Any] | None:
    """If the data can be the folder of the model's recipe: its problem, split as it was then."""
    if "recipe" in model.source and isinstance(data, str | os.PathLike) and Path(data).is_dir():
        with on_device(model.device):
            return KINDS[model.kind].prepare(
                model.source["recipe"], Path(data), model.source["seed"]
            )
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


_DEPENDENT = {
    "gtsrb": "GTSRB's rows are frames of the same signs",
    "cebab": "CEBaB's rows are edits of the same reviews",
    "celeba": "CelebA's rows are photographs of the same people",
}
_UNKNOWN = "it cannot tell whether these rows served to train or select the model"


@dataclass(frozen=True)
class Fresh:
    """Native rows, what to warn of, and why they are not independent where that is known."""

    rows: Any
    warnings: tuple[str, ...]
    nominal: str | None


def fresh_rows(
    model: RuleModel,
    data: Data,
    layout: Options,
    held_out: bool,
    cluster: Any,
    calibrated: bool = False,
) -> Fresh:
    """A recipe's test set, or the data's rows with or without a target.

    If `calibrated`, the rows of the model's calibration are used up too.
    """
    model.require_trained()
    is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
    if held_out or is_folder:
        rows, _ = chosen_rows(model, data, layout, held_out, labelled=True)
    elif is_source(data):
        if is_training_data(model, data):
            hint = "use other rows, or pass --held-out for those that training left out"
            raise InputError("the model was trained on rows of this data", hint)
        rows = model.read(data, **layout)
    else:
        rows = data
    rows, is_split = model.labelled(rows), held_out or is_folder
    warnings = list(_require_unused(model.seen, rows, "train or select", is_split))
    if not is_split and not model.parts.perceiver.predicts:
        warnings.append(f"{_UNKNOWN}: it is not the training file, but concepts repeat by chance")
    elif not is_split and not (model.seen.complete and hasattr(rows.inputs, "shape")):
        why = "they are a Dataset" if model.seen.complete else "the run has no full record of those"
        warnings.append(f"{_UNKNOWN}: {why}")
    kept = np.ones(len(rows), bool)
    if cluster is not None:
        clusters = partial(clusters_of, data, cluster, Layout(**layout))
        kept = _one_of_each(clusters(np.asarray(rows.rows)))
        if held_out and not is_folder and isinstance(cluster, str):
            numbers = np.asarray(model.read(data, **layout).rows)
            _require_whole(clusters(numbers), np.isin(numbers, np.asarray(rows.rows)))
    if calibrated and (calibration := model.calibration):
        if not calibration.seen.complete:
            warnings.append("it cannot tell whether these rows served to calibrate the model")
        if (served := calibration.own_rows(rows)) is not None:
            kept &= ~served
            if not kept.any():
                hint = "use other rows, or calibrate on a part of them with --share"
                raise InputError("these rows served to calibrate the model", hint)
            warnings.append(f"left out: the {calibration.rows:,} rows of the calibration")
        else:
            warnings += _require_unused(calibration.seen, rows, "calibrate", False)
    rows = rows if kept.all() else rows.take(np.flatnonzero(kept))
    nominal = _DEPENDENT.get(model.source.get("recipe", "")) if cluster is None else None
    own = Seen().adding(rows if model.parts.perceiver.predicts else None)
    if not own.identifies and model.seen.is_beyond_chance(own.repeated, own.rows):
        nominal = f"{own.repeated:,} of {own.rows:,} rows have the very input of another"
        warnings.append(f"{nominal}, so they are not independent: keep one of each")
    note(*warnings)
    return Fresh(rows, tuple(warnings), nominal)


def originals(model: RuleModel, data: Data, layout: Options, rows: Any) -> dict[int, Any]:
    """By its number, each row's input as a person would see it: an array, a text or a path."""
    numbers = np.asarray(rows.rows).tolist()
    is_table = can_be_read_again(data) and not holds_arrays(data)
    if is_table and (cells := shown_cells(data, model.preprocessing, Layout(**layout), numbers)):
        return cells
    inputs = (rows.inputs[at] for at in range(len(rows)))
    return {n: each for n, each in zip(numbers, inputs, strict=True) if hasattr(each, "shape")}


def _require_unused(seen: Seen, rows: Any, use: str, is_split: bool) -> Iterator[str]:
    """In a split that training made, a few equal inputs are the data's own repeats."""
    digests = digests_of(rows) if len(seen.digests) else None
    if digests is None or not (matches := seen.matches(digests)).any():
        return
    count, which = int(matches.sum()), rows_in_words(np.asarray(rows.rows)[matches].tolist())
    fact = f"{count:,} of {len(rows):,} rows have an input that served to {use} the model"
    if (seen.identifies and not is_split) or seen.is_beyond_chance(count, len(rows)):
        raise InputError(f"{fact}: {which}", "take them out: a figure that rests on them is biased")
    yield f"{fact}. Inputs repeat in this data, so it cannot tell whether they are the same rows"


def _require_whole(clusters: Any, held_out: Any) -> None:
    """Training splits by row, and so may have seen a held-out row's cluster."""
    if shared := len(np.intersect1d(clusters[held_out], clusters[~held_out])):
        raise InputError(
            f"{shared:,} of the clusters of the held-out rows also have rows that served to train",
            "set whole clusters aside in a file of their own, and train on the rest",
        )


def _one_of_each(clusters: Any) -> Any:
    """Drawn with no regard to the rows, and the same each time."""
    order = np.random.default_rng(0).permutation(len(clusters))
    first = np.unique(clusters[order], return_index=True)[1]
    return np.isin(np.arange(len(clusters)), order[first])


CELLS = 600_000  # in a chunk


class Chunk(NamedTuple):
    """Some rows of a file, which are known by their numbers."""

    rows: Any  # those that can be decided, or None
    undecided: Mapping[int, str]  # the fault of each other
    ids: Mapping[int, str]


def chunks(
    model: Model,
    data: Path,
    options: Options,
    held_out: bool,
    id_column: str | None,
    every_column: bool,
    every_row: bool,
) -> Iterator[Chunk]:
    """A file to decide on, a chunk at a time, so that memory does not grow with its length.

    Only a table comes in several. Unless `every_column`, it is read as far as decisions need.
    Unless `every_row` is wanted, a fault in all the first rows is raised.
    """
    layout = Layout(**options)
    if held_out or data.is_dir() or holds_arrays(data):
        rows = chosen_rows(model, data, options, held_out)[0]
        numbers = np.asarray(rows.rows)
        ids = texts_beside(data, id_column, layout, numbers, "--id") if id_column else []
        yield Chunk(rows, {}, dict(zip(numbers.tolist(), ids, strict=False)))
        return
    files.stored_schema(data, model.preprocessing)
    noted: set[str] = set()
    for at, table in enumerate(read_parts(data, layout, CELLS)):
        texts = table.texts(id_column) if id_column else []
        known = dict(zip(table.rows.tolist(), texts, strict=False))
        reading = table, model.preprocessing, model.vocabulary, layout, model.needed_concepts()
        try:
            with on_device(model.device):
                samples, notes, undecided = files.load_decidable(*reading, spare=every_column)
        except BadCells as error:  # Of every row, which at the start is a fault of the file.
            if not (at or every_row):
                raise
            yield Chunk(None, error.causes, known)
            continue
        note(*(each for each in notes if each not in noted))
        noted.update(notes)
        yield Chunk(samples if len(samples) else None, undecided, known)
