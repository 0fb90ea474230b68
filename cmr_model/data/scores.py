"""The scores of a classifier that runs elsewhere: which class each column is for, and its scale."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cmr_model.core import flags
from cmr_model.data.columns import Boolean, Categorical, Column, Score
from cmr_model.data.numbers import read_numbers
from cmr_model.data.quantities import plain
from cmr_model.data.schema import Schema
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import some_of, value_name


def with_scores(schema: Schema, table: Table, classes: Mapping[str, str | None]) -> Schema:
    """With these columns as scores. `classes` has the class that the user named for each."""
    targets = schema.labels("target")
    if len(targets) != 1 or not isinstance(target := targets[0], Boolean | Categorical):
        raise InputError(f"{flags.scores} is for one target, whose values are classes")
    is_alone = len(classes) == 1
    found = [_for_its_class(name, given, target, is_alone) for name, given in classes.items()]
    scored = {(each.task, each.against) for each in found}
    if len(scored) < len(found):
        raise InputError(f"two of the scores {some_of(classes)} are for the same class", _naming())
    lacking = [task for task in target.names if (task, False) not in scored]
    if len(target.names) > 2 and lacking:
        raise InputError(
            f"{flags.scores} has no column for {some_of(lacking)}", "give one for each class"
        )
    numbers = {name: read_numbers(table, name) for name in classes}
    logit = _are_logits(np.column_stack([each.values for each in numbers.values()]), list(classes))
    scores: dict[str, Column] = {
        each.name: replace(each, logit=logit, decimal=numbers[each.name].mark) for each in found
    }
    return replace(schema, columns=tuple(scores.get(each.name, each) for each in schema.columns))


def _for_its_class(
    name: str, given: str | None, target: Boolean | Categorical, is_alone: bool
) -> Score:
    if isinstance(target, Boolean):
        return Score(name, "score", target.name)
    value = _class_in(name, target) if given is None else target.value_of(given)
    if given is not None and value is None:
        raise InputError(
            f'{flags.scores}: "{given}" is no class', f"those are {some_of(target.values)}"
        )
    if value is None and is_alone:
        value = target.positive or None
    if value is None:
        fact = (
            f'{flags.scores}: nothing says which of {some_of(target.values)} column "{name}" is for'
        )
        raise InputError(fact, f"write it as {flags.scores(name + '=' + target.values[-1])}")
    if target.positive in ("", value):
        return Score(name, "score", value_name(target.name, value))
    if len(target.values) > 2:
        fact = (
            f'with {flags.positive}, the one score is that of "{target.positive}", not of "{value}"'
        )
        raise InputError(fact, f"to give a score for each class, leave {flags.positive} out")
    return Score(name, "score", target.names[0], against=True)


def _class_in(name: str, target: Categorical) -> str | None:
    """The class that a name such as `p_yes` ends in. The 1 of `score_1` may be a mere number."""
    ending = (
        value
        for value in target.values
        if re.search(rf"(^|[\W_]){re.escape(value)}\W?$", name, re.IGNORECASE)
    )
    found = max(ending, key=len, default=None)
    if found and re.search(rf"(^|[\W_])(no|not|non)[\W_]{re.escape(found)}\W?$", name, re.I):
        raise InputError(
            f'{flags.scores}: column "{name}" may be for "{found}", or against it', _naming()
        )
    return found


def _are_logits(values: np.ndarray, names: list[str]) -> bool:
    """Of one column, the scale says where yes begins. So one that is in doubt is refused."""
    present = values[~np.isnan(values)]
    low, high = float(present.min(initial=0)), float(present.max(initial=0))
    if low >= 0 and high <= 1:
        return False
    if len(names) == 1 and not low < 0 < high:
        span = f"from {plain(float(present.min()))} to {plain(float(present.max()))}"
        raise InputError(
            f'{flags.scores}: column "{names[0]}" runs {span}, so it is no probability or logit',
            "give a probability from 0 to 1, or subtract your cut-off, so that yes begins above 0",
        )
    return True


def _naming() -> str:
    return f"name the class of each, as in {flags.scores('p1=yes')}"
