"""The rows that a trained model is given: to train on, to be judged on, or to decide."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from cmr_model.api.kinds import KINDS
from cmr_model.assurance.fingerprints import digests_of
from cmr_model.core import flags
from cmr_model.core.arrays import Indices
from cmr_model.core.embedding import on_device
from cmr_model.core.errors import note
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Labelled, as_array
from cmr_model.core.splits import split
from cmr_model.data import files
from cmr_model.data.choices import NO_CLUSTER
from cmr_model.data.clusters import copies, joined
from cmr_model.data.encoding import is_needed
from cmr_model.data.files import shown_cells, texts_beside
from cmr_model.data.folders import DIGEST
from cmr_model.data.formats.frames import as_pandas, is_frame
from cmr_model.data.layout import Layout
from cmr_model.data.sources import (
    can_be_read_again,
    files_of,
    holds_arrays,
    is_other_folder,
    is_source,
    read_parts,
    read_table,
)
from cmr_model.data.table import Table
from cmr_model.model.base import Model
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_model.research.recipes.catalogue import prepare_recipe
from cmr_verify import InputError

_Item = TypeVar("_Item")
Options = dict[str, Any]  # fields of `Layout`


def describe_data(data: Data, test: Labelled | None) -> dict[str, Any]:
    """What the manifest keeps of training data, so that its test rows can be found again."""
    rows = "" if test is None else " ".join(map(str, test.rows.tolist()))
    return {"sha256": data_sha256(data), "test_rows": rows}


def is_training_data(model: Model, data: Data) -> bool:
    """Whether this is, byte for byte, what the model was trained on."""
    known = model.source.get("sha256")
    return known is not None and known == data_sha256(data)


def is_same_data(one: Data, other: Data) -> bool:
    """Whether two files or frames are known to be equal."""
    return one is other or (data_sha256(one) or 0) == data_sha256(other)


def hashes_of(data: Data, rows: Labelled) -> dict[str, str]:
    """What a report names its data by: the file if there is one, and the rows that it used."""
    found = {"data": data_sha256(data) if is_source(data) else None}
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
    data = model.listed(data, layout)
    if problem := _recipe(model, data):
        return problem.train, problem.validation, problem.test
    examples, test = read_held_out(model, data, layout)
    share, clusters = model.held_out_shares[1], None
    if share:
        named = model.source.get("cluster") if test is not None else None
        clusters = clusters_of(model, data, layout, examples, named)
    return *split(examples, share, model.settings.seed, clusters), test


def clusters_of(
    model: Model, data: Data, layout: Options, rows: Any, cluster: Any
) -> Indices | None:
    """A code for each row, equal for copies and for rows of one source."""
    schema, numbers = model.reader.schema, np.asarray(rows.rows)
    found = files.row_clusters(data, schema, Layout(**layout), numbers, cluster)
    is_off = isinstance(cluster, str) and cluster == NO_CLUSTER
    if is_off or (schema is not None and is_source(data)) or not hasattr(rows.inputs, "shape"):
        return found
    return joined(found, copies(as_array("inputs", rows.inputs)))


def chosen_rows(
    model: Model, data: Data, layout: Options, held_out: bool, labelled: bool = False
) -> tuple[Any, int]:
    """A recipe's test set, the data's rows, or those of them that training held out.

    With it, if `labelled`, the number of rows left out for having no target.
    """
    problem, data = _recipe(model, data), model.listed(data, layout)
    if not (problem or held_out):
        if labelled:
            return model.rows_to_score(data, Layout(**layout))
        return model.rows_to_decide(data, Layout(**layout)), 0
    examples = problem.test if problem else read_held_out(model, data, layout)[1]
    if examples is None:
        name = data if isinstance(data, str | os.PathLike) else "this table"
        raise InputError(f"{flags.held_out}: the model's training held out no rows of {name}")
    return examples, 0


def _recipe(model: Model, data: Data) -> Problem[Any] | None:
    """If the data can be the folder of the model's recipe: its problem, split as it was then."""
    if "recipe" in model.source and isinstance(data, str | os.PathLike) and Path(data).is_dir():
        given = model.source["recipe"], Path(data), model.source["seed"]
        with on_device(model.device):
            if isinstance(model, RuleModel):
                return prepare_recipe(*given, model.reader.schema)
            return KINDS[model.kind].prepare(*given)
    return None


def data_sha256(data: Data) -> str | None:
    """None of a pipe or an open file, which can be read only once."""
    if isinstance(data, pd.DataFrame) and DIGEST in data.attrs:
        return str(data.attrs[DIGEST])
    if isinstance(data, list | tuple) or (is_frame(data) and can_be_read_again(data)):
        frame = as_pandas(data) if is_frame(data) else pd.DataFrame(data)
        frame = frame.astype(
            {n: float for n, kind in frame.dtypes.items() if kind == np.longdouble}
        )
        cells = pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()
        return hashlib.sha256(repr(list(frame.columns)).encode() + cells.tobytes()).hexdigest()
    digests = []
    for path in files_of(data):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return (
        hashlib.sha256("".join(digests).encode()).hexdigest()
        if digests[1:]
        else next(iter(digests), None)
    )


def originals(model: RuleModel, data: Data, layout: Options, rows: Any) -> dict[int, Any]:
    """By its number, each row's input as a person would see it: an array, a text or a path."""
    numbers = np.asarray(rows.rows).tolist()
    is_table = can_be_read_again(data) and not holds_arrays(data)
    if is_table and (cells := shown_cells(data, model.preprocessing, Layout(**layout), numbers)):
        return cells
    inputs = (rows.inputs[at] for at in range(len(rows)))
    return {n: each for n, each in zip(numbers, inputs, strict=True) if hasattr(each, "shape")}


CELLS = 1_500_000  # in a chunk


class Chunk(NamedTuple):
    """Some rows of a file, which are known by their numbers."""

    rows: Any  # those that can be decided, or None
    undecided: Mapping[int, str]  # the fault of each other
    numbers: Indices | None = None  # of all its rows, rising, if an id column was asked for
    ids: Any = None  # Arrow's array of their ids

    def ids_of(self, rows: Indices) -> Any:
        """The ids of the rows with these numbers."""
        assert self.numbers is not None
        return self.ids.take(self.numbers.searchsorted(rows))

    def id_of(self, row: int) -> str:
        """The id of one row, as text."""
        (value,) = self.ids_of(np.array([row])).to_pylist()
        return "" if value is None else str(value)


def chunks(
    model: Model,
    data: Path | pd.DataFrame,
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
    if held_out or is_other_folder(data) or holds_arrays(data):
        rows = chosen_rows(model, data, options, held_out)[0]
        numbers = np.sort(np.asarray(rows.rows))
        ids = texts_beside(data, id_column, layout, numbers, flags.id) if id_column else []
        yield Chunk(rows, {}, numbers, pa.array(ids, pa.string()))
        return
    schema = files.stored_schema(data, model.preprocessing)
    needs, noted = model.needs(), set[str]()

    def read(at: int, table: Table) -> tuple[Chunk, list[str]]:
        ids = table.columns.as_given(table.require(id_column)) if id_column else None
        given = model.reader.scored(table, layout), model.preprocessing, model.vocabulary, layout
        with on_device(model.device):
            samples, notes, undecided = files.load_decidable(
                *given,
                needs.concepts,
                spare=every_column,
                known_only=needs.known_only,
                allow_empty=bool(at) or every_row,  # At the start, that is a fault of the file.
            )
        return Chunk(samples if len(samples) else None, undecided, table.rows, ids), notes

    is_plain = needs.concepts is not None and model.reader.classifier is None
    wanted = [each.name for each in schema.given if is_needed(each, needs.concepts)]
    wanted += [*(each.name for each in schema.scores), *filter(None, [id_column])]
    wanted = wanted if is_plain and not every_column else []
    if isinstance(data, pd.DataFrame):
        parts = iter([read_table(data, layout)])
    else:
        parts = read_parts(data, layout, CELLS, lenient=True, wanted=wanted)
    readings = starmap(read, enumerate(parts))
    # Neither a user's classifier or encoder nor a wait for a pipe belongs in another thread.
    for chunk, notes in _ahead(readings) if is_plain and files_of(data) else readings:
        note(*(each for each in notes if each not in noted))
        noted.update(notes)
        yield chunk


def _ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """The items, each of which another thread makes while the one before it is in use."""
    # The threads of NumPy's matrix products would spin on the cores that these need.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
