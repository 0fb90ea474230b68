"""The kinds of column: the names that each gives, and its cells as numbers.

A column has a role. A `concept` column is read as concepts, or as their labels when the table
also has `input` columns; a `target` column gives tasks; a `score` column is a classifier's.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.embedding import BadImage, Medium, Tuned
from cmr_model.core.errors import require_train_extra
from cmr_model.data.cells import Mask, Numbers
from cmr_model.data.layout import DATE_ORDERS
from cmr_model.data.numbers import Notation, read_numbers
from cmr_model.data.quantities import Quantities, plain, widened
from cmr_model.data.spellings import (
    DATE,
    DAYS,
    identity,
    label_value,
    spelling,
    spelt_out,
    truth,
    unit_of,
)
from cmr_model.data.table import Table
from cmr_verify import Group, InputError
from cmr_verify.toolkit import Cut, Day, missing_name, read_threshold, value_name

ABSENT, UNSEEN = -1, -2  # In place of the position of a value.
OTHERS = "(other)"
NOT_SEEN = "was not seen in training, and a requirement names this column"

Role = Literal["concept", "target", "input", "score", "ignore"]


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

    roles: ClassVar[tuple[Role, ...]] = ("concept", "target", "input")

    @property
    def names(self) -> tuple[str, ...]:
        """The concepts or tasks for values that are present."""
        return (self.name,)

    @property
    def missing_names(self) -> tuple[str, ...]:
        """The concept for an absent value, if there is one, and then those of special codes."""
        return (missing_name(self.name),) if self.missing else ()

    @property
    def concepts(self) -> tuple[str, ...]:
        """All the concepts that the column gives."""
        return self.names + self.missing_names

    @property
    def group(self) -> Group | None:
        """What holds of these concepts whatever a file says."""
        return Group(self.name, "at_most_one", self.concepts) if len(self.concepts) > 1 else None

    def absence(self, table: Table) -> Mask:
        """Which `missing_names` are true in each row of `table`, if there are any."""
        return ~table.values(self.name).present[:, None]

    def read(self, table: Table) -> Mask:
        """Which `names` are true in each row of `table`. All are false where it has no value."""
        meaning = {None: UNSEEN, False: 0, True: 1}
        truths = table.values(self.name).map(lambda cell: meaning[truth(cell)], ABSENT)
        if (bad := truths == UNSEEN).any():
            raise table.fault(
                self.name,
                bad,
                '"{}" is neither true nor false',
                lambda cell, _: (
                    f"write 1, 0, yes or no, or pass {flags.missing(cell)} if it stands for no "
                    "value"
                ),
            )
        return np.equal(truths, 1)[:, None]


@dataclass(frozen=True)
class Boolean(Valued):
    """One concept, of the column's own name."""

    spellings: tuple[str, ...] = ()  # the other texts that training met and could read

    kind = "boolean"


@dataclass(frozen=True)
class Categorical(Valued):
    """A concept `name=value` for each value.

    Another value makes none of them true. A `closed` column refuses it, so exactly one is true,
    and an `open` one takes it even where a requirement names the column. A target with a
    `positive` value has that one task. The `rare` categories all count as the value `OTHERS`.
    """

    values: tuple[str, ...] = ()
    closed: bool = False
    positive: str = ""
    open: bool = False
    spellings: tuple[str, ...] = ()  # the other texts that training met and could read
    rare: tuple[str, ...] = ()

    kind = "categorical"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.values or len(set(self.values)) < len(self.values):
            raise self.refusal('"values" must list at least one value, and none twice')
        if self.positive and (self.role != "target" or self.positive not in self.values):
            raise self.refusal('"positive" is for a target, and must be one of its "values"')
        if self.rare and (OTHERS not in self.values or not set(self.rare).isdisjoint(self.values)):
            raise self.refusal(f'"rare" needs the value "{OTHERS}", and may repeat no value')
        if self.open and self.closed:
            raise self.refusal('it cannot be both "open" and "closed"', "remove one of the two")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(value_name(self.name, value) for value in self._named)

    @property
    def group(self) -> Group | None:
        if self.closed:
            return Group(self.name, "exactly_one", self.concepts)
        return super().group

    def read(self, table: Table) -> Mask:
        named = [self._positions[value] for value in self._named]
        return np.equal.outer(np.array(named, np.int32), self.match(table)).T

    def match(self, table: Table) -> NDArray[np.int32]:
        """The position in `values` of each row's cell, or `ABSENT`, or `UNSEEN`."""
        return table.values(self.name).map(self.position, ABSENT)

    def position(self, cell: str) -> int:
        """The position in `values` of what `cell` spells, or `UNSEEN`."""
        return self._positions.get(self.value_of(cell), UNSEEN)

    def value_of(self, cell: str) -> str | None:
        """The value that is spelt as this cell is, or else the only one that is spelt like it.

        Failing that, a class is the only one that stands for the same number or truth value.
        """
        alike = self._by_identity.get(identity(cell), [])
        if not alike and (word := spelt_out(cell, self.values)):
            return word
        if not alike and self.role == "target" and (number := label_value(cell)) is not None:
            alike = [value for value in self.values if label_value(value) == number]
        if not alike and identity(cell) in self._rare:
            return OTHERS
        same = (value for value in (cell, spelling(cell)) if value in alike)
        return next(same, alike[0] if len(alike) == 1 else None)

    @cached_property
    def _rare(self) -> frozenset[str]:
        return frozenset(map(identity, self.rare))

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {value: at for at, value in enumerate(self.values)}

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
    """A concept `name>=cut` or `name>cut` for each cut. As an input: the number, or else `fill`.

    `decimal`, `unit` and `date_order` say how the column was written in training. A `special`
    code is no number: it makes `name=missing` true, and a concept of its own, such as `name=-9`.

    In a `float32` column, a number that is float32's version of a cut stands for that cut.
    Trees that were fitted elsewhere take a float32 as it is, so in a column `of_trees` that goes
    only for the `stated` cuts, which are not theirs.
    """

    cuts: tuple[Cut, ...] = ()
    fill: float = 0.0
    decimal: str = ""
    float32: bool = False
    of_trees: bool = False
    stated: tuple[Cut, ...] = ()
    unit: str = ""
    date_order: str = ""
    special: tuple[float, ...] = ()

    kind: ClassVar[str] = "numeric"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cuts", as_cuts(self.cuts))
        object.__setattr__(self, "stated", as_cuts(self.stated))
        if not all(map(math.isfinite, [*(float(cut.value) for cut in self.cuts), self.fill])):
            raise self.refusal("its numbers must be finite")
        if self.role in ("concept", "target") and not self.cuts:
            raise self.refusal('"cuts" must list at least one number')
        if self.decimal not in ("", ".", ","):
            raise self.refusal('"decimal" must be "." or ","')
        if self.unit not in ("", DATE, DAYS) and unit_of(f"1{self.unit}") != self.unit:
            raise self.refusal(f'"unit" must be a currency, "%", "{DAYS}" or "{DATE}"')
        if self.date_order not in ("", *DATE_ORDERS):
            raise self.refusal(f'"date_order" must be {" or ".join(DATE_ORDERS)}')
        if any(isinstance(cut.value, Day) != (self.unit == DATE) for cut in self.cuts):
            hint = "a column of dates is cut at dates such as 2024-01-31, and no other column is"
            raise self.refusal("its cuts do not suit what it holds", hint)
        object.__setattr__(self, "special", tuple(sorted({code + 0.0 for code in self.special})))
        if self.special and (self.role != "concept" or self.unit == DATE):
            raise self.refusal("special codes are for a number that is read as concepts")

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.role == "input":
            return (self.name,)
        return tuple(cut.name(self.name) for cut in self.cuts)

    @property
    def missing_names(self) -> tuple[str, ...]:
        if not self.special:
            return super().missing_names
        return missing_name(self.name), *(value_name(self.name, plain(c)) for c in self.special)

    @property
    def group(self) -> Group:
        return Group(self.name, "ordered", self.names, *self.missing_names[:1])

    def absence(self, table: Table) -> Mask:
        if not self.special:
            return super().absence(table)
        numbers = self.with_codes(table).values
        codes = np.equal.outer(numbers, self.special)
        return np.column_stack([codes.any(1) | np.isnan(numbers), codes])

    def numbers(self, table: Table) -> Quantities:
        """The column's numbers in a table. A special code is none."""
        found = self.with_codes(table)
        if not self.special:
            return found
        numbers = np.where(np.isin(found.of_texts, self.special), np.nan, found.of_texts)
        return replace(found, of_texts=numbers)

    def with_codes(self, table: Table) -> Quantities:
        """As `numbers`, but a special code is the number that it looks like."""
        found = read_numbers(table, self.name, Notation(self.decimal, self.unit, self.date_order))
        texts, float32 = found.cells.texts, self.float32
        if self.of_trees and isinstance(texts, Numbers) and texts.as_given.dtype == np.float32:
            wide, float32 = Numbers(texts.as_given.astype(float)), True
            found = replace(
                found, cells=replace(found.cells, texts=wide), of_texts=wide.numbers(".")
            )
        return replace(found, float32=float32, widened=self.widened)

    @cached_property
    def widened(self) -> dict[float, float]:
        """The numbers that may be a cut in float32, each with what it would then stand for."""
        return widened(self.stated if self.of_trees else self.cuts)

    def values(self, table: Table) -> NDArray[np.float64]:
        """The nearest float for each row, or NaN."""
        return self.numbers(table).values

    def read(self, table: Table) -> Mask:
        return self.numbers(table).compare(self.cuts)[0]


def as_cut(given: Cut | float | str) -> Cut | None:
    """The cut `>= given` for a number; for a text such as `>5000`, what it says, or else None."""
    if isinstance(given, Cut):
        return given
    if isinstance(given, str):
        read = read_threshold("x" + "".join(given.split()))
        return read[1] if read and read[0] == "x" else None
    return Cut(Decimal(str(float(given)) if math.isfinite(given) else "inf"))


def as_cuts(given: Iterable[Any]) -> tuple[Cut, ...]:
    """The `given` numbers or texts as cuts, rising and without repeats."""
    return tuple(sorted({cut for cut in map(as_cut, given) if cut is not None}))


@dataclass(frozen=True)
class Embedded(Column):
    """An input that a pretrained encoder embeds. `probe` pins what that encoder computes.

    `tuned` is the hash of the encoder's weights, if it was fine-tuned.
    """

    encoder: str = ""
    probe: tuple[float, ...] = ()
    tuned: str = ""

    kind: ClassVar[Medium]
    roles = ("input",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.encoder:
            raise self.refusal('it needs an "encoder"')

    def items(self, table: Table) -> list[Any]:
        """What the encoder is given of each row."""
        return table.texts(self.name)

    @contextmanager
    def naming_rows(self, table: Table) -> Iterator[None]:
        """An image that cannot be used meanwhile becomes a fault of its rows in the `table`."""
        try:
            yield
        except BadImage as error:
            advice, failed = (
                error.hint,
                np.array([each == error.path for each in self.items(table)]),
            )
            if not failed.any():
                raise
            raise table.fault(
                self.name,
                failed,
                error.message,
                lambda _, row: (
                    advice
                    or f"paths start at the table's folder; {flags.skip_row(row)} omits the row"
                ),
            ) from None

    def load(self, tuned: Tuned | None = None) -> Any:
        """The encoder, once it is known to be the one that was pinned.

        A fine-tuned one has the `tuned` weights, by default those that a model holds.
        """
        require_train_extra()
        from cmr_model.encoders.stored import encoder_of  # It needs torch.

        tuned = tuned or (Tuned.named(self.tuned) if self.tuned else None)
        encoder = encoder_of(self.kind, self.encoder, tuned, getattr(self, "size", 0))
        if self.probe:
            encoder.require(self.probe)
        return encoder


@dataclass(frozen=True)
class Text(Embedded):
    """Each cell is a text, whatever it says."""

    kind = "text"

    def read(self, table: Table) -> NDArray[np.float32]:
        """A row of the embedding for each row."""
        embedding: NDArray[np.float32] = self.load().embed(self.items(table))
        return embedding


@dataclass(frozen=True)
class Image(Embedded):
    """Each cell is the path of an image, absolute or from the table's folder.

    The whole image is resized to `size` pixels a side. With 0, the encoder's library crops it.
    """

    size: int = 0

    kind = "image"

    def items(self, table: Table) -> list[Any]:
        cells = table.texts(self.name)
        if not all(cells):
            unnamed = np.array([not cell for cell in cells])
            hint = f"name one, or pass {flags.skip_row(table.rows[unnamed][0])} to omit the row"
            raise table.fault(self.name, unnamed, "no image is named", hint)
        return self.paths(table)

    def paths(self, table: Table) -> list[Path]:
        """What each row of the `table` names, whether or not there is such a file."""
        return [table.folder / cell.replace("\\", "/") for cell in table.texts(self.name)]

    def read(self, table: Table) -> NDArray[np.float32]:
        """A row of the embedding for each row."""
        with self.naming_rows(table):
            embedding: NDArray[np.float32] = self.load().embed(self.items(table))
        return embedding


@dataclass(frozen=True)
class Score(Column):
    """A classifier's probability or `logit` for a `task`, or `against` it."""

    task: str = ""
    against: bool = False
    logit: bool = False
    decimal: str = ""

    kind = "score"
    roles = ("score",)

    def read(self, table: Table) -> NDArray[np.float64]:
        """A score for each row."""
        scores = read_numbers(table, self.name, Notation(self.decimal)).values
        if (absent := np.isnan(scores)).any():
            raise table.fault(self.name, absent, "the classifier has given no score", None)
        if not self.logit and (odd := (scores < 0) | (scores > 1)).any():
            cause = '"{}" is no probability, as the scores in training were'
            raise table.fault(self.name, odd, cause, None)
        return scores
