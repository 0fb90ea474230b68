"""The inputs of a finding, as ranges and values: `18 <= age < 21, job == salaried`."""

import re
from collections.abc import Iterator, Mapping

from cmr_verify.analysis.results import Finding
from cmr_verify.logic.printing import format_literal
from cmr_verify.reports.ranges import number_of, range_text
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import DECIMAL, column_of, missing_name, value_name


def with_input(finding: Finding, rulebook: Rulebook) -> Finding:
    """A `finding` about the `rulebook`, with its essential values in words if it has any."""
    if finding.essential is None:
        return finding
    columns: dict[str, dict[str, bool]] = {}
    for name, value in finding.essential.items():
        number = number_of(name, rulebook)
        columns.setdefault(number.name if number else column_of(name) or name, {})[name] = value
    said = (text for name, values in columns.items() for text in _said(name, values, rulebook))
    return finding._replace(input=", ".join(said) or "any")


def _said(column: str, values: Mapping[str, bool], rulebook: Rulebook) -> Iterator[str]:
    number, prefix, shown = (
        rulebook.numbers.get(column),
        value_name(column, ""),
        format_name(column),
    )
    blank = number.missing if number else missing_name(column)
    # A range leaves out the cuts of a missing number, which only a declared `missing` settles.
    is_loose = values.get(blank or "") and blank not in rulebook.group_of
    if number and not is_loose and (text := range_text(number, values)):
        yield text
        values = {name: values[name] for name in values if not number_of(name, rulebook)}
    excluded = []
    for name, value in values.items():
        if name == blank:
            yield f"{shown} is {'' if value else 'not '}missing"
        elif not name.startswith(prefix):
            yield format_literal(name, value)
        elif value:
            yield f"{shown} == {_value(name.removeprefix(prefix))}"
        else:
            excluded.append(_value(name.removeprefix(prefix)))
    if excluded[1:]:
        yield f"{shown} not in [{', '.join(excluded)}]"
    elif excluded:
        yield f"{shown} != {excluded[0]}"


def _value(text: str) -> str:
    return text if re.fullmatch(DECIMAL, text) else format_name(text)
