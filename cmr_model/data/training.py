"""A table to train on, with its schema; and warnings about it, such as a leaked target."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.arrays import Indices
from cmr_model.core.problem import Problem, mlp_for
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.cells import Floats, Mask
from cmr_model.data.choices import Choices, Chosen, guess_schema, revise_schema
from cmr_model.data.clusters import joined, sources, table_copies
from cmr_model.data.columns import Categorical, Column, Embedded, Numeric, Valued
from cmr_model.data.derived import Derived
from cmr_model.data.encoding import (
    encode,
    labelled,
    observed,
    refuse_ambiguous_headers,
    with_missing,
)
from cmr_model.data.lookup import as_met
from cmr_model.data.schema import Schema
from cmr_model.data.spellings import DATE
from cmr_model.data.table import Table, rows_in_words
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, PathLike, some_of

# A column gives a target away if it ends this share of the errors of guessing the commonest class.
GIVEAWAY = 0.9
_MOST_ROWS = 50_000  # that are looked at for it
_MOST_STEPS = 2_000_000  # for a column of numbers, beyond which neighbouring values are pooled

Codes = NDArray[np.intp]


@dataclass(frozen=True)
class TrainingTable:
    """The rows that have a target.

    `open` names the numeric concepts whose cuts were guessed. Those in `kept` always stay.
    """

    table: Table
    schema: Schema
    open: tuple[str, ...]
    kept: Mapping[str, tuple[Cut, ...]]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, table: Table, choices: Choices, path: PathLike | None = None) -> Self:
        """With the schema in the file at `path`, or else one that is guessed."""
        chosen = Chosen(table, choices)
        if path is None:
            table, dropped = with_targets(table, chosen.named[flags.target])
            schema, guessed = guess_schema(table, chosen)
        else:
            schema, guessed = revise_schema(Schema.load(path), table, chosen)
            targets = [column.name for column in schema.having("target")]
            table, dropped = with_targets(with_missing(table, schema), targets)
            refuse_ambiguous_headers(table, schema)
            schema = replace(schema, columns=tuple(_with_mark(table, c) for c in schema.columns))
        for column in schema.having("concept"):
            if not isinstance(column, Derived):
                table.require(column.name)
        spelt = {column.name: as_met(table, column) for column in schema.given}
        schema = replace(schema, columns=tuple(spelt.get(c.name, c) for c in schema.columns))
        numeric = [
            c.name for c in schema.having("concept") if isinstance(c, Numeric) and c.unit != DATE
        ]
        free = (
            ()
            if path
            else tuple(name for name in numeric if name not in (*chosen.cuts, *chosen.features))
        )
        return cls(table, schema, free, {}, (*dropped, *guessed, *_one_sided(table, schema)))

    def __len__(self) -> int:
        return len(self.table)

    def take(self, positions: Any) -> Self:
        """The rows at these positions, under the same schema."""
        return replace(self, table=self.table.take(np.asarray(positions, np.intp)))

    def beside(self, tables: Mapping[str, Table]) -> tuple[Self, dict[str, Table]]:
        """With a schema that takes the blanks of further tables, and their rows with a target."""
        targets = [column.name for column in self.schema.having("target")]
        columns, notes, others = {c.name: c for c in self.schema.columns}, list(self.notes), {}
        for part, table in tables.items():
            others[part], dropped = with_targets(with_missing(table, self.schema), targets)
            notes += [f"{table.name}: {each}" for each in dropped]
            notes += _shared_sources(self.table, others[part], self.schema.cluster)
            for column in self.schema.given:
                is_there = isinstance(column, Valued) and table.find(column.name)
                if is_there and not others[part].values(column.name).present.all():
                    columns[column.name] = replace(columns[column.name], missing=True)  # type: ignore[call-arg]
        schema = replace(self.schema, columns=tuple(columns.values()))
        return replace(self, schema=schema, notes=tuple(notes)), others

    def with_cuts(
        self, cuts: Mapping[str, Iterable[Cut | float | str]], *, keep: bool = False
    ) -> Self:
        """See `Schema.with_cuts`."""
        cuts = {name: [*given, *self.kept.get(name, ())] for name, given in cuts.items()}
        schema = self.schema.with_cuts(cuts, keep=keep)
        left = {column.name for column in schema.having("concept")}
        return replace(self, schema=schema, open=tuple(name for name in self.open if name in left))

    def keeping(self, cuts: Mapping[str, Iterable[Cut]]) -> Self:
        """With these cuts too, such as a specification's, whatever others are chosen later."""
        kept = {name: tuple(given) for name, given in cuts.items()}
        return replace(self, kept=kept).with_cuts(kept, keep=True)

    def numbers(self, name: str) -> Floats:
        """A numeric column, with NaN where it is absent."""
        (column,) = (c for c in self.schema.columns if c.name == name and isinstance(c, Numeric))
        return column.values(self.table)

    def concepts(self) -> Mask:
        """`[rows, concepts]` of a plain table."""
        return np.hstack([observed(self.table, c).values for c in self.schema.having("concept")])

    def tasks(self) -> NDArray[np.float32]:
        """`[rows, tasks]`: 0, 1, or NaN where the label is missing."""
        return np.hstack([labelled(self.table, c).values for c in self.schema.labels("target")])

    def clusters(self) -> Indices | None:
        """A code for each row that joins copies and rows of one source, or None if none are."""
        named = sources(self.table.groups(self.schema.cluster)) if self.schema.cluster else None
        return joined(named, table_copies(self.table, self.schema.given))

    def problem(self, vocabulary: Vocabulary | None = None) -> Problem[Samples]:
        """All the rows as `train`. The vocabulary is by default the schema's."""
        vocabulary = vocabulary or self.schema.vocabulary()
        schema = replace(self.schema, columns=tuple(map(_pinned, self.schema.columns)))
        samples, unseen, _ = encode(self.table, schema, vocabulary, keep_numbers=False)
        predicted = schema.having("input") and vocabulary.concepts
        return Problem(
            vocabulary,
            samples,
            encoder=mlp_for(samples.inputs, len(vocabulary.concepts)) if predicted else None,
            preprocessing={"schema": schema.to_json()},
            notes=(*self.notes, *unseen, *screen(self.table, schema)),
        )


def with_targets(table: Table, targets: list[str]) -> tuple[Table, list[str]]:
    """A row with no target, such as a row of totals, shapes neither the schema nor the model."""
    keep = np.any([table.values(name).present for name in targets], axis=0)
    if not targets or keep.all():
        return table, []
    if not keep.any():
        raise InputError(f'{table.name}: the target "{targets[0]}" has no values')
    note = f"left out for want of a target: {rows_in_words(table.rows[~keep].tolist())}"
    cells = table.columns[table.require(targets[0])].take(~keep)
    if words := [word for word in cells.tally() if word.isalpha()]:
        note += f'; if "{words[0]}" is a class, pass {flags.not_missing(words[0])}'
    return table.take(keep), [note]


def _shared_sources(training: Table, other: Table, cluster: str) -> Iterator[str]:
    if cluster and other.find(cluster):
        shared = set(training.groups(cluster)).intersection(other.groups(cluster)) - {None}
        if shared:
            yield (
                f'{other.name} shares {len(shared):,} values of "{cluster}" with the training '
                "rows, so its scores say too little about new ones"
            )


def _one_sided(table: Table, schema: Schema) -> list[str]:
    """Notes on tasks that are the same in every row. If all are, nothing can be learned."""
    facts = []
    for column in schema.labels("target"):
        labels = labelled(table, column).values
        for name, task in zip(column.names, labels.T, strict=True):
            yes, no = (task == 1).any(), (task == 0).any()
            if not (yes and no):
                facts.append(f'{"every" if yes else "no"} row is positive for "{name}"')
    if facts and len(facts) == len(schema.tasks):
        hint = f"check {flags.cut} or {flags.positive} against the values of the target"
        raise InputError(f"{table.name}: {some_of(facts, 3)}", hint)
    return [some_of(facts, 3)] if facts else []


def _with_mark(table: Table, column: Column) -> Column:
    """A saved column that has no decimal mark or date order learns this table's."""
    if type(column) is not Numeric or column.role == "ignore" or column.decimal:
        return column
    found = column.numbers(table)
    return replace(column, decimal=found.mark, date_order=found.order)


def _pinned(column: Column) -> Column:
    if isinstance(column, Embedded) and column.role == "input" and not column.probe:
        return replace(column, probe=column.load().probe)
    return column


def screen(table: Table, schema: Schema) -> Iterator[str]:
    """Warnings of leaks, typos and words taken for missing. They change nothing."""
    yield from _words_taken_for_missing(table, schema)
    for target in schema.labels("target"):
        yield from _lone_classes(table, target)
    if len(table) > _MOST_ROWS:
        table = table.take(np.random.default_rng(0).choice(len(table), _MOST_ROWS, replace=False))
    for target in schema.labels("target"):
        yield from _giveaways(table.take(table.values(target.name).present), schema, target)


def _giveaways(table: Table, schema: Schema, target: Valued) -> Iterator[str]:
    tasks = target.read(table)
    classes = _codes(
        tasks.sum(1) if isinstance(target, Numeric) else tasks.argmax(1) + tasks.any(1)
    )
    baseline = len(classes) - np.bincount(classes).max(initial=0)
    # Concept labels are meant to explain the target; what matters is what the model is given.
    for column in schema.given:
        if baseline < 10 or not isinstance(column, Valued):
            continue
        if (errors := _errors_alone(table, column, classes)) <= (1 - GIVEAWAY) * baseline:
            yield (
                f'column "{column.name}" may give the target away: alone it predicts '
                f'"{target.name}" in {1 - errors / len(classes):.1%} of rows. If it is not '
                f"known at the time of the decision, pass {flags.ignore(column.name)}"
            )


def _errors_alone(table: Table, column: Valued, classes: Codes) -> int:
    """How many rows the best small rule on this one column gets wrong."""
    kinds = classes.max() + 1
    if isinstance(column, Numeric):
        values = _codes(np.nan_to_num(column.numbers(table).values, nan=-np.inf))
        most = max(_MOST_STEPS // kinds**2, kinds)
        values = values * most // (values.max() + 1) if values.max() >= most else values
    elif isinstance(column, Categorical):
        values = _codes(column.match(table))
    else:
        values = column.read(table)[:, 0] + 2 * table.values(column.name).present
    counts = np.bincount(values * kinds + classes, minlength=(values.max() + 1) * kinds)
    counts = counts.reshape(-1, kinds)
    if isinstance(column, Numeric):
        return len(classes) - _right_in_ranges(counts, kinds + 1)
    best = counts.max(1)
    return len(classes) - int(best[best > 1].sum())  # A value seen once predicts nothing.


def _right_in_ranges(counts: Codes, ranges: int) -> int:
    """The most rows that so many ranges of rising values get right, each naming one class."""
    below = np.vstack([np.zeros_like(counts[:1]), counts.cumsum(0)])
    best = below.max(1, keepdims=True)
    for _ in range(ranges - 1):
        best = (below + np.maximum.accumulate(best - below)).max(1, keepdims=True)
    return int(best[-1, 0])


def _codes(values: NDArray[Any]) -> Codes:
    return np.unique(values, return_inverse=True)[1]


def _lone_classes(table: Table, target: Valued) -> Iterator[str]:
    if isinstance(target, Categorical):
        values, first, counts = np.unique(
            target.match(table), return_index=True, return_counts=True
        )
        once = sorted(zip(first[counts == 1], values[counts == 1], strict=True))
        if lone := [f'"{target.values[v]}" (row {table.rows[at]})' for at, v in once if v >= 0]:
            yield f'the target "{target.name}" has classes that occur once: {some_of(lone, 5)}'


def _words_taken_for_missing(table: Table, schema: Schema) -> Iterator[str]:
    """Among categories `NA` may be one, and so may any word where absence is spelt two ways."""
    markers = [marker for marker in table.missing if marker not in table.layout.missing]
    columns: dict[str, list[str]] = {}
    for column in schema.columns:
        if isinstance(column, Categorical) and column.role != "ignore":
            cells = table.columns[table.require(column.name)]
            found = cells.tally(cells.texts.among(markers))
            for word in filter(str.isalpha, found):
                if word == "NA" or len(found) > 1:
                    columns.setdefault(word, []).append(f'"{column.name}"')
    for word, names in columns.items():
        yield (
            f'"{word}" is read as a missing value in column {some_of(names, 5)}; '
            f"if it is a category, pass {flags.not_missing(word)}"
        )
