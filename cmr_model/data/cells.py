"""A column as Arrow's dictionary encoding has it: each different text once, and a code a row.

So whatever is asked about a text is asked once, however many rows hold it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cmr_model.data.spellings import DAYS, identity, missing_codes, readings

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

MARKS = {".": 1, ",": 2}  # A bit for each decimal mark under which a text is a number,
TWO_READINGS = 4  # and one for a text that is a different number under each.

_TEXT = pa.large_string()
_GROUPING = {".": ", '", ",": ". '"}  # By decimal mark, what may set off thousands.
_IN_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_NESTED = (list, tuple, set, dict, np.ndarray)


class Texts:
    """The different texts of a column. `decimal` is their decimal mark, where that is known."""

    unit = ""  # that the column's type gives to all its numbers

    def __init__(self, texts: Any, decimal: str | None = None) -> None:
        self.array, self.decimal = pa.array(texts, _TEXT), decimal
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.array)

    def at(self, positions: Iterable[int]) -> list[str]:
        """The texts at `positions`."""
        texts: list[str] = self.array.take(np.fromiter(positions, np.int64)).to_pylist()
        return texts

    def shaped(self, test: Callable[[str], object]) -> Mask:
        """Which texts pass `test`. It sees each digit as 1, apart from a leading zero."""
        codes, shapes = self._shapes
        return np.array([bool(test(shape)) for shape in shapes], bool).take(codes)

    def shapes(self) -> list[str]:
        """All that `shaped` shows to a test."""
        return self._shapes[1]

    def among(self, texts: Collection[str]) -> Mask:
        """The texts that are one of these."""
        return _mask(pc.is_in(self.array, _encodable(texts)))

    def absent(self, markers: Collection[str]) -> Mask:
        """The texts that stand for no value. The marker -1 stands for -1.0 too."""
        found = self.among(["", *markers])
        if values := missing_codes(markers):
            codes = {identity(marker) for marker in markers if readings(marker)}
            equal = np.isin(self.numbers("."), values) | np.isin(self.numbers(","), values)
            found[equal] |= np.array(
                [identity(text) in codes for text in self.at(np.flatnonzero(equal))], bool
            )
        return found

    @cached_property
    def marks(self) -> NDArray[np.uint8]:
        """The bits of `MARKS` and `TWO_READINGS`, for each text."""
        codes, shapes = self._shapes
        return np.array(list(map(_bits, shapes)), np.uint8).take(codes)

    def numbers(self, mark: str) -> Floats:
        """What `readings` gives for each text under one decimal mark, or NaN."""
        if mark not in self._numbers:
            numbers, readable = np.full(len(self), np.nan), self.marks & MARKS[mark] > 0
            simple = readable & self.shaped(str.isascii)
            digits, used = self.array.filter(simple), "".join(self.shapes())
            for sign in (each for each in _GROUPING[mark] if each in used):
                digits = pc.replace_substring(digits, sign, "")
            digits = digits if mark == "." else pc.replace_substring(digits, mark, ".")
            numbers[simple] = digits.cast(pa.float64())
            if len(others := np.flatnonzero(readable & ~simple)):
                numbers[others] = [readings(text).get(mark, np.nan) for text in self.at(others)]
            numbers[np.isinf(numbers)] = np.nan
            self._numbers[mark] = numbers
        return self._numbers[mark]

    @cached_property
    def _shapes(self) -> tuple[NDArray[Any], list[str]]:
        """A million numbers have a few dozen shapes."""
        _, ends, content = self.array.buffers()
        starts = np.frombuffer(ends, np.int64)[self.array.offset :][: len(self)]
        data = np.frombuffer(content or b"", np.uint8)
        is_leading = np.zeros(len(data) + 1, bool)
        for before in b"-+eE":
            is_leading[1:] |= data == before
        is_leading[starts] = True
        digits = data - np.uint8(ord("0"))
        becomes_one = (digits < 10) & ((digits > 0) | ~is_leading[:-1])
        shaped = pa.py_buffer(data + (np.uint8(1) - digits) * becomes_one)
        shapes = pa.Array.from_buffers(_TEXT, len(self), [None, ends, shaped], 0, self.array.offset)
        codes, different = factorized(shapes)
        return codes, different.to_pylist()


@lru_cache(1 << 12)
def _bits(shape: str) -> int:
    ways = readings(shape)
    return sum(MARKS[mark] for mark in ways) + TWO_READINGS * (len(set(ways.values())) > 1)


class Numbers(Texts):
    """Different numbers of an array, and last the empty text. They are printed only on demand.

    A narrow float stands for the shortest decimal that gives it: 0.7, and not 0.69999999.
    """

    def __init__(self, values: NDArray[Any], unit: str = "") -> None:
        self.as_given, is_narrow = values, values.dtype.kind == "f" and values.itemsize < 8
        self._values = values.astype(str).astype(float) if is_narrow else values
        self.decimal, self.unit = ".", unit

    def __len__(self) -> int:
        return len(self._values) + 1

    def shapes(self) -> list[str]:
        return ["1", ""]

    def at(self, positions: Iterable[int]) -> list[str]:
        text = _duration_text if self.unit == DAYS else str
        return [text(self._values[at]) if at < len(self._values) else "" for at in positions]

    def shaped(self, test: Callable[[str], object]) -> Mask:
        return np.append(np.full(len(self._values), bool(test("1"))), bool(test("")))

    def among(self, texts: Collection[str]) -> Mask:
        values = [readings(text).get(".", np.nan) for text in texts]
        found = np.isin(self.numbers("."), values)
        found[-1] = "" in texts
        found[:-1] |= (self._values == np.inf) & ("inf" in texts)
        found[:-1] |= (self._values == -np.inf) & ("-inf" in texts)
        return found

    def absent(self, markers: Collection[str]) -> Mask:
        return self.among(["", *markers])

    @cached_property
    def marks(self) -> NDArray[np.uint8]:
        numbers = self.numbers(".")
        bits = np.where(numbers % 1 == 0, sum(MARKS.values()), MARKS["."])
        return np.where(np.isnan(numbers), 0, bits).astype(np.uint8)

    def numbers(self, mark: str) -> Floats:
        return np.append(np.where(np.isinf(self._values), np.nan, self._values), np.nan)


def _duration_text(days: Any) -> str:
    return str(pd.Timedelta(round(float(days) * _IN_A_DAY["us"]), "us"))


@dataclass(frozen=True, eq=False)
class Cells:
    """For each row the position of its text, or -1 where it is known to hold no value."""

    codes: NDArray[Any]
    texts: Texts
    categorical: bool = False  # by the declared type of the column
    # If any text had to be cleaned: the texts as they came, and each row's position among them.
    unclean: tuple[Texts, NDArray[Any]] | None = None
    nested: bool = False  # whether it holds lists or records, which are no values

    @classmethod
    def of(cls, cells: Any, decimal: str | None = None) -> Self:
        """Texts in NFC, without the spaces around them. `decimal` is their mark, if known."""
        codes, written = factorized(_encodable(cells) if isinstance(cells, list) else cells)
        written = written.cast(_TEXT).fill_null("")
        clean = pc.utf8_trim_whitespace(written)
        if (wide := ~_mask(pc.string_is_ascii(clean))).any():
            composed = [normalize("NFC", text) for text in clean.filter(wide).to_pylist()]
            clean = pc.replace_with_mask(clean, wide, pa.array(composed, _TEXT))
        if clean.equals(written) and _mask(pc.equal(clean, "")).sum() < 2:
            return cls(codes, Texts(clean, decimal))
        merged, clean = factorized(clean)
        return cls(merged[codes], Texts(clean, decimal), unclean=(Texts(written), codes))

    def as_written(self) -> list[str]:
        """The different texts of the rows, as they were before they were cleaned."""
        if self.unclean is None:
            return list(self.tally())
        texts, codes = self.unclean
        return texts.at(np.unique(codes))

    def written(self) -> NDArray[np.object_]:
        """Each row's text, as it was before it was cleaned."""
        texts, codes = self.unclean or (self.texts, self.codes)
        return np.array(texts.at(codes.tolist()), object)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these positions, or under this mask."""
        unclean = self.unclean and (self.unclean[0], self.unclean[1][rows])
        return replace(self, codes=self.codes[rows], unclean=unclean)

    def without(self, texts: Mask) -> Self:
        """The same cells, with the `texts` under this mask counted as missing."""
        if not texts.any():
            return self
        return replace(self, codes=np.where(texts[self.codes], -1, self.codes))

    @property
    def present(self) -> Mask:
        """The rows that hold a value."""
        return self.codes >= 0

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many rows hold each text."""
        return np.bincount(self.codes + np.intp(1), minlength=len(self.texts) + 1)[1:]

    @property
    def distinct(self) -> int:
        """How many different texts the rows hold."""
        return int(np.count_nonzero(self.counts))

    def tally(self, only: Mask | bool = True) -> dict[str, int]:
        """Each text that the rows hold, or `only` some, and how often."""
        counts = self.counts
        used = np.flatnonzero((counts > 0) & only)
        return dict(zip(self.texts.at(used), counts[used].tolist(), strict=True))

    def share(self, texts: Mask) -> float:
        """The share of the values that are among these texts."""
        return float(self.spread(texts, False).sum() / max(self.present.sum(), 1))

    def spread(self, values: NDArray[Any], absent: object) -> NDArray[Any]:
        """For each row the entry of `values` for its text, or `absent` where it has no value."""
        return np.append(values, np.array(absent, values.dtype)).take(self.codes)

    def map(self, meaning: Callable[[str], int], absent: int) -> NDArray[np.int32]:
        """What each row's text means. Each text is asked about once."""
        values = np.zeros(len(self.texts), np.int32)
        values[self.counts > 0] = [meaning(text) for text in self.tally()]
        return self.spread(values, absent)


def cells_of(column: Any) -> Cells:
    """A column of Arrow. Its text is read as in a file, and its other types mean what they say."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return replace(cells_of(column.cast(kind.value_type)), categorical=True)
    if pa.types.is_duration(kind):
        return _numbers(
            pc.divide(column.cast("int64").cast("double", False), _IN_A_DAY[kind.unit]), DAYS
        )
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _numbers(column)
    if pa.types.is_boolean(kind):
        return Cells.of(pc.if_else(column, "True", "False"))
    if pa.types.is_nested(kind):
        return replace(Cells.of(pc.if_else(pc.is_null(column), "", "…")), nested=True)
    if pa.types.is_decimal(kind):
        return Cells.of(column.cast(_TEXT), ".")
    if pa.types.is_timestamp(kind):
        return _timestamps(column)
    if pa.types.is_temporal(kind) or kind in (pa.string(), _TEXT, pa.string_view(), pa.null()):
        return Cells.of(column.cast(_TEXT))
    return cells_of_objects(column.to_pylist())


def cells_of_objects(values: Iterable[Any]) -> Cells:
    """Any values of Python, with None or NaN for none. Each is read as it prints."""
    series = pd.Series(values, dtype=object)
    objects = series.where(series.notna(), "").tolist()
    kinds = set(map(type, objects))
    if any(issubclass(kind, bytes) for kind in kinds):
        objects = [v.decode(errors="backslashreplace") if type(v) is bytes else v for v in objects]
    printed = any(issubclass(kind, float | np.floating | Decimal) for kind in kinds)
    cells = Cells.of(list(map(str, objects)), "." if printed else None)
    return replace(cells, nested=any(issubclass(kind, _NESTED) for kind in kinds))


def _timestamps(column: Any) -> Cells:
    """As pandas prints them, and so as its CSV has them: `2024-01-31 09:30:00+01:00`."""
    codes, different = factorized(column)
    texts = different.cast(_TEXT)
    for pattern, printed in (("Z$", "+0000"), (r"([-+]\d\d)(\d\d)$", r"\1:\2"), (r"\.0+\b", "")):
        texts = pc.replace_substring_regex(texts, pattern, printed)
    return Cells.of(texts).take(codes)


def _numbers(column: Any, unit: str = "") -> Cells:
    is_half = column.type == pa.float16()
    codes, different = factorized(column.cast("float32") if is_half else column)
    is_number = ~_mask(pc.is_null(different, nan_is_null=True))
    values = different.filter(is_number).to_numpy()
    if not is_number.all():
        codes = np.where(is_number, is_number.cumsum() - 1, len(values)).astype(codes.dtype)[codes]
    return Cells(codes, Numbers(values.astype(np.float16) if is_half else values, unit))


def factorized(values: Any) -> tuple[NDArray[Any], Any]:
    """A code for each of Arrow's `values`, and the different ones, in their first order."""
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    narrowest = np.min_scalar_type(-len(encoded.dictionary) - 1)
    return encoded.indices.to_numpy().astype(narrowest, copy=False), encoded.dictionary


def _encodable(texts: Iterable[str]) -> Any:
    """Arrow holds no lone surrogate."""
    return pa.array([text.encode(errors="backslashreplace") for text in texts], _TEXT)


def _mask(truths: Any) -> Mask:
    mask: Mask = truths.to_numpy(zero_copy_only=False, writable=True)
    return mask


class Columns(Mapping[str, Cells]):
    """A table's columns by name. One that is given as Arrow's is encoded when it is first used."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._columns = dict(columns)

    def __getitem__(self, name: str) -> Cells:
        if not isinstance(column := self._columns[name], Cells):
            column = self._columns[name] = cells_of(column)
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __or__(self, more: Self) -> "Columns":
        return Columns(self._columns | more._columns)

    def take(self, rows: NDArray[Any]) -> "Columns":
        """The rows at these positions, or under this mask."""
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Columns({name: column.take(positions) for name, column in self._columns.items()})

    def as_given(self, name: str) -> Any:
        """A column as Arrow's, to be carried along: whole numbers if it has that type, or texts."""
        column = self._columns[name]
        if not isinstance(column, Cells) and pa.types.is_integer(column.type):
            return column
        cells = self[name]
        if isinstance(cells.texts, Numbers):
            return pa.array(cells.texts.at(cells.codes), pa.string())
        return cells.texts.array.take(cells.codes).cast(pa.string())

    def encoded(self) -> "Columns":
        """With every column encoded now, which is smaller where many rows are kept."""
        return Columns(dict(self))
