"""A table, read through its schema, to examples."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.errors import NoDecisionError, together
from cmr_model.core.samples import Raw, Samples, rounding_notes
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.cells import Floats, Mask
from cmr_model.data.columns import (
    NOT_SEEN,
    OTHERS,
    UNSEEN,
    Boolean,
    Categorical,
    Column,
    Image,
    Numeric,
    Score,
    Text,
    Valued,
)
from cmr_model.data.derived import Derived
from cmr_model.data.quantities import plain
from cmr_model.data.schema import Schema
from cmr_model.data.spellings import readings, spelling
from cmr_model.data.table import Table, rows_in_words
from cmr_verify import InputError
from cmr_verify.toolkit import some_of


class Reading(NamedTuple):
    """The rows that could be read, notes on them, and by its number the fault of each other row."""

    samples: Samples
    notes: list[str]
    undecided: dict[int, str]


class Block(NamedTuple):
    """What one column gives for the rows of a table."""

    values: NDArray[Any]  # [rows, the column's concepts or inputs]
    notes: list[str]
    numbers: Floats | None = None
    unseen: Mask | None = None
    unread: Mask | None = None
    undefined: Mask | None = None
    new_values: NDArray[np.object_] | None = None  # the text of each unseen cell, or None


def encode(
    table: Table,
    schema: Schema,
    vocabulary: Vocabulary,
    needed: Collection[str] | None = None,
    *,
    lenient: bool = False,
    keep_numbers: bool = True,
    spare: bool = True,
    known_only: Collection[str] = (),
    allow_empty: bool = False,
) -> Reading:
    """The rows of a table as examples. Labels that the table lacks are NaN.

    Args:
        table: The cells.
        schema: What its columns mean.
        vocabulary: The order of the concepts and tasks. One that the schema does not describe is
            labelled by a column of its own name.
        needed: The concepts that decisions rest on, by default all. A plain table may lack the
            columns that give none of them.
        lenient: Whether a row that cannot be read is left out as undecided, rather than raised.
        keep_numbers: Whether to keep the numbers behind the concepts.
        spare: Whether to read the columns that are not needed, as far as they can be read.
            Without them, the rows are only for deciding, and their concepts are booleans.
        known_only: The names of the columns in which an unseen category is a fault of its row.
        allow_empty: Whether a lenient reading may have no rows. Otherwise one fault in every row
            is raised, as a fault of the table.
    """
    refuse_ambiguous_headers(table, schema)
    reader = _Reader(with_missing(table, schema), lenient, allow_empty)
    reader.read(_complete_rows)
    tasks = reader.labels(schema.labels("target"), vocabulary.tasks)
    given = schema.having("input")
    labels = reader.labels(schema.labels("concept"), vocabulary.concepts) if given else {}
    parts, refusals = {}, dict[str, InputError]()
    for column in given or schema.having("concept"):
        how = partial(observed, known_only=known_only)
        if not (given or is_needed(column, needed)):
            how = partial(_spare if spare else _unread)
        try:
            rows, block = reader.read(partial(how, column=column))
        except InputError as error:
            refusals[error.message] = error  # A derived number repeats that of its column.
        else:
            parts[column.name] = rows, block if keep_numbers else block._replace(numbers=None)
    if refusals:
        raise together(list(refusals.values()))
    scores = [reader.read(partial(_score, column=column)) for column in schema.scores]
    blocks = {name: reader.kept(part) for name, part in parts.items()}
    inputs: NDArray[Any]
    if given or spare:
        inputs = np.concatenate([block.values for block in blocks.values()], 1, dtype=np.float32)
    else:  # A concept at a time, which is how a decider reads them.
        inputs = np.concatenate([np.ascontiguousarray(b.values.T) for b in blocks.values()]).T
    truths = {
        column.name: reader.kept(labels[own])
        for column in schema.labels("concept")
        if (own := column.concepts) in labels
    }
    raw = Raw(
        {name: b.numbers for name, b in (blocks | truths).items() if b.numbers is not None},
        {name: b.unseen for name, b in blocks.items() if b.unseen is not None},
        {
            name: unread
            for column in ([] if given else schema.labels("concept"))
            if (unread := blocks[column.name].unread) is not None
            for name in column.concepts
        },
        None if given else tuple(vocabulary.concepts),
        np.column_stack([reader.kept(part).values for part in scores]) if scores else None,
        {name: b.undefined for name, b in blocks.items() if b.undefined is not None},
        {name: b.new_values for name, b in blocks.items() if b.new_values is not None},
    )
    concepts = reader.stacked(labels, vocabulary.concepts) if given else inputs
    samples = Samples(inputs, concepts, reader.stacked(tasks, vocabulary.tasks), reader.rows, raw)
    return Reading(samples, reader.notes, dict(sorted(reader.undecided.items())))


def is_needed(column: Column, needed: Collection[str] | None) -> bool:
    """Whether `column` gives one of the `needed` concepts. None stands for all."""
    if needed is None:
        return True
    return isinstance(column, Valued) and any(name in needed for name in column.concepts)


def with_missing(table: Table, schema: Schema) -> Table:
    """The table, with absence spelt as the schema and the file's own options say."""
    missing = table.layout.absence(schema.missing_values)
    return table if missing == table.missing else replace(table, missing=missing)


def refuse_ambiguous_headers(table: Table, schema: Schema) -> None:
    """Headers match loosely, so one may not stand in for `x` and `X`, nor both of those for one."""
    owners: dict[str, str] = {}
    listed = {column.name for column in schema.columns}
    for column in (each for each in schema.columns if not isinstance(each, Derived)):
        found, alike = table.find(column.name), table.alike(column.name)
        if found and owners.setdefault(found, column.name) != column.name:
            both = f'"{owners[found]}" or "{column.name}"'
            raise InputError(f'{table.name}: column "{found}" may be {both}', "give both columns")
        if column.role != "ignore" and len(alike) > 1 and not listed.issuperset(alike):
            raise InputError(
                f'{table.name}: the column "{column.name}" may be any of {some_of(alike)}',
                "in the header, rename the one that is not meant",
            )


def observed(table: Table, column: Column, known_only: Collection[str] = ()) -> Block:
    """Read a column that decisions rest on. A cell that would break its group is a fault."""
    if isinstance(column, Text | Image):
        return Block(column.read(table) if len(table) else np.empty((0, 0)), [])
    if isinstance(column, Derived):
        reached, undefined = column.compute(table)
        return Block(reached, [], undefined=undefined)
    assert isinstance(column, Valued)
    block, absent = _block(table, column), ~table.values(column.name).present
    if block.unseen is not None and isinstance(column, Categorical):
        if column.closed:
            cause = '"{}" is not a value of this closed column'
            raise table.fault(column.name, block.unseen, cause, f"it has {some_of(column.values)}")
        if column.name in known_only:
            raise table.fault(
                column.name,
                block.unseen,
                f'"{{}}" {NOT_SEEN}',
                f"it has {some_of(column.values)}; if any other value is to count as none of "
                f"those, train with {flags.open(column.name)}",
            )
        block.notes.append(_unseen(table, column, block.unseen, "none of its concepts is true"))
        new_values = np.full(len(table), None, object)
        new_values[block.unseen] = table.texts(column.name, block.unseen)
        block = block._replace(new_values=new_values)
    if absent.any() and not column.missing:
        raise table.fault(
            column.name,
            absent,
            "the value is missing, and the schema does not allow for that",
            lambda _, row: (
                f"fill it in, pass {flags.skip_row(row)} if the row is not data, "
                'or set "missing": true for this column in the schema and retrain'
            ),
        )
    if column.missing_names:
        return block._replace(values=np.vstack([block.values.T, column.absence(table).T]).T)
    return block


def labelled(table: Table, column: Valued) -> Block:
    """A column of labels: 0, 1, or NaN where there is none."""
    block, absent = _block(table, column), ~table.values(column.name).present
    if column.missing_names and column.role == "concept":
        labels = np.column_stack([block.values, column.absence(table)]).astype(np.float32)
    else:
        labels = np.where(absent[:, None], np.float32(np.nan), block.values)
    if block.unseen is not None and isinstance(column, Categorical):
        if column.role == "target":  # It may be a new class, or a known one that is spelt anew.
            raise table.fault(
                column.name,
                block.unseen,
                f'"{{}}" is not among the classes of this target: {some_of(column.values)}',
                lambda cell, _: (
                    f"correct it, pass {flags.missing(cell)} if it is no label, or if it is a new "
                    'class, add it to "values" in the schema and retrain'
                ),
            )
        block.notes.append(_unseen(table, column, block.unseen, "the label counts as missing"))
        labels[block.unseen, : len(column.names)] = np.nan
    return Block(labels, block.notes, block.numbers)


def stand_in(column: Valued) -> Mask:
    """Concepts that meet the column's group, with as few true as it allows."""
    values = np.zeros(len(column.concepts), bool)
    values[-1] = isinstance(column, Categorical) and column.closed
    return values


def _complete_rows(table: Table) -> Block:
    table.refuse_ragged()
    return Block(np.empty((len(table), 0)), [])


def _score(table: Table, column: Score) -> Block:
    return Block(column.read(table), [])


def _unread(table: Table, column: Column) -> Block:
    assert isinstance(column, Valued)
    return Block(
        stand_in(column)[:, None].repeat(len(table), 1).T, [], unread=np.ones(len(table), bool)
    )


def _spare(table: Table, column: Column) -> Block:
    """A column that no decision depends on. Where it cannot be read, any valid value will do."""
    reader, values = _Reader(table, lenient=True), _unread(table, column).values
    try:
        block = reader.kept(reader.read(partial(observed, column=column)))
    except InputError:
        return _unread(table, column)
    if not reader.undecided:
        return block._replace(notes=[])
    read, unseen = np.isin(table.rows, reader.rows), np.zeros(len(table), bool)
    values[read], unseen[read] = block.values, False if block.unseen is None else block.unseen
    return Block(values, [], None, unseen, ~read)


def _block(table: Table, column: Valued) -> Block:
    if isinstance(column, Numeric):
        return _numbers(table, column)
    if not isinstance(column, Categorical):
        return Block(column.read(table), [])
    pairs = {cell: column.value_of(cell) for cell in table.values(column.name).tally()}
    loose = [f"{c} as {v}" for c, v in pairs.items() if v not in (c, spelling(c), None, OTHERS)]
    notes = [f'column "{column.name}" reads the spelling {some_of(loose, 3)}'] if loose else []
    unseen = column.match(table) == UNSEEN if None in pairs.values() else None
    return Block(column.read(table), notes, None, unseen)


def _numbers(table: Table, column: Numeric) -> Block:
    numbers, notes = column.numbers(table), []
    if (cell := numbers.assumed) and not _is_usual(cell, column):
        reason = ", as in training" if column.decimal else ""
        notes.append(
            f'column "{column.name}": "{cell}" is read as {plain(readings(cell)[numbers.mark])}'
            f"{reason}; {flags.decimal} sets the mark"
        )
    if column.role != "input":
        reached, values, inexact = numbers.compare(column.cuts)
        return Block(reached, notes + inexact, values)
    filled = np.nan_to_num(numbers.values, nan=column.fill)[:, None]
    if (huge := np.abs(filled[:, 0]) > 1e18).any():
        raise table.fault(column.name, huge, "the number is beyond the limit of 1e18", None)
    return Block(filled, notes + rounding_notes(filled, column.names))


def _is_usual(cell: str, column: Numeric) -> bool:
    """Whether a cell with two readings is written as those in training were, with a point."""
    return column.decimal == "." and ("." in cell or bool(column.unit))


def _unseen(table: Table, column: Column, rows: Mask, effect: str) -> str:
    values = some_of(dict.fromkeys(table.texts(column.name, rows)), 5)
    return (
        f'column "{column.name}" has values not seen in training '
        f"({values}), in {rows_in_words(table.rows[rows].tolist())}: {effect}"
    )


_Part = tuple[NDArray[np.int64], Block]  # with the rows that were left when it was read


class _Reader:
    """Reads column after column. If lenient, its table loses each row that has a bad cell."""

    def __init__(self, table: Table, lenient: bool, allow_empty: bool = False) -> None:
        self.table, self.lenient, self.allow_empty = table, lenient, allow_empty
        self.notes: list[str] = []
        self.undecided: dict[int, str] = {}

    @property
    def rows(self) -> NDArray[np.int64]:
        return self.table.rows

    def read(self, column: Callable[[Table], Block]) -> _Part:
        while True:
            try:
                block = column(self.table)
            except NoDecisionError as error:
                every_row = len(error.causes) == len(self.table) and not self.undecided
                if not self.lenient or (every_row and not self.allow_empty):
                    raise
                self.undecided |= error.causes
                self.table = self.table.take(~np.isin(self.rows, list(error.causes)))
            else:
                self.notes += block.notes
                return self.rows, block

    def labels(self, columns: list[Valued], names: Sequence[str]) -> dict[tuple[str, ...], _Part]:
        described = {name for column in columns for name in column.concepts}
        columns = columns + [Boolean(name, "concept") for name in names if name not in described]
        return {
            column.concepts if column.role == "concept" else column.names: self.read(
                partial(labelled, column=column)
            )
            for column in columns
            if self.table.find(column.name)
        }

    def kept(self, part: _Part) -> Block:
        """A block, for the rows that are left in the end."""
        rows, block = part
        if len(rows) == len(self.rows):
            return block
        at = np.isin(rows, self.rows)
        others: list[Any] = [None if array is None else array[at] for array in block[2:]]
        return Block(block.values[at], block.notes, *others)

    def stacked(
        self, parts: dict[tuple[str, ...], _Part], names: Sequence[str]
    ) -> NDArray[np.float32]:
        labels = np.full((len(self.rows), len(names)), np.nan, np.float32)
        positions = {name: at for at, name in enumerate(names)}
        for own, part in parts.items():
            labels[:, [positions[name] for name in own]] = self.kept(part).values
        return labels
