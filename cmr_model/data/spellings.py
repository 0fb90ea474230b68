"""What the text of one cell means: a number, its unit, a truth value or a category."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from unicodedata import category, normalize

# Those of a schema file that lists none.
BASIC_MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "missing")
# With what databases, their clients and pandas write for no value.
MISSING = (*BASIC_MISSING, "\\N", "Null", "(null)", "<null>", "[NULL]", "<NA>", "NaT", "0000-00-00")

PERCENT, DAYS, DATE = "%", "days", "date"  # Any other unit is a currency.
NEVER_BARE = (PERCENT, DAYS, DATE)  # A number alone does not say what it means in these.
_CURRENCIES = (
    "USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK HUF RON TRY RUB UAH BRL MXN ARS "
    "CLP COP ZAR NGN KES EGP AED SAR ILS KRW HKD SGD TWD THB MYR IDR PHP kr zł Kč Ft lei"
)
_SPACE = "[ \xa0\u202f]?"
UNIT = f"{_SPACE}([A-Z]{{0,3}}[$€£¥₹₩₽₺₪₫₱฿₦]|{'|'.join(_CURRENCIES.split())}|%){_SPACE}"
_BESIDE_A_UNIT = (re.compile(rf"[-+−(]?{UNIT}.+"), re.compile(rf".+?{UNIT}\)?"))
IN_BRACKETS = r"^\(([0-9.,][^()]*)\)$"  # as accountants write a negative amount

_TRUTHS = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False}
_LETTERS = {"y": True, "t": True, "n": False, "f": False}
_LAKHS = {".": r"[1-9]\d?(,\d\d)+,\d{3}|", ",": ""}  # 12,34,567
_NUMBERS = {  # By decimal mark. The other mark, a space or an apostrophe may set off thousands.
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)"
        rf"([1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+|{_LAKHS[mark]}\d*)"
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


def bare(cell: str) -> str:
    """A number without its unit, and with a minus sign in place of brackets."""
    return re.sub(IN_BRACKETS, r"-\1", re.sub(UNIT, "", cell, count=1))


def unit_of(cell: str) -> str | None:
    """The currency or the percent sign beside a number. It is empty if the number has none."""
    if not readings(bare(cell)):
        return None
    found = next(filter(None, (pattern.fullmatch(cell) for pattern in _BESIDE_A_UNIT)), None)
    return found[1] if found else None if re.search(UNIT, cell) else ""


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
