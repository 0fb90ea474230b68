"""From what `train` is given to a problem with its splits."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cmr_model.api.kinds import KINDS
from cmr_model.api.plain import PlainTable
from cmr_model.core.problem import Problem
from cmr_model.core.splits import split
from cmr_model.data.choices import Choices
from cmr_model.data.files import read_training
from cmr_model.data.schema import Schema
from cmr_model.data.sources import holds_arrays
from cmr_model.data.table import Layout
from cmr_model.model import sources
from cmr_model.model.base import Data, Model
from cmr_model.model.specification import Specification
from cmr_model.research.recipes.catalogue import RECIPE_NAMES
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike

_LISTING = (
    "for images, list them in a CSV file in that folder, a row each, such as `file,round,red,kind` "
    "and then `apples/1.jpg,1,1,apple`; a concept label may be empty. Then pass that file, with "
    "--image file --concepts round --concepts red --target kind"
)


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
    specification: Specification | None = None  # its numbers become cuts

    def problem(self, kind: type[Model], seed: int) -> Problem[Any]:
        """Its parts are in the form that the kind of model computes with."""
        self._require_no_stray_recipe(kind)
        if self.data_dir is not None:
            if replace(self, data=None, specification=None) != Source(None, self.data_dir):
                raise InputError(
                    "a recipe fixes its own columns and split: those options are for files"
                )
            return kind._recipe(str(self.data), Path(self.data_dir), seed)
        more_cuts = self.specification.cuts if self.specification else None
        problem = kind._problem(self.data, self.choices, self.layout, self.schema, more_cuts)
        test_share, validation_share = self.shares(kind)
        rest, test = split(problem.train, test_share, seed)
        rest, validation = split(rest, validation_share, seed)
        return replace(problem, train=rest, validation=validation, test=test).map(kind._native)

    @property
    def is_plain(self) -> bool:
        """Whether it is a table whose columns are the concepts, and not inputs to predict them."""
        predicted = self.choices.concepts or self.choices.text or self.choices.image
        if self.data_dir is not None or predicted or holds_arrays(self.data):
            return False
        return self.schema is None or not Schema.load(self.schema).having("input")

    def plain(self, kind: type[Model], seed: int) -> PlainTable:
        """A plain table, split as for this kind of model."""
        self._require_no_stray_recipe(kind)
        data = read_training(self.data, self.choices, self.layout, self.schema)
        if self.specification:
            data = data.keeping(self.specification.cuts(data.schema.vocabulary()))
        return PlainTable(data, self.shares(kind), seed)

    def shares(self, kind: type[Model]) -> tuple[float, float]:
        """Of all rows, that for testing; of the rest, that for validation."""
        test, validation = kind._held_out_shares
        return (
            test if self.test_fraction is None else self.test_fraction,
            validation if self.validation_fraction is None else self.validation_fraction,
        )

    def describe(self, problem: Problem[Any], seed: int) -> dict[str, Any]:
        """What a manifest keeps, to find the held-out rows again."""
        if self.data_dir is not None:
            return {"recipe": str(self.data), "seed": seed}
        return sources.describe(self.data, problem.test)

    def _require_no_stray_recipe(self, kind: type[Model]) -> None:
        if not isinstance(self.data, str | os.PathLike) or Path(self.data).is_file():
            return
        name = str(self.data)
        if self.data_dir is None and Path(name).is_dir() and name not in RECIPE_NAMES:
            raise InputError(f"{name} is a folder, and train reads a table", _LISTING)
        owners = [key for key, each in KINDS.items() if name in each.recipes()]
        if owners and {"rules": "cmr"}.get(kind.kind, kind.kind) not in owners:
            fact = f"the recipe {name} is for {KINDS[owners[0]].title}"
            raise InputError(fact, f"add --model {owners[0]}")
        if owners and self.data_dir is None:
            raise InputError(f"the recipe {name} needs --data-dir", "name a folder for its data")
