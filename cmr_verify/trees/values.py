"""From the values of features to concepts, and from a witness back to such values.

A number is a float64, and stands for the shortest decimal that gives it. A category is matched by
its text. A rulebook's groups say all that is needed, so added cuts are read like the model's own.
"""

import math
import re
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from cmr_verify.errors import InputError, did_you_mean
from cmr_verify.logic.arithmetic import placed
from cmr_verify.rulebook.definitions import Definition, Values
from cmr_verify.rulebook.model import Group, Rulebook, normal, plain
from cmr_verify.rulebook.numbers import UNUSUAL_BLANK, Cut, Number, missing_name, value_name
from cmr_verify.trees.ensemble import Mask

Value = float | str | None  # None is a blank.


def least_float(cut: Cut) -> float:
    """The least float64 that reaches a cut."""
    nearest = float(cut.value)
    return nearest if cut.reached(Decimal(repr(nearest))) else math.nextafter(nearest, math.inf)


def cut_from(least: float) -> Cut:
    """The cut that the floats from this one up reach, in the shorter of its two spellings."""
    reached, passed = repr(least), repr(math.nextafter(least, -math.inf))
    if least and len(passed) < len(reached) and passed != "-inf":
        return Cut(Decimal(passed), strict=True)
    return Cut(Decimal(reached))


def category_text(value: Any) -> str:
    """A category's name. The integer 3 and the float 3.0 are one category."""
    value = plain(value)
    return normal(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def blank_name(feature: str, categories: AbstractSet[str]) -> str:
    """The concept that says that a feature with these categories is blank."""
    return value_name(feature, UNUSUAL_BLANK) if "missing" in categories else missing_name(feature)


def concepts_of(rulebook: Rulebook, table: Any, stated: AbstractSet[str] = frozenset()) -> Mask:
    """[rows, concepts] for a `table`: a DataFrame, or a mapping from features to columns.

    Each concept of the `rulebook` must be a cut or a category of a feature, as after an import.
    A float32 is taken as it is, unless it is float32's version of a cut that a policy has `stated`.
    """
    if not hasattr(table, "keys"):
        raise InputError(f"expected a DataFrame or a dict of columns, not a {type(table).__name__}")
    found: dict[str, Mask] = {}
    numbers: dict[str, list[Any]] = {}
    for group in (group for group in rulebook.groups if group.name not in rulebook.definitions):
        column = _column(table, group.name)
        blank = np.array([_is_blank(value) for value in column], np.bool_)
        if group.name in rulebook.numbers:
            number = rulebook.numbers[group.name]
            if getattr(table[_key(table, group.name)], "dtype", None) in (np.float32, "Float32"):
                own = (float(cut.value) for name, cut in number.cuts.items() if name in stated)
                with np.errstate(over="ignore"):
                    meant = {float(np.float32(value)): value for value in own}
                column = [meant.get(value, value) for value in column]
            found |= _number_concepts(number, column, blank)
            numbers[group.name] = column
        else:
            found |= _category_concepts(group, column, blank)
    if len({len(column) for column in found.values()}) > 1:
        raise InputError("the columns are not all of one length")
    for name, definition in rulebook.definitions.items():
        found |= _derived_concepts(rulebook.numbers[name], definition, numbers)
    if stray := next((name for name in rulebook.concepts if name not in found), None):
        raise InputError(f'the concept "{stray}" is no cut and no category of a feature')
    return np.stack([found[name] for name in rulebook.concepts], 1)


def _key(table: Any, name: str) -> Any:
    """LightGBM writes a space in a name as an underscore."""
    keys = {normal(str(key)): key for key in table}
    matches = (
        [keys[name]] if name in keys else [keys[k] for k in keys if k.replace(" ", "_") == name]
    )
    if len(matches) != 1:
        raise InputError(f'the table has no column "{name}"', did_you_mean(name, keys))
    return matches[0]


def _column(table: Any, name: str) -> list[Any]:
    column = np.asarray(table[_key(table, name)], dtype=object)
    if column.ndim != 1:
        raise InputError(f'"{name}" must be one column, with a value for each row')
    return list(column)


def _is_blank(value: Any) -> bool:
    """None, NaN, or one of the blanks of pandas."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _number_concepts(number: Number, column: list[Any], blank: Mask) -> dict[str, Mask]:
    if number.missing is None and blank.any():
        raise InputError(f'"{number.name}" has a blank, which this model does not take')
    try:
        values = np.where(blank, np.nan, np.array(column, dtype=object)).astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f'"{number.name}" has a value that is no number') from None
    found = {name: values >= least_float(cut) for name, cut in number.cuts.items()}
    return found | ({number.missing: blank} if number.missing else {})


def _derived_concepts(
    number: Number, definition: Definition, columns: Mapping[str, list[Any]]
) -> dict[str, Mask]:
    true = []
    for row, cells in enumerate(zip(*map(columns.__getitem__, definition.columns), strict=True), 1):
        if not all(_is_blank(cell) or math.isfinite(float(cell)) for cell in cells):
            raise InputError(f"row {row}: {number.name} cannot be computed of an infinite number")
        exact = (None if _is_blank(cell) else Fraction(repr(float(cell))) for cell in cells)
        values = dict(zip(definition.columns, exact, strict=True))
        if (value := definition.at(values)) != value:
            raise InputError(f"row {row} gets no decision: {number.name} is 0 over 0")
        true.append(placed([number], values, frozenset()) or frozenset())
    return {name: np.array([name in each for each in true], np.bool_) for name in number.cuts}


def _category_concepts(group: Group, column: list[Any], blank: Mask) -> dict[str, Mask]:
    absent, names = _blank_of(group), []
    words = (value for value in column if isinstance(value, str) and not _is_code(value))
    if _codes_of(group) and (word := next(words, None)) is not None:
        hint = "pass the codes, or name them when you import the model"
        raise InputError(f'the categories of "{group.name}" are codes, and "{word}" is none', hint)
    for value, is_blank in zip(column, blank, strict=True):
        name = absent if is_blank else value_name(group.name, category_text(value))
        if name == absent and not is_blank:
            name = ""  # The word "missing", which this model does not know.
        if isinstance(value, float | np.floating) and name not in group.concepts and value % 1:
            hint = "a library would cut it to a whole code: do that first"
            raise InputError(f'"{group.name}" is a category, but has the value {value}', hint)
        names.append(name)
    if group.kind != "at_most_one" or (absent not in group.concepts and blank.any()):
        raise InputError(f'the group "{group.name}" does not say how to read every value')
    texts = np.array(names, dtype=object)
    return {concept: np.asarray(texts == concept, np.bool_) for concept in group.concepts}


def _blank_of(group: Group) -> str:
    unusual = value_name(group.name, UNUSUAL_BLANK)
    return unusual if unusual in group.concepts else missing_name(group.name)


def _categories_of(group: Group) -> list[str]:
    prefix, absent = value_name(group.name, ""), _blank_of(group)
    return [name.removeprefix(prefix) for name in group.concepts if name != absent]


def _is_code(text: str) -> bool:
    return re.fullmatch("-?[0-9]{1,20}", text) is not None


def _codes_of(group: Group) -> list[int]:
    """The categories if they are all integers, and otherwise none."""
    categories = _categories_of(group)
    return list(map(int, categories)) if all(map(_is_code, categories)) else []


def example(
    theory: Rulebook, true: AbstractSet[str], known: Values | None = None
) -> dict[str, Value] | None:
    """A value for each feature such that just the `true` concepts of the `theory` are true.

    None where there is no such row: a range may be too narrow to hold a float64. `known` has the
    values of the columns that arithmetic reads.
    """
    values: dict[str, Value] = {}
    for group in (group for group in theory.groups if group.name not in theory.definitions):
        number = theory.numbers.get(group.name)
        values[group.name] = _number_in(number, true) if number else _category_in(group, true)
    try:
        values |= {name: float(value) for name, value in (known or {}).items() if value is not None}
        again = concepts_of(theory, {name: [value] for name, value in values.items()})[0]
    except (InputError, OverflowError):
        return None
    return values if again.tolist() == [name in true for name in theory.concepts] else None


def _number_in(number: Number, true: AbstractSet[str]) -> float | None:
    """A number with few digits in the range that the concepts give."""
    if number.missing in true:
        return None
    edges = {name: least_float(cut) for name, cut in number.cuts.items()}
    low = max((edge for name, edge in edges.items() if name in true), default=-math.inf)
    beyond = min((edge for name, edge in edges.items() if name not in true), default=math.inf)
    high = math.nextafter(beyond, -math.inf)
    edge = high if low == -math.inf else low
    for digits in range(17):
        near, step = round(edge, digits), 10.0**-digits
        for value in (near, round(near + step, digits), round(near - step, digits)):
            if low <= value <= high:
                return value + 0.0  # Not -0.0.
    return edge


def _category_in(group: Group, true: AbstractSet[str]) -> Value:
    chosen = next((name for name in group.concepts if name in true), None)
    if chosen == _blank_of(group):
        return None
    if chosen:
        return chosen.removeprefix(value_name(group.name, ""))
    # One that the model does not know: the next code, or else a word.
    if codes := _codes_of(group):
        return str(max(codes) + 1)
    other = "(other)"
    while other in _categories_of(group):
        other = f"({other})"
    return other
