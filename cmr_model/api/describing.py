"""What the model document says beside the requirements: the model, its data, and its groups."""

from contextlib import suppress
from typing import Any

import numpy as np

from cmr_model.api.fresh import Fresh
from cmr_model.api.recording import name_of, training_of
from cmr_model.api.rows import Options, data_sha256
from cmr_model.assurance.findings import ByGroup, Subject
from cmr_model.core import flags
from cmr_model.core.group_ratios import ratios_by
from cmr_model.core.vocabulary import names_of
from cmr_model.data.columns import Boolean, Categorical
from cmr_model.data.files import groups_beside
from cmr_model.data.layout import Layout
from cmr_model.data.sources import is_other_folder, is_source
from cmr_model.model.proofs import Attempt
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, Specification, column_of


def part_of_training(model: RuleModel, data: Data) -> str | None:
    """Whether the `data` is the `model`'s "train", "validation" or "test" file, or its "recipe"."""
    if is_other_folder(data):
        return "recipe"
    if not is_source(data) or (digest := data_sha256(data)) is None:
        return None
    split = training_of(model).split
    files = {part.sha256: name for name, part in (split.parts.items() if split else ())}
    return {**files, model.source.get("sha256"): "train"}.get(digest)


def subject(
    run: RuleModel | PathLike, model: RuleModel, data: Data, part: str | None, fresh: Fresh
) -> Subject:
    """The `model` of a `run`, and the `fresh` rows of `data`, which was this `part` of training."""
    schema, kind = model.reader.schema, str(model.settings.selector)
    if kind == "trees" and not model.learner.is_fitted_here:
        kind = "imported trees"
    names = model.vocabulary
    hidden = names.hidden_names(model.settings.hide)
    return Subject(
        name=None if isinstance(run, RuleModel) else name_of(run),
        kind=kind,
        perceives=model.parts.perceiver.predicts,
        columns=tuple(column.name for column in (schema.given if schema else ())),
        ignored=tuple(column.name for column in (schema.having("ignore") if schema else ())),
        hidden=tuple(dict.fromkeys(column_of(c) or c for c in names.concepts if c in hidden)),
        commands=tuple(model.provenance.get("commands", ())),
        data=name_of(data),
        part=part,
        may_have_served=fresh.may_have_served,
    )


def by_groups(
    model: RuleModel,
    specification: Specification,
    data: Data,
    layout: Options,
    attempt: Attempt,
    labels: Any,
    by: Any,
) -> tuple[ByGroup, ...]:
    """The rates of each decision, and of each label, by some columns.

    Args:
        model: It made the `attempt`.
        specification: Without `by`, the columns are those of categories that it wants a decision
            to be independent of, as far as the data can give them.
        data, layout: Where the rows came from, and how that is read.
        attempt, labels: The decisions on the rows, and their task labels.
        by: The name of a column, or several.
    """
    said, decided, known = attempt.said, attempt.decided, ~np.isnan(labels).any(1)

    def rates(column: str) -> ByGroup:
        numbers = np.asarray(said.rows, np.int64)
        values = np.array(groups_beside(data, column, Layout(**layout), numbers, flags.by), object)
        return ByGroup(
            column,
            ratios_by(values[decided], said.vocabulary, said.tasks[decided], values[~decided]),
            ratios_by(values[known], said.vocabulary, labels[known] == 1) if known.any() else None,
        )

    if by is not None:
        return tuple(map(rates, dict.fromkeys(names_of(by))))
    schema, found = model.reader.schema, []
    protected = specification.hidden(model.vocabulary.outline())
    for column in schema.having("concept") if schema else ():
        if isinstance(column, Categorical | Boolean) and {column.name, *column.names} & {
            *protected
        }:
            with suppress(InputError):  # A pipe, a column that is not there, or too many values.
                found.append(rates(column.name))
    return tuple(found)
