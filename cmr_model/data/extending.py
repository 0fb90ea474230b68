"""A plain table with the concepts that a specification names, and its own values do not give."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal

import numpy as np

from cmr_model.core import flags
from cmr_model.data.columns import Categorical, Column, Numeric, Valued, as_cuts
from cmr_model.data.derived import Derived
from cmr_model.data.spellings import PERCENT, identity
from cmr_model.data.spreads import quantile_cuts
from cmr_model.data.training import TrainingTable
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, Definition, Lacking, Specification, some_of


def extended(data: TrainingTable, specification: Specification) -> TrainingTable:
    """With the specification's blanks, categories, derived numbers and cuts."""
    lacking = specification.lacking(data.schema.vocabulary().outline())
    data = _with_values(data, lacking)
    if lacking.named:  # An expression that has a name needs no number of its own.
        data = _with_derived(data, lacking.named)
        data = data.with_cuts({name: _guessed_cuts(data, name) for name in lacking.named})
        data = replace(data, open=(*data.open, *lacking.named))
        lacking = specification.lacking(data.schema.vocabulary().outline())
    data = _with_derived(data, lacking.unnamed)
    data = data.keeping(specification.cuts(data.schema.vocabulary().outline()))
    data = replace(data, notes=(*data.notes, *_shares_for_percentages(data)))
    return data.with_cuts(dict.fromkeys(lacking.unnamed, ()))


def _shares_for_percentages(data: TrainingTable) -> Iterator[str]:
    """A note on each limit that looks as if 0.15 had been written for 15%."""
    for column in data.schema.having("concept"):
        if isinstance(column, Numeric) and column.unit == PERCENT:
            small = [cut.value for cut in data.kept.get(column.name, ()) if 0 < abs(cut.value) < 1]
            if small and np.nanmedian(abs(data.numbers(column.name))) > 1:
                yield (
                    f'column "{column.name}" is in percent, so the limit {small[0]} means '
                    f"{small[0]}%; for {(100 * small[0]).normalize():f}%, write that number"
                )


def _with_values(data: TrainingTable, lacking: Lacking) -> TrainingTable:
    columns, notes = [], []
    for column in data.schema.columns:
        if isinstance(column, Valued) and column.name in lacking.blanks:
            column = replace(column, missing=True)
        if isinstance(column, Categorical) and (values := lacking.values.get(column.name)):
            _require_new(column, values, data.schema.missing_values)
            column = replace(column, values=(*column.values, *values))
            notes.append(
                f'column "{column.name}" has no row with {some_of(values)}: '
                "the model knows those values from the requirements alone"
            )
        columns.append(column)
    schema = replace(data.schema, columns=tuple(columns))
    return replace(data, schema=schema, notes=(*data.notes, *notes))


def _require_new(column: Categorical, values: list[str], missing: tuple[str, ...]) -> None:
    """A value that the reader takes for something else would be true of no row."""
    for at, value in enumerate(values):
        if value in missing or not value.strip():
            hint = (
                f"write missing({column.name}), or if it is a category, pass "
                f"{flags.not_missing(value)}"
            )
            raise column.refusal(f'a requirement names "{value}", which stands for no value', hint)
        earlier = (each for each in values[:at] if identity(each) == identity(value))
        if same := column.value_of(value) or next(earlier, None):
            fact = f'a requirement names "{value}", which is read as "{same}"'
            raise column.refusal(fact, "spell it that way")
        if replace(column, values=(*column.values, value)).value_of(value.strip()) != value:
            raise InputError(f'no cell of column "{column.name}" could be read as "{value}"')


def _with_derived(data: TrainingTable, definitions: Mapping[str, Definition]) -> TrainingTable:
    """Each has one provisional cut. It takes the place of an ignored column of its name."""
    columns: list[Column] = [c for c in data.schema.columns if c.name not in definitions]
    for name, definition in definitions.items():
        if name in (each.name for each in data.schema.columns if each.role != "ignore"):
            raise InputError(f'the table has a column "{name}"', "give the number another name")
        columns.append(
            Derived(name, "concept", cuts=(Cut(Decimal(0)),), definition=str(definition))
        )
    return replace(data, schema=replace(data.schema, columns=tuple(columns)))


def _guessed_cuts(data: TrainingTable, name: str) -> tuple[Cut, ...]:
    numbers = data.numbers(name)
    return as_cuts([0] if np.isnan(numbers).all() else quantile_cuts(numbers))
