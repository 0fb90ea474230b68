"""`cmr_model.compare`."""

import os
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import rule_model
from cmr_model.core.errors import note
from cmr_model.core.evaluation import accuracy
from cmr_model.core.groups import rates_by
from cmr_model.data.files import groups_beside
from cmr_model.data.sources import can_be_read_again, is_source
from cmr_model.data.table import Layout
from cmr_model.model import sources
from cmr_model.model.base import Data
from cmr_model.model.comparison import Comparison, Side, compared
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


def compare(
    old: RuleModel | PathLike,
    new: RuleModel | PathLike,
    data: Data,
    *,
    by: str | None = None,
    held_out: bool = False,
    device: str = "cpu",
    **layout: Any,
) -> Comparison:
    """What a retraining did to the decisions on these rows, as `cmr-model compare` shows it.

    Each model is given as itself or as its folder. `held_out` takes the rows that neither saw.
    """
    models, layout = [rule_model(each, device=device) for each in (old, new)], layout_of(layout)
    is_path = isinstance(data, str | os.PathLike)
    if is_source(data) and not can_be_read_again(data) and not is_path:
        raise InputError("each model reads the data, and an open file can be read only once")
    if is_path and Path(data).is_fifo():
        raise InputError("each model reads the data, and a pipe can be read only once")
    parts = [_read(model, data, layout, held_out) for model in models]
    if is_path and Path(data).is_dir() and not np.array_equal(*(part.tasks for part in parts)):
        fact = "the recipe draws its test rows by the seed, and these models have different ones"
        raise InputError(fact, "save the same rows for both as an .npz file")
    numbers = reduce(np.intersect1d, (np.asarray(part.rows) for part in parts))
    if not len(numbers):
        raise InputError("--held-out: no row was held out of both trainings")
    parts = [
        part.take(np.intersect1d(part.rows, numbers, return_indices=True)[1]) for part in parts
    ]
    sides = [Side(m._rules, m.predict(part)) for m, part in zip(models, parts, strict=True)]
    found = compared(*sides)
    if not any(np.isnan(np.asarray(part.tasks)).all() for part in parts):
        first, second = (
            accuracy(side.said.tasks, part, side.said.vocabulary.exclusive)
            for side, part in zip(sides, parts, strict=True)
        )
        found = replace(found, accuracy=(first, second))
        if not held_out and any(sources.is_training_data(model, data) for model in models):
            warning = "a model was trained on rows of this file; --held-out leaves them out"
            found = replace(found, warnings=(*found.warnings, warning))
    if by is not None:
        values = groups_beside(data, by, Layout(**layout), numbers, "--by")
        groups = rates_by(values, sides[0].said), rates_by(values, sides[1].said)
        found = replace(found, by=by, groups=groups)
    note(*found.warnings)
    return found


def _read(model: RuleModel, data: Data, layout: sources.Options, held_out: bool) -> Any:
    """Every row, with whatever labels it has."""
    if held_out or (isinstance(data, str | os.PathLike) and Path(data).is_dir()):
        return sources.chosen(model, data, layout, held_out)[0]
    return model.read(data, **layout) if is_source(data) else model._labelled(data)
