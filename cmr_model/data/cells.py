"""What a cell's text means (a number, a truth value or a category), and a column of such cells.

A column is stored so that millions of cells fit: each different text once, and a code for each row.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, Self
from unicodedata import category, normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "missing")

_TRUTHS = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False}
_LETTERS = {"y": True, "t": True, "n": False, "f": False}
_NUMBERS = {  # By decimal mark. The other mark, a space or an apostrophe may set off thousands.
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)"
        rf"([1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+|\d*)"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?!000$)0+")  # 2.0, but 2.000 may be two thousand.
_PLUS = re.compile(r"\+(?:0|[1-9]\d*)([.,]\d+)?")
CODE = re.compile(r"0\d+")  # Such as 007, which is not 7.


def readings(cell: str) -> dict[str, float]:
    """The finite number that a cell spells, under each decimal mark for which it is one."""
    found = {mark: float(digits) for mark, digits in _digits(cell).items()}
    return {mark: number for mark, number in found.items() if math.isfinite(number)}


def missing_codes(markers: Iterable[str]) -> list[float]:
    """The numbers among these spellings of a missing value, such as -1 or 999."""
    return sorted({number for marker in markers for number in readings(marker).values()})


def exactly(cell: str, near: float) -> Decimal:
    """The reading of a cell that rounds to this float, with all its digits."""
    digits = next(digits for digits in _digits(cell).values() if float(digits) == near)
    try:
        return Decimal(digits)
    except ArithmeticError:  # An exponent that is beyond even a Decimal.
        return Decimal(near)


def _digits(cell: str) -> dict[str, str]:
    text = _normal(cell).replace("−", "-")
    return {
        mark: re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def _normal(cell: str) -> str:
    """With plain forms of wide digits, odd spaces and the like. But 10⁴ is not 104."""
    raised = not cell.isascii() and any(c.isdigit() and not c.isdecimal() for c in cell)
    return cell if raised and not cell[0].isalpha() else normalize("NFKC", cell)


def spelling(cell: str) -> str:
    """A category as it stands in a concept's name: on one line, and `2` for `2.0`.

    Programs add that `.0` unasked. Any other digit may be part of a code, as in `007` or `1.10`.
    """
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else " ".join(cell.split())


def identity(cell: str) -> str:
    """Equal for two spellings of one category. Case counts in a single letter, and as in `mW`."""
    text = _normal(spelling(cell[1:] if _PLUS.fullmatch(cell) else cell))
    text = text.removesuffix(".")
    if text.casefold() in _TRUTHS:
        return str(int(_TRUTHS[text.casefold()]))
    code = len(text) == 1 or any(a.islower() and b.isupper() for a, b in pairwise(text))
    return text if code else text.casefold()


def truth(cell: str) -> bool | None:
    """The truth value that a cell spells, if any."""
    return (_TRUTHS | _LETTERS).get(identity(cell).casefold())


def spelt_out(cell: str, values: Iterable[str]) -> str | None:
    """The `yes`, `no`, `true` or `false` among these values for which a letter stands, if any."""
    if (letter := cell.casefold()) not in _LETTERS:
        return None
    return next((v for v in values if v.casefold() in _TRUTHS and v[0].casefold() == letter), None)


def look(value: str) -> str:
    """Equal for categories that a reader would take for one, such as `a-b` and `A b`."""
    visible = "".join(character for character in value if category(character) != "Cf")
    return identity(re.sub(r"(?<=[^\W\d_])[-_ ]+(?=[^\W\d_])", " ", visible.strip()))


def label_value(cell: str) -> float | None:
    """The number or the truth value that a class label stands for, if any."""
    if (value := truth(cell)) is not None:
        return float(value)
    ways = readings(cell)
    return ways.get(".", ways.get(","))


Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

SEPARATOR = "\0"  # No cell holds one.
MARKS = {".": 1, ",": 2}  # A bit for each decimal mark under which a text is a number,
TWO_READINGS = 4  # and one for a text that is a different number under each.

_AS_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Texts:
    """The different texts of a column. `decimal` is their decimal mark, where that is known."""

    def __init__(self, texts: list[str], decimal: str | None = None) -> None:
        self.decimal = decimal
        self._packed, self._size = SEPARATOR.join(texts), len(texts)
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return self._size

    def at(self, positions: Iterable[int]) -> list[str]:
        """The texts at `positions`. Each call unpacks the texts, so ask for all at once."""
        wanted = list(positions)
        texts = self._packed.split(SEPARATOR, max(wanted) + 1) if wanted else []
        return [texts[position] for position in wanted]

    def shaped(self, test: Callable[[str], object]) -> Mask:
        """Which texts pass `test`. It sees each digit as 1, apart from a leading zero."""
        codes, shapes = self._shapes
        return np.array([bool(test(shape)) for shape in shapes]).take(codes)

    def among(self, texts: Collection[str]) -> Mask:
        """The texts that are one of these."""
        wanted = set(texts)
        shapes = set(_shapes_of(SEPARATOR.join(wanted)))
        found = self.shaped(shapes.__contains__)
        if any(character.isdigit() for shape in shapes for character in shape):
            found[found] = [text in wanted for text in self.at(np.flatnonzero(found))]
        return found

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
        bits = np.zeros(len(shapes), np.uint8)
        for at, ways in enumerate(map(readings, shapes)):
            ambiguous = TWO_READINGS if len(set(ways.values())) > 1 else 0
            bits[at] = sum(MARKS[mark] for mark in ways) + ambiguous
        return bits.take(codes)

    def numbers(self, mark: str) -> Floats:
        """What `readings` gives for each text under one decimal mark, or NaN."""
        if mark not in self._numbers:
            numbers, readable = np.full(len(self), np.nan), self.marks & MARKS[mark] > 0
            simple = readable & self.shaped(str.isascii)
            texts = self._packed.translate(_AS_PYTHON[mark]).split(SEPARATOR)
            numbers[simple] = np.fromiter(map(float, compress(texts, simple.tolist())), float)
            if len(others := np.flatnonzero(readable & ~simple)):
                numbers[others] = [readings(text).get(mark, np.nan) for text in self.at(others)]
            numbers[np.isinf(numbers)] = np.nan
            self._numbers[mark] = numbers
        return self._numbers[mark]

    @cached_property
    def _shapes(self) -> tuple[NDArray[Any], list[str]]:
        return _factorized(_shapes_of(self._packed))


class Numbers(Texts):
    """Different numbers of an array, and last the empty text. They are printed only on demand.

    A narrow float stands for the shortest decimal that gives it: 0.7, and not 0.69999999.
    """

    def __init__(self, values: NDArray[Any]) -> None:
        self.as_given, is_narrow = values, values.dtype.kind == "f" and values.itemsize < 8
        self._values = values.astype(str).astype(float) if is_narrow else values
        self.decimal, self._size = ".", len(values) + 1

    def at(self, positions: Iterable[int]) -> list[str]:
        return [str(self._values[at]) if at < len(self._values) else "" for at in positions]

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


@dataclass(frozen=True, eq=False)
class Cells:
    """For each row the position of its text, or -1 where it is known to hold no value."""

    codes: NDArray[Any]
    texts: Texts
    categorical: bool = False  # by the declared type of the column
    # If any text had to be cleaned: the texts as they came, and each row's position among them.
    unclean: tuple[Texts, NDArray[Any]] | None = None

    @classmethod
    def of(cls, cells: list[str], decimal: str | None = None) -> Self:
        """The `cells` in NFC, without the spaces around them. `decimal` is their mark, if known."""
        codes, texts = _factorized(cells)
        clean = normalize("NFC", SEPARATOR.join(texts)).split(SEPARATOR)[: len(texts)]
        clean = list(map(str.strip, clean))
        if clean == texts:
            return cls(codes, Texts(texts, decimal))
        merged, clean = _factorized(clean)
        return cls(merged[codes], Texts(clean, decimal), unclean=(Texts(texts), codes))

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

    @property
    def counts(self) -> NDArray[np.intp]:
        """How many rows hold each text."""
        return np.bincount(self.codes[self.present], minlength=len(self.texts))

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


def _factorized(texts: list[str]) -> tuple[NDArray[Any], list[str]]:
    codes, different = pd.factorize(np.array(texts, object))
    return codes.astype(np.min_scalar_type(-len(different))), different.tolist()


def _shapes_of(packed: str) -> list[str]:
    """Each digit becomes 1, but for a leading zero. A million numbers have a few dozen shapes."""
    data = (SEPARATOR + packed).encode().translate(bytes.maketrans(b"23456789", b"11111111"))
    for before in (SEPARATOR.encode(), b"-", b"+", b"e", b"E"):
        data = data.replace(before + b"0", before + b"2")
    return data.translate(bytes.maketrans(b"02", b"10"))[1:].decode().split(SEPARATOR)
