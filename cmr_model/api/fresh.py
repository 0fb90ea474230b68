"""The rows that a bound may rest on: unused so far, and independent of each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cmr_model.api.rows import Options, chosen_rows, clusters_of, is_training_data
from cmr_model.assurance.fingerprints import Seen, digests_of
from cmr_model.core import flags
from cmr_model.core.arrays import Bools, Indices
from cmr_model.core.errors import note
from cmr_model.data.choices import NO_CLUSTER
from cmr_model.data.clusters import joined, sources
from cmr_model.data.columns import Image
from cmr_model.data.files import row_clusters
from cmr_model.data.layout import Layout
from cmr_model.data.sources import is_other_folder, is_source
from cmr_model.data.table import rows_in_words
from cmr_model.model.reader import Data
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
    """Labelled rows, and what to warn of.

    Attributes:
        cluster: What they were drawn from, one row of each, if any belonged together.
        nominal: Why they are not independent all the same, where that is known.
    """

    rows: Any
    warnings: tuple[str, ...]
    cluster: str | None
    nominal: str | None

    @property
    def may_have_served(self) -> bool:
        """Whether it is unknown if the rows served in training."""
        return any(each.startswith(_UNKNOWN) for each in self.warnings)


def fresh_rows(
    model: RuleModel,
    data: Data,
    layout: Options,
    held_out: bool,
    cluster: Any,
    calibrated: bool = False,
) -> Fresh:
    """A recipe's test set, or those rows of the data that have served no other purpose.

    If `calibrated`, the rows of the model's calibration are used up too.
    """
    model.require_trained()
    is_folder = is_other_folder(data)
    is_own = is_source(data) and not is_folder and is_training_data(model, data)
    warnings: list[str] = []
    if is_own and not held_out:
        held = len(model.source["test_rows"].split())
        if not held:
            raise InputError("the model was trained on all rows of this data", "use other rows")
        warnings.append(f"this is the training data: only its {held:,} held-out rows are used")
    is_split = held_out or is_folder or is_own
    if is_split:
        rows = chosen_rows(model, data, layout, True, labelled=True)[0]
    else:
        rows = model.read(data, **layout) if is_source(data) else data
    rows = model.labelled(rows)
    kept = unused_rows(model, rows, warnings)
    if not is_split and not model.parts.perceiver.predicts:
        warnings.append(f"{_UNKNOWN}: it is not the training file, but concepts repeat by chance")
    elif not is_split and not (model.seen.complete and hasattr(rows.inputs, "shape")):
        why = "they are a Dataset" if model.seen.complete else "the run has no full record of those"
        warnings.append(f"{_UNKNOWN}: {why}")
    if cluster is None and is_own:
        cluster = model.source.get("cluster")
    elif is_own and isinstance(cluster, str) and cluster != NO_CLUSTER:
        _require_whole(model, data, layout, rows, cluster)
    title = None
    clusters = (
        None if is_folder and cluster is None else clusters_of(model, data, layout, rows, cluster)
    )
    if cluster is None and _reads_pictures(model) and (digests := digests_of(rows)) is not None:
        clusters = joined(clusters, sources(digests))  # Different files may hold the same picture.
    if clusters is not None:
        schema = model.reader.schema
        named = (
            cluster if isinstance(cluster, str) else schema and cluster is None and schema.cluster
        )
        title, drawn = named or "cluster", _one_of_each(clusters)
        if cluster is None:
            warnings.append(
                f"{len(rows):,} rows are copies or share a source: one is drawn from each of their "
                f"{drawn.sum():,} clusters. {flags.cluster(NO_CLUSTER)} takes them all"
            )
        kept &= drawn
    if calibrated:
        kept &= _uncalibrated(model, rows, warnings)
    if not kept.any():
        hint = (
            "use other rows" + f", or calibrate on a part of them with {flags.share}" * calibrated
        )
        raise InputError(f"no row is left: {warnings[-1]}", hint)
    rows = rows if kept.all() else rows.take(np.flatnonzero(kept))
    nominal = _DEPENDENT.get(model.source.get("recipe", "")) if title is None else None
    own = Seen().adding(rows if model.parts.perceiver.predicts else None)
    if not own.identifies and model.seen.is_beyond_chance(own.repeated, own.rows):
        nominal = f"{own.repeated:,} of {own.rows:,} rows have the very input of another"
        warnings.append(f"{nominal}, so they are not independent: keep one of each")
    note(*warnings)
    return Fresh(rows, tuple(warnings), title, nominal)


def unused_rows(model: RuleModel, rows: Any, warnings: list[str]) -> Bools:
    """The `rows` that did not serve in training. What is left out is added to the `warnings`."""
    return _unused(model, model.seen, rows, "train or select", warnings)


def _reads_pictures(model: RuleModel) -> bool:
    schema = model.reader.schema
    return schema is not None and any(isinstance(each, Image) for each in schema.having("input"))


def _unused(model: RuleModel, seen: Seen, rows: Any, use: str, warnings: list[str]) -> Bools:
    """The rows that have not served. Where few inputs are possible, a match may be chance."""
    digests, everything = digests_of(rows) if len(seen.digests) else None, np.ones(len(rows), bool)
    if digests is None or not (matches := seen.matches(digests)).any():
        return everything
    count, which = int(matches.sum()), rows_in_words(np.asarray(rows.rows)[matches].tolist())
    fact = f"{count:,} of {len(rows):,} rows have an input that served to {use} the model"
    if seen.identifies or _reads_pictures(model) or seen.is_beyond_chance(count, len(rows)):
        warnings.append(f"{fact}, and are left out: {which}")
        return ~matches
    warnings.append(f"{fact}. Inputs repeat in this data, so they may be other rows, and are kept")
    return everything


def _uncalibrated(model: RuleModel, rows: Any, warnings: list[str]) -> Bools:
    calibration = model.calibration
    assert calibration is not None
    if not calibration.seen.complete:
        warnings.append("it cannot tell whether these rows served to calibrate the model")
    if (served := calibration.own_rows(rows)) is None:
        return _unused(model, calibration.seen, rows, "calibrate", warnings)
    warnings.append(f"left out: the {calibration.rows:,} rows that served to calibrate the model")
    return ~served


def _require_whole(model: RuleModel, data: Data, layout: Options, rows: Any, cluster: str) -> None:
    """Training may have split by another column, and so have seen a held-out row's cluster."""
    numbers = np.asarray(model.read(data, **layout).rows)
    clusters = row_clusters(data, None, Layout(**layout), numbers, cluster)
    held = np.isin(numbers, np.asarray(rows.rows))
    if clusters is not None and (shared := len(np.intersect1d(clusters[held], clusters[~held]))):
        raise InputError(
            f"{shared:,} of the clusters of the held-out rows also have rows that served to train",
            f"train with {flags.cluster(cluster)}",
        )


def _one_of_each(clusters: Indices) -> Bools:
    """Drawn with no regard to the rows, and the same each time."""
    order = np.random.default_rng(0).permutation(len(clusters))
    first = np.unique(clusters[order], return_index=True)[1]
    return np.isin(np.arange(len(clusters)), order[first])
