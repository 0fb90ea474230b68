"""The reader: from a user's table or `.npz` file to rows, as the training data were read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cmr_model.core import flags
from cmr_model.core.embedding import on_device
from cmr_model.core.errors import note
from cmr_model.core.samples import Raw, Samples
from cmr_model.core.settings import Costs
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data import files
from cmr_model.data.columns import Categorical
from cmr_model.data.encoding import Reading, is_needed, with_missing
from cmr_model.data.layout import Layout
from cmr_model.data.lookup import RecordReader
from cmr_model.data.own_classifier import OwnClassifier
from cmr_model.data.schema import Schema
from cmr_model.data.sources import holds_arrays, is_other_folder, is_source, read_table
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

Data = Any
"""A table (a path, a DataFrame, records or an open file), or the path of an `.npz` file."""


class Needs(NamedTuple):
    """What a model asks of a plain table that it is to decide.

    Attributes:
        concepts: Those of the columns that must be there. None stands for all.
        known_only: The columns in which an unseen category leaves a row undecided.
    """

    concepts: frozenset[str] | None = None
    known_only: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Reader:
    """`preprocessing` is JSON, and holds the schema if the model was trained on a table.

    A `classifier` adds its scores to each table.
    """

    vocabulary: Vocabulary
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    classifier: OwnClassifier | None = None
    _records: dict[frozenset[str], RecordReader] = field(default_factory=dict, init=False)

    @cached_property
    def schema(self) -> Schema | None:
        """That of the table which the model was trained on."""
        stored = self.preprocessing.get("schema")
        return None if stored is None else Schema.from_json(stored)

    def read(self, data: Data, layout: Layout, needs: Needs, device: str) -> Samples:
        """Every row of the data, with whatever labels it has."""
        with on_device(device):
            samples, notes = files.load_examples(
                self.scored(data, layout, blank=True),
                self.preprocessing,
                self.vocabulary,
                layout,
                needs.concepts,
            )
        note(*notes)
        return samples

    def rows(
        self, data: Any, labelled: bool, layout: Layout, needs: Needs, device: str
    ) -> tuple[Any, int]:
        """The rows of a table or a file, and how many were left out. Arrays pass through.

        If `labelled`, a table's rows with no target are left out; if not, no target is read.
        """
        raw = getattr(data, "raw", None)
        if isinstance(raw, Raw) and raw.read_as not in (None, tuple(self.vocabulary.concepts)):
            fact = "these rows were read by a model with other concepts, such as other cuts"
            raise InputError(fact, "pass the table itself")
        if isinstance(data, str | os.PathLike):
            if is_other_folder(data):
                raise InputError(f"{data} is a folder, and the model was not trained by a recipe")
            if holds_arrays(data):
                return self.read(data, layout, needs, device), 0
        elif self.schema is None or not is_source(data):
            return data, 0
        if not labelled:
            return self.decidable(data, layout, needs, device, lenient=False).samples, 0
        with on_device(device):
            samples, notes, left_out = files.load_to_score(
                self.scored(data, layout),
                self.preprocessing,
                self.vocabulary,
                layout,
                needs.concepts,
            )
        note(*notes)
        return samples, left_out

    def decidable(
        self, table: Any, layout: Layout, needs: Needs, device: str, **options: Any
    ) -> Reading:
        """A table's rows without their targets. The `options` are those of `encode`."""
        table = self.scored(table, layout, blank=True, lenient=options.get("lenient", True))
        given = table, self.preprocessing, self.vocabulary, layout, needs.concepts
        with on_device(device):
            reading = files.load_decidable(*given, known_only=needs.known_only, **options)
        note(*reading.notes)
        return reading

    def scored(self, data: Any, layout: Layout, **how: bool) -> Any:
        """A table with the scores of any classifier. `how` has the options of `read_table`."""
        if self.classifier is None or self.schema is None or holds_arrays(data):
            return data
        return self.classifier.scored(with_missing(read_table(data, layout, **how), self.schema))

    def whole_columns(self, names: frozenset[str]) -> frozenset[str] | None:
        """All the concepts of the columns that give these, or None without a plain table."""
        if self.schema is None or self.schema.having("input"):
            return None
        columns = (each for each in self.schema.labels("concept") if is_needed(each, names))
        return frozenset(name for column in columns for name in column.concepts)

    def records(self, data: Any, needed: frozenset[str]) -> Samples | None:
        """The quick way for a few clean records of a plain table. None for any other data."""
        if self.schema is None or self.schema.scores or self.vocabulary.definitions:
            return None
        if needed not in self._records:
            self._records[needed] = RecordReader(self.schema, needed)
        return self._records[needed].read(data)

    def costs_by_task(self, costs: Costs) -> Costs:
        """A value of a table's target becomes its task or, where that is a no, `!` and the task."""
        if self.schema is None:
            return costs
        targets = [each for each in self.schema.having("target") if isinstance(each, Categorical)]
        return tuple((_task_of(name, targets), weight) for name, weight in costs)


def _task_of(name: str, targets: list[Categorical]) -> str:
    found = []
    for column in targets:
        value = column.value_of(name.removeprefix(f"{column.name}=")) or column.value_of(name)
        if value and column.positive in ("", value):
            found.append(f"{column.name}={value}")
        elif value and len(column.values) == 2:
            found.append(f"!{column.names[0]}")
    if len(found) > 1:
        raise InputError(f"{flags.cost(name)} may be any of {some_of(found)}", "write COLUMN=VALUE")
    return found[0] if found else name
