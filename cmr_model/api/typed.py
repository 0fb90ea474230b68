"""What rules typed by hand need of a table that is about to be trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import Valued
from cmr_model.data.training import TrainingTable
from cmr_verify.toolkit import Cut, TypedRule


def with_cuts_of(
    rules: Sequence[TypedRule], names: Vocabulary, cuts: Mapping[str, set[Cut]]
) -> dict[str, set[Cut]]:
    """These `cuts`, and those that the `rules` need of the numbers among the `names`."""
    numbers, found = names.outline().numbers, dict(cuts)
    for name, cut in (each for typed in rules for each in typed.cuts):
        if name in numbers:
            found[name] = {cut, *found.get(name, ())}
    return found


def suited_to(rules: Sequence[TypedRule], data: TrainingTable) -> TrainingTable:
    """A plain table with the cuts of the `rules`, which takes a blank where they ask about one."""
    if not rules:
        return data
    blanks = {name for typed in rules for name in typed.blanks}
    columns = tuple(
        replace(each, missing=True)
        if isinstance(each, Valued) and each.role == "concept" and each.name in blanks
        else each
        for each in data.schema.columns
    )
    data = replace(data, schema=replace(data.schema, columns=columns))
    return data.with_cuts(with_cuts_of(rules, data.schema.vocabulary(), {}), keep=True)
