"""Numbers that a cell holds as text: plain ones, money, percentages, durations and dates.

A query reads only the plainest way to write each, which is how databases print their own types.
"""

from typing import NamedTuple

from cmr_model.data.columns import Numeric
from cmr_model.data.quantities import plain
from cmr_model.data.spellings import DATE, DAYS, PERCENT
from cmr_model.exports.sql.query import FALSE, Query, Step, When, all_of, case, fails
from cmr_verify.toolkit import Day

_FORMS = {DATE: "date such as 2024-01-31", DAYS: "duration such as 3 days", PERCENT: "percentage"}
_DIGITS_OF_DAYS = 5  # The reader refuses a duration of over 292 years.


class Numeral(NamedTuple):
    """A text as a number."""

    is_readable: str  # the condition without which `value` may be wrong, or an error
    value: str
    is_long: str = FALSE  # the condition that it has digits which `value` has lost


def takes_bare_numbers(column: Numeric) -> bool:
    """An amount may do without its currency. But 0.5 may be 50%, or half of one."""
    return column.unit not in _FORMS


def form_of(column: Numeric) -> str:
    """What a cell must be, in words."""
    return _FORMS.get(column.unit, "plain number")


def read_numeral(query: Query, column: Numeric, text: str) -> Numeral:
    """The number in the `text` of a cell of this `column`."""
    dialect, name = query.dialect, column.name
    if column.unit == DATE:
        return Numeral(dialect.is_date(text), dialect.as_double(dialect.days(text)))
    if column.unit:
        text = query.define(Step.CELLS, f"{name} without unit", _bare(query, column, text), turn=1)
    tests = [dialect.is_numeral(text)]
    if column.unit == DAYS:
        tests += [f"{text} NOT LIKE '%{sign}%'" for sign in ".eE+"]
        tests.append(f"LENGTH({text}) <= {_DIGITS_OF_DAYS}")
    if column.decimal == ",":  # A point before three digits may then set off thousands.
        is_text = dialect.has_type(query.given(name), "text")
        is_text = query.define(Step.CELLS, f"{name} is text", is_text)
        tests.append(fails(f"{is_text} AND {text} LIKE '%.___'"))
    return Numeral(all_of(tests), dialect.numeral(text), dialect.is_long(text))


def _bare(query: Query, column: Numeric, text: str) -> str:
    """The text without its unit, or NULL if it needs one that it lacks."""
    if takes_bare_numbers(column):
        size, unit = len(column.unit), query.dialect.string(column.unit)
        return case(
            [When(f"SUBSTR({text}, 1, {size}) = {unit}", f"SUBSTR({text}, {size + 1})")], text
        )
    lines = []
    for ending in (" days", " day") if column.unit == DAYS else (PERCENT,):
        length = f"LENGTH({text}) - {len(ending)}"
        ends_so = f"{length} > 0 AND SUBSTR({text}, {length} + 1) = '{ending}'"
        lines.append(When(ends_so, f"SUBSTR({text}, 1, {length})"))
    return case(lines)


def written(column: Numeric, number: float) -> str | None:
    """A number of a column that takes no bare ones, as a query reads it. NaN is a blank."""
    if number != number:
        return None
    if column.unit == DATE:
        return Day(int(number)).text()
    return plain(number) + (" days" if column.unit == DAYS else PERCENT)
