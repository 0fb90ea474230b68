"""How one raw column becomes a number or a category in SQL. All else builds on that.

Each follows the reader's own description of the column, its `Lookup`. A value that the reader
refuses, or that a query cannot be sure to read as the reader does, leaves its row undecided.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cmr_model.data.columns import Categorical, Numeric
from cmr_model.data.lookup import Lookup
from cmr_model.data.quantities import plain
from cmr_model.data.spellings import identity
from cmr_model.exports.sql.notations import form_of, read_numeral, takes_bare_numbers
from cmr_model.exports.sql.query import FALSE, Query, Step, When, all_of, any_of, case, fails
from cmr_verify.toolkit import Cut

_UNKNOWN = "''"  # in place of a category
_MISPRINTED = "\x01"  # in place of a cell's text. No column knows it.
_SINGLE_DIGITS = 6  # No two decimals of so few give one float32.
_SINGLE_WHOLE = 2**24
_IDLE = " .,+0"  # Two spellings of a category in ASCII differ only in these, and in case.


class Number(NamedTuple):
    """A column of numbers, as the steps after `Step.VALUES` see it."""

    value: str  # in float64, and NULL for a blank
    is_long: str  # the condition that the cell has digits which `value` has lost
    is_rough: str  # the condition that `value` has the cell's digits only to float32's precision
    given: str  # as `value`, but with the special codes, which are NULL there


def read_number(
    query: Query, each: Lookup, further: Iterable[Cut] = (), by_digits: bool = True
) -> Number:
    """Add the steps that read a numeric column, and refuse the rows on which they cannot.

    Unless it is read `by_digits`, for arithmetic, the value only serves to be compared with the
    column's cuts and with the `further` ones.
    """
    dialect, column = query.dialect, each.column
    assert isinstance(column, Numeric)
    name, unreadable = column.name, dialect.infinity
    number, text, is_rough = _number_or_text(query, each, further, by_digits)
    numeral = read_numeral(query, column, text)
    blanks = [dialect.string(spelt) for spelt in _spellings(each, each.missing)]
    lines = [
        When(is_one_of(query, number, each.codes), "NULL"),
        When(f"{text} IS NULL", dialect.without_nan(number)),
        When(dialect.among(text, blanks), "NULL"),
        When(fails(numeral.is_readable), unreadable),
        When(is_one_of(query, numeral.value, each.codes), unreadable),
    ]
    is_final = not (each.snapped or each.special)
    given = case(lines, numeral.value)
    value = given = query.define(Step.VALUES, name if is_final else f"{name} as given", given)
    if not is_final:
        is_special = When(is_one_of(query, given, list(each.special)), "NULL")
        value = case([is_special], _snapped(query, given, each.snapped))
        value = query.define(Step.VALUES, name, value, turn=1)
    faults = [f"ABS({given}) = {unreadable}", is_one_of(query, given, each.refused)]
    faults += [f"{given} IS NULL"] * (not column.missing)
    cause = f"the column {name} has a value that is missing, or is no {form_of(column)}"
    query.refuse(any_of(faults), cause)
    return Number(value, numeral.is_long, is_rough, given)


def _number_or_text(
    query: Query, each: Lookup, further: Iterable[Cut], by_digits: bool
) -> tuple[str, str, str]:
    """A cell as a float64 or else as text, with the other NULL; and `Number.is_rough`.

    A float32 stands for the shortest decimal that gives it: 0.7, and not 0.699999988. Databases
    agree on that decimal only if it is short, so the query lists it wherever it matters to a cut.
    """
    dialect, column, is_rough = query.dialect, each.column, FALSE
    assert isinstance(column, Numeric)
    if not takes_bare_numbers(column):
        return dialect.as_double("NULL"), _text(query, column.name), is_rough
    wide = dialect.as_double(cell := query.given(column.name))
    lines = [When(dialect.has_type(cell, "double", "integer"), wide)]
    if dialect.single_type:
        is_single, meanings = dialect.has_type(cell, "single"), column.widened
        if not column.of_trees:  # Those take a float32 as it is.
            meanings = _meanings(
                [*column.cuts, *further], [*each.codes, *each.refused, *each.special]
            )
        if by_digits and not column.of_trees:
            is_single = all_of([is_single, dialect.is_long(dialect.as_text(cell), _SINGLE_DIGITS)])
            is_whole = f"{wide} = {dialect.whole}({wide}) AND ABS({wide}) < {_SINGLE_WHOLE}"
            is_rough = case([When(is_single, f"NOT ({is_whole})")])
            is_rough = query.define(Step.CELLS, f"{column.name} is rough", is_rough)
        lines.append(When(is_single, _snapped(query, wide, meanings)))
    number = query.define(Step.CELLS, f"{column.name} as number", case(lines))
    return number, _text(query, column.name, any_of(line.condition for line in lines)), is_rough


def _meanings(cuts: Iterable[Cut], codes: Iterable[float]) -> dict[float, float]:
    """The float32 numbers whose decimal is one of the `codes`, or lies across one of the `cuts`."""

    def narrowed(number: float) -> tuple[float, float]:
        with np.errstate(over="ignore"):
            return float(single := np.float32(number)), float(str(single))

    found = {wide: meant for wide, meant in map(narrowed, codes) if wide != meant}
    for cut in cuts:
        wide, meant = narrowed(float(cut.value))
        if cut.reached(wide) != cut.reached(meant):
            found[wide] = meant
    return found


def read_category(query: Query, each: Lookup, takes_unseen: bool) -> str:
    """Add the steps that read a column of categories or truth values.

    The result is one of the `labels`, or NULL for a blank. If the column `takes_unseen`, it may
    also be a text that is sure to be no spelling of either.
    """
    dialect, name = query.dialect, each.column.name
    text, results = _text(query, name), {**dict(enumerate(labels(each))), each.absent: None}
    own, others = list[str](), dict[str | None, list[str]]()
    for spelt, outcome in _spellings(each, labels(each)).items():
        label = results[outcome]
        (own if spelt == label else others.setdefault(label, [])).append(dialect.string(spelt))
    lines = [When(f"{text} IN ({', '.join(own)})", text)] if own else []
    lines.append(When(f"{text} IS NULL", "NULL"))
    for label, texts in others.items():
        result = "NULL" if label is None else dialect.string(label)
        lines.append(When(dialect.among(text, texts), result))
    if takes_unseen:
        lines.append(When(_is_unseen(query, each, text), text))
    value = query.define(Step.VALUES, name, dialect.bytewise(case(lines, _UNKNOWN)))
    faults = [f"{value} = {_UNKNOWN}", *[f"{value} IS NULL"] * (not each.column.missing)]
    query.refuse(any_of(faults), f"the column {name} has a value that is missing or unknown")
    return value


def labels(each: Lookup) -> tuple[str, ...]:
    """What a query calls each outcome of a column that is not numeric."""
    return each.column.values if isinstance(each.column, Categorical) else ("no", "yes")


def _is_unseen(query: Query, each: Lookup, text: str) -> str:
    """No database folds text as the reader does. But in ASCII, it is known what folding keeps."""
    dialect, name = query.dialect, each.column.name
    is_as_written = dialect.has_type(query.given(name), "text", "integer")
    is_as_written = query.define(Step.CELLS, f"{name} is as written", is_as_written)
    known = [*each.spellings, *map(identity, each.spellings), *map(plain, each.codes)]
    dropping = dict.fromkeys(map(ord, _IDLE))
    keys = sorted({spelt.lower().translate(dropping) for spelt in known if spelt.isascii()})
    key = f"LOWER({text})"
    for character in _IDLE:
        key = f"REPLACE({key}, '{character}', '')"
    is_alike = dialect.among(key, list(map(dialect.string, keys)))
    return all_of([is_as_written, dialect.is_ascii(text), fails(is_alike)])


def _text(query: Query, name: str, unless: str = FALSE) -> str:
    dialect, cell = query.dialect, query.given(name)
    misprinted = When(dialect.is_misprinted(cell), dialect.string(_MISPRINTED))
    text = case([When(unless, "NULL"), misprinted], dialect.as_text(cell))
    return query.define(Step.CELLS, f"{name} as text", text)


def _spellings(each: Lookup, values: Iterable[str]) -> dict[str, int]:
    """The outcome of each known text, once trimmed, and of the `values` in a DECIMAL column."""
    padded = (f"{value}.{zeros}" for value in (*values, "0", "1") for zeros in ("0", "00"))
    known = each.spellings | each.read(padded)
    return {text.strip(" "): outcome for text, outcome in known.items()}


def _snapped(query: Query, number: str, meanings: dict[float, float]) -> str:
    double = query.dialect.double
    lines = (When(f"{number} = {double(wide)}", double(meant)) for wide, meant in meanings.items())
    return case(lines, number)


def is_one_of(query: Query, number: str, values: list[float]) -> str:
    """The condition that the `number` is among these `values`."""
    return query.dialect.among(number, list(map(query.dialect.double, values))) if values else FALSE
