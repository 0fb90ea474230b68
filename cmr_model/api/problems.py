"""From what `train` is given to a problem with its splits."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.api.baseline import Features
from cmr_model.api.kinds import KINDS, Kind
from cmr_model.api.rows import describe_data, is_same_data
from cmr_model.api.typed import suited_to, with_cuts_of
from cmr_model.core import flags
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
from cmr_model.data.layout import Layout
from cmr_model.data.numbers import read_times
from cmr_model.data.schema import Schema
from cmr_model.data.sources import files_of, holds_arrays, read_table, source_name
from cmr_model.data.table import Table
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

_PARTS = ("train", "validation", "test")


class PlainTable:
    """A table whose columns are the concepts. It is split first, and then cut by its labels.

    `parts` has the rows for "train", and any for "validation" and "test".
    `problem` has the many cuts that a search chooses among, and `settled` the few that stay.
    """

    def __init__(
        self,
        data: TrainingTable,
        parts: Mapping[str, Table],
        seed: int,
        for_trees: bool = False,
        imported: Imported | None = None,
    ) -> None:
        self.imported, self._data, self._tables = imported, data, parts
        rest = replace(data, table=parts["train"])
        self._wide, self._searched = to_search(rest, seed, None, for_trees)
        self._notes = [*data.notes, *self._searched.notes, *screen(data.table, data.schema)]

    @property
    def sizes(self) -> dict[str, int]:
        """How many rows each part has."""
        return {name: len(table) for name, table in self._tables.items()}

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
        parts = self._parts(data, list(self._tables))
        stored = {"schema": data.schema.to_json()}
        notes = tuple(self._notes)
        return Problem(data.schema.vocabulary(), **parts, preprocessing=stored, notes=notes)

    def features(self, part: str) -> Features:
        """The raw columns of the "test" rows, or of as many "train" rows as a search takes."""
        data = replace(self._data, table=self._tables[part])
        if part == "train" and len(data) > MOST_ROWS:
            rows = np.random.default_rng(0).choice(len(data), MOST_ROWS, replace=False)
            data = data.take(np.sort(rows))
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
        tables = {name: self._tables[name] for name in names if name in self._tables}
        parts = {name: encoded(replace(data, table=table)) for name, table in tables.items()}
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
    test: Data = None
    validation: Data = None
    test_fraction: float | None = None
    validation_fraction: float | None = None
    split: str | None = None
    selector_from: Any = None
    specification: Specification | None = None  # its numbers become cuts
    _typed: tuple[TypedRule, ...] = field(default=(), compare=False)  # and so do theirs

    def __post_init__(self) -> None:
        if self.split is None:
            return
        others = self.test, self.validation, self.test_fraction, self.choices.time
        if any(each is not None for each in others):
            hint = (
                f"leave out {flags.test}, {flags.validation}, {flags.test_fraction} and "
                f"{flags.time}"
            )
            raise InputError(f"{flags.split} already says which rows are held out", hint)
        if self.split not in self.choices.ignore and not holds_arrays(self.data):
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
        reading = self.data, self.choices_with_words(), self.layout, self.schema
        if kind is KINDS["senn"]:
            problem = features.load_problem(*reading)
        else:
            problem = files.load_problem(
                *reading, self.cuts if self.specification or self._typed else None
            )
        clusters = problem.clusters if self.choices.joins_rows else None
        time, rows = self.choices.time, np.asarray(problem.train.rows)
        times = files.times_beside(self.data, time, self.layout, rows) if time else None
        if self.split:
            words = files.texts_beside(self.data, self.split, self.layout, rows, flags.split)
            parts = split_as_given(problem.train, words, self.shares(kind)[1], seed, clusters)
        else:
            parts = split_twice(problem.train, self.shares(kind), seed, clusters, times)
        given = {name: self.examples(data, problem) for name, data in self.own_parts().items()}
        drawn: dict[str, Any] = dict(zip(_PARTS, parts, strict=True))
        drawn.update(given)
        return replace(problem, **drawn, clusters=None)

    def own_parts(self) -> dict[str, Data]:
        """The user's own rows for validation and testing."""
        given = {name: getattr(self, name) for name in _PARTS[1:]}
        given = {name: data for name, data in given.items() if data is not None}
        for name, data in given.items():
            if getattr(self, f"{name}_fraction") is not None:
                raise InputError(f"--{name} and --{name}-fraction cannot be combined")
            others = (self.data, *(given[other] for other in given if other != name))
            if any(is_same_data(data, other) for other in others):
                raise InputError(f"--{name} needs rows of its own, and these serve another part")
        return given

    @property
    def layout_of_parts(self) -> Layout:
        """How the files of those were saved."""
        return replace(self.layout, skip_rows=())

    def examples(self, data: Data, problem: Problem[Any]) -> Samples:
        """Further labelled rows, read as those of the `problem` were."""
        stored = problem.preprocessing, problem.vocabulary, self.layout_of_parts
        load = files.load_examples if holds_arrays(data) else files.load_to_score
        samples, notes, *_ = load(data, *stored)
        if np.isnan(samples.tasks).all():
            raise InputError(f"{source_name(data)} has no labels of the target")
        note(*notes)
        return samples

    def choices_with_words(self) -> Choices:
        """The choices, with the words of the requirements and of any typed rules."""
        words = {word for typed in self._typed for word in typed.words}
        words |= self.specification.words if self.specification else set()
        return (
            self.choices
            if holds_arrays(self.data)
            else replace(self.choices, _words=frozenset(words))
        )

    def cuts(self, names: Vocabulary) -> dict[str, set[Cut]]:
        """Those that the requirements and any typed rules make in the numbers among `names`."""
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
                f"{flags.selector_from} fixes how its columns are read, and so would {flags.schema}"
            )
        foreign = None if self.selector_from is None else Foreign.read(self.selector_from)
        choices = replace(self.choices_with_words(), _features=foreign.features if foreign else ())
        data = read_training(self.data, choices, self.layout, self.schema)
        given = self.own_parts().items()
        data, parts = data.beside({n: read_table(each, self.layout_of_parts) for n, each in given})
        data = suited_to(self._typed, data)
        data, imported = to_specification(data, self.specification, foreign)
        data = suited_to(self._typed, data)  # Again, for the numbers that are derived.
        drawn = self.positions(data, kind, seed)
        parts |= {name: data.table.take(at) for name, at in drawn.items()}
        return PlainTable(data, parts, seed, kind is KINDS["classifier"], imported)

    def positions(self, data: TrainingTable, kind: Kind, seed: int) -> dict[str, Indices]:
        """Among the `data`, those of each part that has any, for this `kind` and `seed`."""
        shares = self.shares(kind)
        time, nothing = self.choices.time, np.empty((len(data), 0), np.float32)
        times = read_times(data.table, time) if time else None
        clusters = data.clusters() if self.choices.joins_rows and any(shares) and not time else None
        positions = Samples(nothing, nothing, data.tasks(), np.arange(len(data)))
        if self.split:
            words = data.table.texts(self.split)
            parts = split_as_given(positions, words, shares[1], seed, clusters)
        else:
            parts = split_twice(positions, shares, seed, clusters, times)
        return {name: part.rows for name, part in zip(_PARTS, parts, strict=True) if part}

    def shares(self, kind: Kind) -> tuple[float, float]:
        """Of all rows, that for testing; of the rest, that for validation."""
        test, validation = kind.model().held_out_shares
        if kind is KINDS["classifier"] and not self.is_plain:
            validation = Model.held_out_shares[1]  # Its encoder has epochs to pick among.
        test = test if self.test_fraction is None else self.test_fraction
        validation = validation if self.validation_fraction is None else self.validation_fraction
        return test * (self.test is None), validation * (self.validation is None)

    def describe(self, problem: Problem[Any], seed: int) -> dict[str, Any]:
        """What a manifest keeps, to find the held-out rows again."""
        if self.data_dir is not None:
            return {"recipe": str(self.data), "seed": seed}
        named = {"cluster": self.choices.cluster} if self.choices.cluster else {}
        return {**describe_data(self.data, problem.test if self.test is None else None), **named}

    def _require_no_stray_recipe(self, kind: Kind) -> None:
        if not isinstance(self.data, str | os.PathLike) or files_of(self.data):
            return
        name = str(self.data)
        owners = [key for key, each in KINDS.items() if name in each.recipes]
        if self.data_dir is None and Path(name).is_dir() and name not in kind.recipes:
            raise InputError(f"{name} is a folder, and {kind.title} is trained on a table")
        if owners and name not in kind.recipes:
            fact = f"the recipe {name} is for {KINDS[owners[0]].title}"
            raise InputError(fact, f"add {flags.model(owners[0])}")
        if owners and self.data_dir is None:
            raise InputError(
                f"the recipe {name} needs {flags.data_dir}", "name a folder for its data"
            )
