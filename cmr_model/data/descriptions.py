"""A file that describes concepts in sentences, by which an entailment model labels texts.

urgent = "The writer needs an answer today."

[food]
good = "The food was good."
bad = "The food was bad."
unknown = ""  # where none of the others applies
"""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from cmr_model.data.columns import UNSEEN, Boolean, Categorical, Valued
from cmr_model.data.own_classifier import OwnClassifier
from cmr_model.data.table import Table, column_name
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, read_text, some_of

_FORM = (
    'write urgent = "It is urgent." for a concept that is true or false, or [food] and under it '
    'good = "The food was good." for each value of a column'
)


@dataclass(frozen=True)
class Descriptions:
    """By the name of each column: a sentence, or one for each of its values, which may be empty."""

    columns: Mapping[str, str | Mapping[str, str]]

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """From the TOML file at `path`."""
        try:
            stated = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}", _FORM) from None
        if not stated:
            raise InputError(f"{path} describes no concept", _FORM)
        for name, entry in stated.items():
            sentences = list(entry.values()) if isinstance(entry, dict) else [entry]
            if not all(isinstance(each, str) for each in sentences):
                raise InputError(f'{path}: "{name}" has something other than a sentence', _FORM)
            if not any(map(str.strip, sentences)):
                raise InputError(f'{path}: "{name}" has no sentence', _FORM)
            said = [each.strip() for each in sentences if each.strip()]
            if len(set(said)) < len(said):
                raise InputError(f'{path}: two values of "{name}" have the same sentence')
            if isinstance(entry, dict) and len(entry) < 2:
                hint = 'add the other values, such as unknown = "" for where none applies'
                raise InputError(f'{path}: "{name}" has only one value', hint)
        return cls({column_name(name): entry for name, entry in stated.items()})

    def completed(self, table: Table) -> Table:
        """The `table`, with an empty column for each described one that it lacks."""
        lacking = {name: [""] * len(table) for name in self.columns if not table.find(name)}
        return OwnClassifier.added(table, lacking) if lacking else table

    def label_columns(self, table: Table) -> Iterator[Valued]:
        """The schema's entries for the described columns of a `table` that is `completed`."""
        for name, entry in self.columns.items():
            header = table.require(name)
            if isinstance(entry, str):
                yield Boolean(header, "concept")
                continue
            column = Categorical(header, "concept", values=tuple(sorted(entry)), closed=True)
            if (strange := column.match(table) == UNSEEN).any():
                hint = f'it has {some_of(entry)}; add the value, with "" if it needs no sentence'
                raise table.fault(header, strange, '"{}" is not in the descriptions', hint)
            yield column

    def sentences(self, table: Table, column: Valued) -> dict[str, str]:
        """By the name of each concept of a `column` of the `table`: its sentence, or else ""."""
        for name, entry in self.columns.items():
            if table.find(name) != table.find(column.name):
                continue
            if isinstance(entry, str) and isinstance(column, Boolean):
                return {column.name: entry.strip()}
            if isinstance(entry, Mapping) and isinstance(column, Categorical):
                if strange := [value for value in entry if column.value_of(value) is None]:
                    raise column.refusal(f'the schema has no value "{strange[0]}" to describe')
                given = {column.value_of(value): text.strip() for value, text in entry.items()}
                pairs = zip(column.names, column.values, strict=True)
                return {concept: given.get(value, "") for concept, value in pairs}
            raise column.refusal("the schema and the descriptions give it different kinds")
        return {}
