"""A table's columns as the features of trees that were fitted elsewhere."""

from cmr_model.core import flags
from cmr_model.data.columns import Boolean, Categorical, Numeric, Valued
from cmr_model.data.numbers import Notation, read_numbers
from cmr_model.data.spellings import truth
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, Feature, some_of


def feature_column(table: Table, name: str, feature: Feature, cuts: tuple[Cut, ...]) -> Valued:
    """The column `name`, with all that the trees ask of their `feature`, and any more `cuts`."""
    cells, missing = table.values(name), feature.missing is not None
    if feature.categories is not None:
        return _categories(table, name, feature.categories, missing)
    splits_in_two = all(cut.reached(1.0) and not cut.reached(0.0) for cut in feature.cuts)
    is_yes_or_no = cells.distinct < 20 and None not in map(truth, cells.tally())
    if splits_in_two and is_yes_or_no and not cuts:
        return Boolean(name, "concept", missing)
    try:
        mark = read_numbers(table, name, Notation()).mark
    except InputError as error:
        hint = "the trees read it as a number: give the table the values that they were fitted on"
        raise InputError(error.message, hint) from None
    return Numeric(
        name, "concept", missing, (*feature.cuts, *cuts), decimal=mark, of_trees=True, stated=cuts
    )


def _categories(table: Table, name: str, known: tuple[str, ...], missing: bool) -> Categorical:
    """A value that the trees do not know gets a concept too, for a policy to name."""
    if clashing := [value for value in known if value in table.missing]:
        fact = f'the trees have "{clashing[0]}" as a category of {name}, and here it is no value'
        raise InputError(fact, f"pass {flags.not_missing(clashing[0])}")
    column, cells = Categorical(name, "concept", missing, known), table.values(name)
    counts = cells.tally()
    others = [text for text in counts if column.value_of(text) is None]
    if 2 * sum(counts[text] for text in others) > cells.present.sum():
        raise InputError(
            f'column "{name}" mostly has values that the trees do not know: {some_of(others, 5)}',
            f"they know {some_of(known, 5)}; give the table the values that they were fitted on",
        )
    return Categorical(name, "concept", missing, (*known, *sorted(others)))


def concepts_for(feature: Feature, column: Valued) -> dict[str, list[str]]:
    """For each concept of the trees' `feature`, the concept of the `column` that it is, if any."""
    own: list[str]
    if isinstance(column, Boolean):
        own = [column.name] * len(feature.cuts)
    elif feature.categories is None:
        own = [cut.name(column.name) for cut in feature.cuts]
    else:
        own = list(column.names[: len(feature.categories)])
    found = {theirs: [ours] for theirs, ours in zip(feature.group.concepts, own, strict=False)}
    return found | ({feature.missing: list(column.missing_names)} if feature.missing else {})
