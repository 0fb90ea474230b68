"""What one cell's text means: a number, a truth value, or a category."""

import math
import re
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
_POINT_ONLY = re.compile(r"-?\d{1,99}\.(\d\d?|\d{4,})")  # Most of a large table, so read first.


def readings(cell: str) -> dict[str, float]:
    """The finite number that a cell spells, under each decimal mark for which it is one."""
    if _POINT_ONLY.fullmatch(cell):
        return {".": float(cell)}
    text = normalize("NFKC", cell).replace("−", "-")
    found = {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    return {mark: number for mark, number in found.items() if math.isfinite(number)}


def plain(number: float) -> str:
    """A number as it stands in a concept's name: `25` or `0.00005`, never `25.0` or `5e-05`."""
    return np.format_float_positional(number + 0.0, trim="-")


def spelling(cell: str) -> str:
    """A category as it stands in a concept's name: on one line, and `2` for `2.0`."""
    numbers = set(readings(cell).values())
    if len(numbers) == 1 and not cell.isdigit():  # Bare digits may be a code, such as 007.
        return plain(*numbers)
    return " ".join(cell.split())


def identity(cell: str) -> str:
    """Equal for two spellings of one category. Single letters are codes, so their case counts."""
    text = normalize("NFKC", spelling(cell)).removesuffix(".")
    if text.isdigit():
        return text.lstrip("0") or "0"
    if text.casefold() in _TRUTHS:
        return str(int(_TRUTHS[text.casefold()]))
    return text.casefold() if len(text) > 1 else text


def truth(cell: str) -> bool | None:
    """The truth value that a cell spells, if any."""
    return (_TRUTHS | _LETTERS).get(identity(cell).casefold())
