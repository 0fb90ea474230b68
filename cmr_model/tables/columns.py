"""The kinds of column: the names that each gives, and its cells as numbers.

A column has a role. A `concept` column is read as concepts, or as their labels when the table
also has `input` columns; a `target` column gives tasks.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

import pandas as pd

from cmr_model.core.embedding import BadImage, Embedder, Medium, pretrained
from cmr_model.tables.table import Table
from cmr_model.tables.values import identity, plain, spelling, truth
from cmr_verify import Group, InputError

Role = Literal["concept", "target", "input", "ignore"]


@dataclass(frozen=True)
class Column:
    """A column that is not read, and the base of those that are."""

    name: str
    role: Role

    kind: ClassVar[str | None] = None
    roles: ClassVar[tuple[Role, ...]] = ("ignore",)

    def __post_init__(self) -> None:
        if self.role not in (*self.roles, "ignore"):
            kind = f'the kind "{self.kind}"' if self.kind else 'no "kind"'
            raise self.refusal(f"with {kind}, the role must be {' or '.join(self.roles)}")

    def refusal(self, cause: str, hint: str | None = None) -> InputError:
        """An error about this column's description."""
        return InputError(f'column "{self.name}": {cause}', hint)


@dataclass(frozen=True)
class Valued(Column):
    """A column of values. With `missing`, an absent value has the concept `name=missing`."""

    missing: bool = False

    roles = ("concept", "target", "input")

    @property
    def names(self) -> tuple[str, ...]:
        """The concepts or tasks for values that are present."""
        return (self.name,)

    @property
    def missing_names(self) -> tuple[str, ...]:
        """The concept for an absent value, if there is one."""
        return (f"{self.name}=missing",) if self.missing else ()

    @property
    def group(self) -> Group | None:
        """What holds of these concepts whatever a file says."""
        members = self.names + self.missing_names
        return Group(self.name, "at_most_one", members) if len(members) > 1 else None

    def read(self, table: Table) -> pd.DataFrame:
        """A column for each of `names`, and a row for each row that has a value."""
        cells = table.cells(self.name)
        truths = {cell: truth(cell) for cell in cells.unique()}
        for cell in (cell for cell, value in truths.items() if value is None):
            raise table.fault(
                table.first_row(self.name, cell),
                self.name,
                f'"{cell[:60]}" is neither true nor false',
                f'write 1, 0, yes or no, or pass --missing "{cell[:60]}" if it stands for no value',
            )
        return cells.map(truths).to_frame(self.name)


@dataclass(frozen=True)
class Boolean(Valued):
    """One concept, of the column's own name."""

    kind = "boolean"


@dataclass(frozen=True)
class Categorical(Valued):
    """A concept `name=value` for each value.

    Another value makes none of them true; a `closed` column refuses it, so exactly one is. A
    target with a `positive` value has that one task.
    """

    values: tuple[str, ...] = ()
    closed: bool = False
    positive: str = ""

    kind = "categorical"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.values or len(set(self.values)) < len(self.values):
            raise self.refusal('"values" must list at least one value, and none twice')
        if self.positive and (self.role != "target" or self.positive not in self.values):
            raise self.refusal('"positive" is for a target, and must be one of its "values"')

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={value}" for value in self._named)

    @property
    def group(self) -> Group | None:
        if self.closed:
            return Group(self.name, "exactly_one", self.names + self.missing_names)
        return super().group

    def read(self, table: Table) -> pd.DataFrame:
        values = self.match(table)
        return pd.DataFrame({value: values == value for value in self._named})

    def match(self, table: Table) -> "pd.Series[str]":
        """Each present cell as one of `values`, or NaN where it is none of them."""
        cells = table.cells(self.name)
        return cells.map({cell: self.value_of(cell) for cell in cells.unique()})

    def value_of(self, cell: str) -> str | None:
        """The value that is spelt as this cell is, or else the only one that is spelt like it."""
        alike = self._by_identity.get(identity(cell), [])
        same = (value for value in (cell, spelling(cell)) if value in alike)
        return next(same, alike[0] if len(alike) == 1 else None)

    @cached_property
    def _by_identity(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for value in self.values:
            found.setdefault(identity(value), []).append(value)
        return found

    @property
    def _named(self) -> tuple[str, ...]:
        return (self.positive,) if self.positive else self.values


@dataclass(frozen=True)
class Numeric(Valued):
    """A concept `name>=cut` for each cut. As an input: the number, or `fill` if it is absent."""

    cuts: tuple[float, ...] = ()
    fill: float = 0.0

    kind = "numeric"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cuts", tuple(sorted(set(self.cuts))))
        if not all(map(math.isfinite, (*self.cuts, self.fill))):
            raise self.refusal("its numbers must be finite")
        if self.role in ("concept", "target") and not self.cuts:
            raise self.refusal('"cuts" must list at least one number')

    @property
    def names(self) -> tuple[str, ...]:
        if self.role == "input":
            return (self.name,)
        return tuple(f"{self.name}>={plain(cut)}" for cut in self.cuts)

    @property
    def group(self) -> Group:
        return Group(self.name, "ordered", self.names)

    def read(self, table: Table) -> pd.DataFrame:
        numbers = table.numbers(self.name)
        if self.role == "input":
            return numbers.to_frame()
        return pd.DataFrame({cut: numbers >= cut for cut in self.cuts})


@dataclass(frozen=True)
class Embedded(Column):
    """An input that a pretrained encoder embeds. `probe` pins what that encoder computes."""

    encoder: str = ""
    probe: tuple[float, ...] = ()

    kind: ClassVar[Medium]
    roles = ("input",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.encoder:
            raise self.refusal('it needs an "encoder"')

    def load(self) -> Embedder:
        """The encoder, once it is known to be the one that was pinned."""
        encoder = pretrained(self.kind, self.encoder)
        if self.probe:
            encoder.require(self.probe)
        return encoder


@dataclass(frozen=True)
class Text(Embedded):
    """Each cell is a text, whatever it says."""

    kind = "text"

    def read(self, table: Table) -> pd.DataFrame:
        """A row of the embedding for each row."""
        texts = table.frame[table.require(self.name)]
        return pd.DataFrame(self.load().embed(texts.tolist()), texts.index)


@dataclass(frozen=True)
class Image(Embedded):
    """Each cell is the path of an image, absolute or from the table's folder."""

    kind = "image"

    def read(self, table: Table) -> pd.DataFrame:
        """A row of the embedding for each row."""
        cells = table.frame[table.require(self.name)]
        paths = [table.path.parent / Path(cell.replace("\\", "/")) for cell in cells]
        try:
            return pd.DataFrame(self.load().embed(paths), cells.index)
        except BadImage as error:
            row = int(cells.index[paths.index(error.path)])
            cause = error.message if cells[row] else "no image is named"
            hint = (
                error.hint or f"paths start at the table's folder; --skip-row {row} omits the row"
            )
            raise table.fault(row, self.name, cause, hint) from None


KINDS = {kind.kind: kind for kind in (Column, Boolean, Categorical, Numeric, Text, Image)}
