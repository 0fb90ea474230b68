"""What one cell's text means: a number, a truth value, or a category."""

import math
import re
from decimal import Decimal
from itertools import pairwise
from unicodedata import normalize

import numpy as np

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


def exactly(cell: str, near: float) -> Decimal:
    """The reading of a cell that rounds to this float, with all its digits."""
    digits = next(digits for digits in _digits(cell).values() if float(digits) == near)
    try:
        return Decimal(digits)
    except ArithmeticError:  # An exponent that is beyond even a Decimal.
        return Decimal(near)


def _digits(cell: str) -> dict[str, str]:
    text = normalize("NFKC", cell).replace("−", "-")
    return {
        mark: re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def plain(number: float) -> str:
    """A number as it stands in a concept's name: `25` or `0.00005`, never `25.0` or `5e-05`."""
    return np.format_float_positional(number + 0.0, trim="-")


def spelling(cell: str) -> str:
    """A category as it stands in a concept's name: on one line, and `2` for `2.0`.

    Programs add that `.0` unasked. Any other digit may be part of a code, as in `007` or `1.10`.
    """
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else " ".join(cell.split())


def identity(cell: str) -> str:
    """Equal for two spellings of one category. Case counts in a single letter, and as in `mW`."""
    text = normalize("NFKC", spelling(cell[1:] if _PLUS.fullmatch(cell) else cell))
    text = text.removesuffix(".")
    if text.casefold() in _TRUTHS:
        return str(int(_TRUTHS[text.casefold()]))
    code = len(text) == 1 or any(a.islower() and b.isupper() for a, b in pairwise(text))
    return text if code else text.casefold()


def truth(cell: str) -> bool | None:
    """The truth value that a cell spells, if any."""
    return (_TRUTHS | _LETTERS).get(identity(cell).casefold())


def label_value(cell: str) -> float | None:
    """The number or the truth value that a class label stands for, if any."""
    if (value := truth(cell)) is not None:
        return float(value)
    ways = readings(cell)
    return ways.get(".", ways.get(","))
