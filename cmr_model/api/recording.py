"""Keeping what `train` has found out with the model, and getting it back for `assure`."""

import os
from pathlib import Path
from typing import Any

from cmr_model.api.problems import PlainTable, Source
from cmr_model.api.rows import data_sha256
from cmr_model.assurance.record import Comparison, Cost, Part, Split, Training, recall
from cmr_model.core.problem import Problem
from cmr_model.data.choices import NO_CLUSTER
from cmr_model.data.sources import is_source, source_name
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify.toolkit import sha256


def record(
    model: RuleModel, source: Source, problem: Problem[Any], table: PlainTable | None, seed: int
) -> None:
    """Give a `model` that has just been trained its record.

    Args:
        model: With its `enforcement` and its `alternative`, if it has them.
        source: What it was trained on.
        problem: The rows that it learned from and was scored on.
        table: For a plain table, all the rows, of which the `problem` may have a sample.
        seed: That of the split.
    """
    parts = {"train": problem.train, "validation": problem.validation, "test": problem.test}
    sizes = table.sizes if table else {name: len(part) for name, part in parts.items() if part}
    schema, time = model.reader.schema, source.choices.time
    cluster = source.choices.cluster or (schema.cluster if schema else None)
    split = Split(
        data=name_of(source.data),
        parts={name: _part(source, name, sizes[name]) for name in parts if name in sizes},
        learned_from=len(problem.train),
        seed=int(seed),
        time=time,
        cluster=cluster if cluster not in ("", NO_CLUSTER) and not time else None,
    )
    done, plain = model.enforcement, model.alternative
    cost = None
    if done:
        cost = Cost(done.accuracy_before, done.accuracy_after, done.examples, done.measured_on)
    comparison = plain and Comparison(*(getattr(plain, name) for name in Comparison._fields))
    known = Training("current", split, cost, comparison)
    model.training_record = known.stored(_state(model), len(model.history))


def training_of(model: RuleModel) -> Training:
    """What the `model`'s record says of it as it is now."""
    return recall(model.training_record, _state(model), len(model.history))


def name_of(data: Data) -> str:
    """What a run or a page calls some `data`. Folders are left out, since these get shared."""
    if isinstance(data, str | os.PathLike):
        return Path(source_name(data)).name or Path(data).resolve().name
    return "a table passed in Python" if is_source(data) else "rows passed in Python"


def _state(model: RuleModel) -> str:
    return sha256(model.sha256() + (model.specification.sha256 if model.specification else ""))


def _part(source: Source, name: str, rows: int) -> Part:
    if source.data_dir is not None:
        return Part(rows, "recipe")
    if name == "train":
        return Part(rows, "rest")
    if (own := getattr(source, name)) is not None:
        return Part(rows, "given", name_of(own), data_sha256(own))
    return Part(rows, "latest" if source.choices.time else "drawn")
