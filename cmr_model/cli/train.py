"""`cmr-model train`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cmr_model.cli import interventions, options, running
from cmr_model.cli.options import PATH, Options, bundle, one
from cmr_model.cli.reporting import warn
from cmr_model.cli.sources import describe_file
from cmr_model.settings import Settings
from cmr_verify import InputError

if TYPE_CHECKING:
    from cmr_model.problem import Problem


@click.command()
@click.argument("source", type=PATH)
@options.destination
@click.option("--data-dir", type=PATH, metavar="DIR", help="Where a recipe's data is, or goes.")
@options.columns
@bundle(
    "table",
    one("--schema", "FILE", "Reuse the columns and names of an earlier run.", PATH),
    one("--test-fraction", "F", "Of all rows, held out for the report.  [default: 0.2]", float),
    one("--validation-fraction", "F", "Of the rest, to pick the epoch.  [default: 0.1]", float),
)
@options.layout
@interventions.before_training
@options.building_and_training
def train(
    source: Path,
    destination: Options,
    data_dir: Path | None,
    columns: Options,
    table: Options,
    layout: Options,
    edits: Options,
    settings: Options,
) -> None:
    """Train on SOURCE and write the model with its rulebook.

    SOURCE is a table, an .npz file, or with --data-dir the name of a recipe, such as mnist-add.
    """
    seed = Settings.of(settings).seed

    from cmr_model import Reasoner
    from cmr_model.problem import prepare_recipe, recipes

    running.claim(destination)
    if data_dir is not None:
        if columns or table or layout:
            raise InputError(
                "a recipe fixes its own columns and split: those options are for files"
            )
        problem = prepare_recipe(str(source), data_dir, seed)
        origin = {"recipe": str(source), "seed": seed}
    elif str(source) in recipes() and not source.is_file():
        raise InputError(f"the recipe {source} needs --data-dir", "name a folder for its data")
    else:
        problem = _read(source, columns, table, layout, seed)
        origin = describe_file(source, problem.test)
    warn(*problem.notes)

    reasoner = Reasoner.for_problem(problem, **settings)
    reasoner.source = origin
    interventions.apply(reasoner, edits, problem.train)
    running.fit(reasoner, problem.train, problem.validation, destination, {})
    running.finish(reasoner, problem.test, destination)


def _read(path: Path, columns: Options, table: Options, layout: Options, seed: int) -> Problem:
    from cmr_model.data.files import load_problem
    from cmr_model.data.guess import Choices
    from cmr_model.data.table import Layout
    from cmr_model.training.splits import split

    problem = load_problem(path, Choices(**columns), Layout(**layout), table.get("schema"))
    rest, test = split(problem.train, table.get("test_fraction", 0.2), seed)
    rest, validation = split(rest, table.get("validation_fraction", 0.1), seed)
    return replace(problem, train=rest, validation=validation, test=test)
