"""Concepts that are given, not predicted: checked against their groups, and overridden."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cmr_model.core.arrays import Bools, Floats
from cmr_model.core.samples import Samples
from cmr_model.core.vocabulary import Vocabulary
from cmr_verify import Group, InputError


def as_samples(data: Any, names: Vocabulary, labelled: bool) -> Samples:
    """From an array, `Examples`, or a `Dataset` of inputs or of `(input, concepts, tasks)`."""
    if hasattr(data, "rows") and hasattr(data, "tasks"):
        return Samples.of(data)
    if not isinstance(data, pd.DataFrame | list | tuple) and not hasattr(data, "shape"):
        items = [data[at] for at in range(len(data))]
        whole = bool(items) and isinstance(items[0], tuple | list)
        data = [np.array(part) for part in zip(*items, strict=True)] if whole else [items]
        if labelled and len(data) == 3:
            return Samples(*data)
        data = data[0]
    if labelled:
        raise InputError("expected a table, Examples, or a Dataset of (input, concepts, tasks)")
    try:
        inputs = np.asarray(data, np.float32)
    except (TypeError, ValueError):
        raise InputError("the inputs must be a table, or an array of 0 and 1") from None
    unknown = (np.full((len(inputs), len(kind)), np.nan) for kind in (names.concepts, names.tasks))
    return Samples(inputs, *unknown)  # type: ignore[arg-type]


def given_concepts(samples: Samples, names: Vocabulary) -> Bools:
    """The inputs, if they are concepts that meet their groups: no proof is about others."""
    inputs = samples.inputs
    if not len(inputs):
        raise InputError("there are no examples")
    if inputs.shape[1:] != (len(names.concepts),):
        raise InputError(
            f"without an encoder, each input must be the {len(names.concepts)} concepts"
        )
    concepts: Bools = inputs == 1
    if np.count_nonzero(inputs) != np.count_nonzero(concepts):
        row, column = np.argwhere((inputs != 0) & ~concepts)[0]
        name, value = names.concepts[column], inputs[row, column]
        raise InputError(f'row {samples.rows[row]}: "{name}" is {value:g}, not 0 or 1')
    weights, least, most, owners = names.constraints
    sums = np.asarray(inputs, np.float32) @ weights
    if (broken := (sums < least) | (sums > most)).any():
        first = broken.any(0).argmax()
        _refuse(broken[:, first], "the concepts", samples, owners[first])
    return concepts


def overridden(concepts: Bools, values: Any, samples: Samples, names: Vocabulary) -> Bools:
    """With the concepts that a user sets, and the least change to the rest of their groups."""
    known = _known(values, concepts.shape, names)
    for flag, thresholds in names.missing_flags().items():
        missing, reached = known[:, flag] == 1, (known[:, thresholds] == 1).any(1)
        if (missing & reached).any():
            raise InputError(f'"{names.concepts[flag]}" is set, and so is one of its thresholds')
        known[reached, flag] = 0
        known[np.ix_(missing, thresholds)] = 0
    changed = np.where(np.isnan(known), concepts, known == 1)
    for group in names.groups:
        columns = [names.concept(name) for name in group.members]
        if not np.isnan(given := known[:, columns]).all():
            outcomes = _outcomes(group)
            clashes = (given == 0) @ outcomes.T + (given == 1) @ (1 - outcomes.T)
            _refuse(clashes.all(1), "the concepts set", samples, group)
            agreement = (2 * concepts[:, columns] - 1) @ outcomes.T
            changed[:, columns] = outcomes[np.where(clashes, -np.inf, agreement).argmax(1)]
    return changed


def _known(values: Any, shape: tuple[int, ...], names: Vocabulary) -> Floats:
    if isinstance(values, Mapping | pd.Series):
        known = np.full(shape, np.nan, np.float32)
        for name, value in values.items():
            if value not in (0, 1):
                raise InputError(f'"{name}" can be set to True or False, not {value!r}')
            known[:, names.concept(str(name))] = value
        return known
    known = np.asarray(values, np.float32).copy()
    if known.shape != shape:
        raise InputError(f"set_concepts has shape {list(known.shape)}, not {list(shape)}")
    if not (np.isnan(known) | (known == 0) | (known == 1)).all():
        raise InputError("a concept can be set to 0 or 1, or left at NaN")
    return known


def _outcomes(group: Group) -> Floats:
    """The values that a group's members may take together."""
    size = len(group.concepts)
    table = np.tri(size + 1, size, -1) if group.kind == "ordered" else np.eye(size + 1, size, -1)
    if group.missing:
        table = np.pad(table, (0, 1))
        table[-1, -1] = 1
    return table[1:] if group.kind == "exactly_one" else table


def _refuse(broken: Bools, what: str, samples: Samples, group: Group) -> None:
    if broken.any():
        row = samples.rows[broken][0]
        raise InputError(f'{what} of row {row} break the {group.kind} group "{group.name}"')
