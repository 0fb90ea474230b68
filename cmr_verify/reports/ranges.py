"""The concepts of a number, as the range that they stand for."""

from collections.abc import Mapping
from datetime import date
from fractions import Fraction

from cmr_verify.rulebook.definitions import Values, fraction_text
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import readable_name
from cmr_verify.rulebook.numbers import Cut, Day, Number, column_of, decimal_text


def number_of(concept: str, rulebook: Rulebook) -> Number | None:
    """The number that a concept is about, if any."""
    group = rulebook.group_of.get(concept)
    number = rulebook.numbers.get(group.name if group else column_of(concept) or "")
    return number if number and (concept in number.cuts or concept == number.missing) else None


def range_text(number: Number, values: Mapping[str, bool]) -> str | None:
    """The narrowest range that these values give, if a range can say what they do."""
    cuts = number.cuts.items()
    low = max((cut for concept, cut in cuts if values.get(concept)), default=None)
    high = min((cut for concept, cut in cuts if not values.get(concept, True)), default=None)
    if number.missing and values.get(number.missing):
        return None if low else f"{readable_name(number.name)} is missing"
    if not (low or high):
        return None
    may_be_blank = not low and number.missing is not None and number.missing not in values
    return bounds_text(number.name, low, high) + " or missing" * may_be_blank


def bounds_text(name: str, low: Cut | None, high: Cut | None, may_equate: bool = True) -> str:
    """That the number of this `name` reaches the cut `low` and not `high`, of which one is given.

    Unless it `may_equate`, a range of one value is still written as a range.
    """
    name = readable_name(name)
    if high is None:
        assert low is not None
        return f"{name} {'>' if low.strict else '>='} {decimal_text(low.value)}"
    if low and low.value == high.value and may_equate:
        return f"{name} == {decimal_text(low.value)}"
    below = f"{name} {'<=' if high.strict else '<'} {decimal_text(high.value)}"
    return f"{decimal_text(low.value)} {'<' if low.strict else '<='} {below}" if low else below


def values_text(values: Values, rulebook: Rulebook) -> str:
    """The columns that arithmetic reads, and the derived numbers that they give."""
    columns = (
        f"{readable_name(name)} {_is(value, rulebook.numbers[name].is_date)}"
        for name, value in values.items()
    )
    derived = (
        f"{name if name == str(definition) else readable_name(name)} {_is(definition.at(values))}"
        for name, definition in rulebook.definitions.items()
    )
    return f"{', '.join(columns)}; so {', '.join(derived)}"


def _is(value: Fraction | float | None, is_date: bool = False) -> str:
    if value is None:
        return "is missing"
    if isinstance(value, Fraction) and is_date and Day.of(date.min) <= value < Day.of(date.max):
        whole, part = divmod(value, 1)
        return f"= {Day(whole).text()}" + f" + {fraction_text(part)} days" * bool(part)
    if isinstance(value, Fraction):
        return f"= {fraction_text(value)}"
    if value != value:
        return "is 0 over 0, on which this model decides"
    return "exceeds every limit" if value > 0 else "is below every limit"
