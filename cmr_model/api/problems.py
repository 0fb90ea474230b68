"""From what `train` is given to a problem with its splits."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.api.baseline import Features
from cmr_model.api.kinds import KINDS, Kind
from cmr_model.api.rows import describe_data
from cmr_model.api.typed import suited_to, with_cuts_of
from cmr_model.core.arrays import Indices
from cmr_model.core.errors import note
from cmr_model.core.given_splits import split_as_given
from cmr_model.core.problem import Problem
from cmr_model.core.samples import Samples
from cmr_model.core.splits import split_twice
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data import features, files
from cmr_model.data.choices import Choices
from cmr_model.data.columns import Categorical, Numeric, Valued
from cmr_model.data.extending import extended
from cmr_model.data.files import read_training
from cmr_model.data.schema import Schema
from cmr_model.data.sources import holds_arrays
from cmr_model.data.table import Layout
from cmr_model.data.training import TrainingTable, screen
from cmr_model.learn.classifiers.boosting import MOST_VALUES
from cmr_model.learn.classifiers.importing import Foreign, Imported
from cmr_model.learn.search.rows import MOST_ROWS
from cmr_model.learn.search.tables import encoded, to_search, with_used_cuts
from cmr_model.model.base import Model
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_model.rule_list import RuleListModel
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, PathLike, Specification, TypedRule, missing_name

_Parts = tuple[Samples, Samples | None, Samples | None]  # to train, validate and test on


class PlainTable:
    """A table whose columns are the concepts. It is split first, and then cut by its labels.

    `problem` has the many cuts that a search chooses among, and `settled` the few that stay.
    """

    def __init__(
        self,
        data: TrainingTable,
        divide: Callable[[Samples], _Parts],
        seed: int,
        for_trees: bool = False,
        imported: Imported | None = None,
    ) -> None:
        self.imported = imported
        nothing = np.empty((len(data), 0), np.float32)
        positions = Samples(np.arange(len(data))[:, None], nothing, data.tasks(), data.table.rows)
        rest, validation, test = divide(positions)
        parts = {"train": rest, "validation": validation, "test": test}
        self._data, self._rows = data, {name: p.inputs[:, 0] for name, p in parts.items() if p}
        self._wide, self._searched = to_search(data.take(rest.inputs[:, 0]), seed, None, for_trees)
        self._notes = [*data.notes, *self._searched.notes, *screen(data.table, data.schema)]

    def problem(self, with_test: bool) -> Problem[Samples]:
        """For a rule list. With so many cuts, a large table's test rows are worth leaving out."""
        data = replace(self._data, schema=self._wide.schema)
        parts = self._parts(data, ["validation", "test"] if with_test else ["validation"])
        return replace(self._searched, notes=tuple(self._notes), **parts)

    def settled(self, model: RuleModel) -> Samples | None:
        """Let a trained model forget the cuts that it has no use for, and give the test rows."""
        data = with_used_cuts(self._data, self._wide, model.parts.concepts_read)
        model.narrow(data.schema)
        said = len(self._notes)
        test: Samples | None = self._parts(data, ["test"]).get("test")
        note(*self._notes[said:])
        return test

    def for_network(self, settings: dict[str, Any]) -> Problem[Samples]:
        """All rows, with the cuts that a rule list of these settings would use."""
        data = self._data
        if self._wide.schema != data.schema:
            scout = RuleListModel.for_problem(self._searched, **settings)
            scout.add_label_classes(self._searched.train)
            data = with_used_cuts(
                data, self._wide, scout.fit(self._searched.train).parts.concepts_read
            )
        parts = self._parts(data, list(self._rows))
        stored = {"schema": data.schema.to_json()}
        notes = tuple(self._notes)
        return Problem(data.schema.vocabulary(), **parts, preprocessing=stored, notes=notes)

    def features(self, part: str) -> Features:
        """The raw columns of the "test" rows, or of as many "train" rows as a search takes."""
        rows = self._rows[part]
        if part == "train" and len(rows) > MOST_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))
        data = self._data.take(rows)
        columns, values = [c for c in data.schema.given if isinstance(c, Valued)], []
        for column in columns:
            if isinstance(column, Numeric):
                values.append(data.numbers(column.name))
            elif isinstance(column, Categorical):
                codes = column.match(data.table)
                values.append(np.where((codes < 0) | (codes >= MOST_VALUES), np.nan, codes))
            else:
                present = data.table.values(column.name).present
                values.append(np.where(present, column.read(data.table)[:, 0], np.nan))
        names, kinds = [c.name for c in columns], [isinstance(c, Categorical) for c in columns]
        return Features(np.column_stack(values), data.tasks(), names, kinds)

    def _parts(self, data: TrainingTable, names: list[str]) -> dict[str, Any]:
        parts = {name: encoded(data.take(self._rows[name])) for name in names if name in self._rows}
        notes = (text for part in parts.values() for text in part.notes)
        self._notes = list(dict.fromkeys([*self._notes, *notes]))
        return {name: part.train for name, part in parts.items()}


def to_specification(
    data: TrainingTable, specification: Specification | None, foreign: Foreign | None
) -> tuple[TrainingTable, Imported | None]:
    """The table with the concepts of any specification, and any trees over its concepts.

    A classifier that is given chooses no cuts, so its table needs no more.
    """
    named = frozenset[str]()
    if specification:
        data = extended(data, specification)
        premises = specification.premises(data.schema.vocabulary().outline())
        named = premises.concepts
        blanks = {name for each in data.schema.labels("concept") for name in each.missing_names}
        named = named - blanks | specification.quoted  # `age < 18` names no blank of its own.
        named |= {missing_name(name) for file in premises.files for name in file.blanks_named}
    if foreign or data.schema.scores:
        data = replace(data, open=())
    return foreign.suited(data, named) if foreign else (data, None)


@dataclass(frozen=True)
class Source:
    """A user's data and how to read it, or with `data_dir` the name of a recipe."""

    data: Data
    data_dir: PathLike | None = None
    choices: Choices = field(default_factory=Choices)
    layout: Layout = field(default_factory=Layout)
    schema: PathLike | None = None
    test_fraction: float | None = None
    validation_fraction: float | None = None
    split: str | None = None
    selector_from: Any = None
    specification: Specification | None = None  # its numbers become cuts
    _typed: tuple[TypedRule, ...] = field(default=(), compare=False)  # and so do theirs

    def __post_init__(self) -> None:
        if self.split and self.test_fraction is not None:
            raise InputError("--split and --test-fraction each say which rows to test on")
        if self.split and self.split not in self.choices.ignore and not holds_arrays(self.data):
            ignored = replace(self.choices, ignore=(*self.choices.ignore, self.split))
            object.__setattr__(self, "choices", ignored)

    def problem(self, kind: Kind, seed: int) -> Problem[Any]:
        """The recipe, or the data as this kind of model reads it, with its splits."""
        self._require_no_stray_recipe(kind)
        if self.data_dir is not None:
            if replace(self, data=None, specification=None) != Source(None, self.data_dir):
                fact = "a recipe fixes its own columns and split: those options are for files"
                raise InputError(fact)
            return kind.prepare(str(self.data), Path(self.data_dir), seed)
        reading = self.data, self.choices, self.layout, self.schema
        if kind is KINDS["senn"]:
            problem = features.load_problem(*reading)
        else:
            problem = files.load_problem(
                *reading, self.cuts if self.specification or self._typed else None
            )
        rest, validation, test = self.divided(problem.train, kind, seed, lambda: problem.clusters)
        return replace(problem, train=rest, validation=validation, test=test, clusters=None)

    def divided(
        self, rows: Samples, kind: Kind, seed: int, clusters: Callable[[], Indices | None]
    ) -> _Parts:
        """The `rows` as `split` has them, or else drawn by the `seed` for this `kind` of model.

        `clusters` finds the rows that belong together, which takes time.
        """
        shares = self.shares(kind)
        codes = clusters() if self.choices.joins_rows and any(shares) else None
        if self.split is None:
            return split_twice(rows, shares, seed, codes)
        words = files.texts_beside(self.data, self.split, self.layout, rows.rows, "--split")
        return split_as_given(rows, words, shares[1], seed, codes)

    def cuts(self, names: Vocabulary) -> dict[str, set[Cut]]:
        """Those that the specification and any typed rules make in the numbers among `names`."""
        cuts = self.specification.cuts(names.outline()) if self.specification else {}
        return with_cuts_of(self._typed, names, cuts)

    @property
    def is_plain(self) -> bool:
        """Whether it is a table whose columns are the concepts, and not inputs to predict them."""
        predicted = self.choices.concepts or self.choices.text or self.choices.image
        if self.data_dir is not None or predicted or holds_arrays(self.data):
            return False
        return self.schema is None or not Schema.load(self.schema).having("input")

    @property
    def has_scores(self) -> bool:
        """Whether a classifier's scores are among its columns."""
        return bool(self.choices.scores or (self.schema and Schema.load(self.schema).scores))

    def plain(self, kind: Kind, seed: int) -> PlainTable:
        """A plain table, split as for this kind of model."""
        self._require_no_stray_recipe(kind)
        if self.selector_from is not None and self.schema is not None:
            raise InputError(
                "--selector-from fixes how its columns are read, and so would --schema"
            )
        foreign = None if self.selector_from is None else Foreign.read(self.selector_from)
        choices = replace(self.choices, _features=foreign.features if foreign else ())
        data = suited_to(self._typed, read_training(self.data, choices, self.layout, self.schema))
        data, imported = to_specification(data, self.specification, foreign)
        data = suited_to(self._typed, data)  # Again, for the numbers that are derived.
        divide = partial(self.divided, kind=kind, seed=seed, clusters=data.clusters)
        return PlainTable(data, divide, seed, kind is KINDS["classifier"], imported)

    def shares(self, kind: Kind) -> tuple[float, float]:
        """Of all rows, that for testing; of the rest, that for validation."""
        test, validation = kind.model().held_out_shares
        if kind is KINDS["classifier"] and not self.is_plain:
            validation = Model.held_out_shares[1]  # Its encoder has epochs to pick among.
        return (
            test if self.test_fraction is None else self.test_fraction,
            validation if self.validation_fraction is None else self.validation_fraction,
        )

    def describe(self, problem: Problem[Any], seed: int) -> dict[str, Any]:
        """What a manifest keeps, to find the held-out rows again."""
        if self.data_dir is not None:
            return {"recipe": str(self.data), "seed": seed}
        named = {"cluster": self.choices.cluster} if self.choices.cluster else {}
        return {**describe_data(self.data, problem.test), **named}

    def _require_no_stray_recipe(self, kind: Kind) -> None:
        if not isinstance(self.data, str | os.PathLike) or Path(self.data).is_file():
            return
        name = str(self.data)
        owners = [key for key, each in KINDS.items() if name in each.recipes]
        if self.data_dir is None and Path(name).is_dir() and name not in kind.recipes:
            raise InputError(f"{name} is a folder, and {kind.title} is trained on a file")
        if owners and name not in kind.recipes:
            fact = f"the recipe {name} is for {KINDS[owners[0]].title}"
            raise InputError(fact, f"add --model {owners[0]}")
        if owners and self.data_dir is None:
            raise InputError(f"the recipe {name} needs --data-dir", "name a folder for its data")
