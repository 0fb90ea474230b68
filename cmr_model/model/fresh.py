"""The labelled rows that a model may be judged or calibrated on: those that it has not used."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.assurance.fingerprints import Seen, digests_of
from cmr_model.core.errors import note
from cmr_model.data.beside import clusters_of
from cmr_model.data.files import shown_cells
from cmr_model.data.sources import can_be_read_again, holds_arrays, is_source
from cmr_model.data.table import Layout, rows_in_words
from cmr_model.model import sources
from cmr_model.model.base import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError

_DEPENDENT = {
    "gtsrb": "GTSRB's rows are frames of the same signs",
    "cebab": "CEBaB's rows are edits of the same reviews",
    "celeba": "CelebA's rows are photographs of the same people",
}
_UNKNOWN = "it cannot tell whether these rows served to train or select the model"


@dataclass(frozen=True)
class Fresh:
    """Native rows, what to warn of, and why they are not independent where that is known."""

    rows: Any
    warnings: tuple[str, ...]
    nominal: str | None


def fresh_rows(
    model: RuleModel,
    data: Data,
    layout: sources.Options,
    held_out: bool,
    cluster: Any,
    calibrated: bool = False,
) -> Fresh:
    """A recipe's test set, or the data's rows with or without a target.

    If `calibrated`, the rows of the model's calibration are used up too.
    """
    model._require_trained()
    is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
    if held_out or is_folder:
        rows, _ = sources.chosen(model, data, layout, held_out, labelled=True)
    elif is_source(data):
        if sources.is_training_data(model, data):
            hint = "use other rows, or pass --held-out for those that training left out"
            raise InputError("the model was trained on rows of this data", hint)
        rows = model.read(data, **layout)
    else:
        rows = data
    rows, is_split = model._labelled(rows), held_out or is_folder
    warnings = list(_require_unused(model._seen, rows, "train or select", is_split))
    if not is_split and model._concepts_given:
        warnings.append(f"{_UNKNOWN}: it is not the training file, but concepts repeat by chance")
    elif not is_split and not (model._seen.complete and hasattr(rows.inputs, "shape")):
        why = (
            "they are a Dataset" if model._seen.complete else "the run has no full record of those"
        )
        warnings.append(f"{_UNKNOWN}: {why}")
    kept = np.ones(len(rows), bool)
    if cluster is not None:
        clusters = partial(clusters_of, data, cluster, Layout(**layout))
        kept = _one_of_each(clusters(np.asarray(rows.rows)))
        if held_out and not is_folder and isinstance(cluster, str):
            numbers = np.asarray(model.read(data, **layout).rows)
            _require_whole(clusters(numbers), np.isin(numbers, np.asarray(rows.rows)))
    if calibrated and (calibration := model.calibration):
        if not calibration.seen.complete:
            warnings.append("it cannot tell whether these rows served to calibrate the model")
        if (served := calibration.own_rows(rows)) is not None:
            kept &= ~served
            if not kept.any():
                hint = "use other rows, or calibrate on a part of them with --share"
                raise InputError("these rows served to calibrate the model", hint)
            warnings.append(f"left out: the {calibration.rows:,} rows of the calibration")
        else:
            warnings += _require_unused(calibration.seen, rows, "calibrate", False)
    rows = rows if kept.all() else rows.take(np.flatnonzero(kept))
    nominal = _DEPENDENT.get(model.source.get("recipe", "")) if cluster is None else None
    own = Seen().adding(None if model._concepts_given else rows)
    if not own.identifies and model._seen.is_beyond_chance(own.repeated, own.rows):
        nominal = f"{own.repeated:,} of {own.rows:,} rows have the very input of another"
        warnings.append(f"{nominal}, so they are not independent: keep one of each")
    note(*warnings)
    return Fresh(rows, tuple(warnings), nominal)


def originals(model: RuleModel, data: Data, layout: sources.Options, rows: Any) -> dict[int, Any]:
    """By its number, each row's input as a person would see it: an array, a text or a path."""
    numbers = np.asarray(rows.rows).tolist()
    is_table = can_be_read_again(data) and not holds_arrays(data)
    if is_table and (cells := shown_cells(data, model.preprocessing, Layout(**layout), numbers)):
        return cells
    inputs = (rows.inputs[at] for at in range(len(rows)))
    return {n: each for n, each in zip(numbers, inputs, strict=True) if hasattr(each, "shape")}


def _require_unused(seen: Seen, rows: Any, use: str, is_split: bool) -> Iterator[str]:
    """In a split that training made, a few equal inputs are the data's own repeats."""
    digests = digests_of(rows) if len(seen.digests) else None
    if digests is None or not (matches := seen.matches(digests)).any():
        return
    count, which = int(matches.sum()), rows_in_words(np.asarray(rows.rows)[matches].tolist())
    fact = f"{count:,} of {len(rows):,} rows have an input that served to {use} the model"
    if (seen.identifies and not is_split) or seen.is_beyond_chance(count, len(rows)):
        raise InputError(f"{fact}: {which}", "take them out: a figure that rests on them is biased")
    yield f"{fact}. Inputs repeat in this data, so it cannot tell whether they are the same rows"


def _require_whole(clusters: Any, held_out: Any) -> None:
    """Training splits by row, and so may have seen a held-out row's cluster."""
    if shared := len(np.intersect1d(clusters[held_out], clusters[~held_out])):
        raise InputError(
            f"{shared:,} of the clusters of the held-out rows also have rows that served to train",
            "set whole clusters aside in a file of their own, and train on the rest",
        )


def _one_of_each(clusters: Any) -> Any:
    """Drawn with no regard to the rows, and the same each time."""
    order = np.random.default_rng(0).permutation(len(clusters))
    first = np.unique(clusters[order], return_index=True)[1]
    return np.isin(np.arange(len(clusters)), order[first])
