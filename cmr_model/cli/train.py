"""`cmr-model train`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cmr_model.cli import enforcing, interventions, options, running, senn
from cmr_model.cli.options import PATH, Options, bundle, one
from cmr_model.cli.reporting import warn
from cmr_model.cli.sources import describe_file
from cmr_model.core.settings import Settings
from cmr_model.senn.settings import SennSettings
from cmr_verify import InputError

if TYPE_CHECKING:
    from cmr_model.core.problem import Problem
    from cmr_model.training.examples import Examples


@click.command()
@click.argument("source", type=PATH)
@options.destination
@click.option(
    "--model",
    type=click.Choice(["cmr", "senn"]),
    default="cmr",
    help="senn: a self-explaining network, which has no rules. It holds out 10% and 10%.",
)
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
@enforcing.specification
@options.building_and_training
@senn.building
def train(
    source: Path,
    destination: Options,
    model: str,
    data_dir: Path | None,
    columns: Options,
    table: Options,
    layout: Options,
    edits: Options,
    specification: Options,
    settings: Options,
    senn_settings: Options,
) -> None:
    """Train on SOURCE and write the model, and for a CMR its rulebook.

    SOURCE is a table, an .npz file, or with --data-dir the name of a recipe, such as mnist-add.
    """
    settings = senn.settings_for(model, settings, senn_settings, edits | specification)
    seed = (Settings if model == "cmr" else SennSettings).of(settings).seed

    from cmr_model import Reasoner, SelfExplainer
    from cmr_model.core.problem import recipes
    from cmr_model.senn.recipes import RECIPES

    kind: type[Reasoner | SelfExplainer] = Reasoner if model == "cmr" else SelfExplainer
    if model == "cmr" and str(source) in RECIPES.keys() - recipes() and not source.is_file():
        raise InputError(f"the recipe {source} is for a SENN", "add --model senn")
    running.claim(destination)
    if data_dir is not None:
        if columns or table or layout:
            raise InputError(
                "a recipe fixes its own columns and split: those options are for files"
            )
        problem = kind._recipe(str(source), data_dir, seed)
        origin = {"recipe": str(source), "seed": seed}
    elif str(source) in (*recipes(), *RECIPES) and not source.is_file():
        raise InputError(f"the recipe {source} needs --data-dir", "name a folder for its data")
    else:
        problem = _read(model, source, columns, table, layout, seed)
        origin = describe_file(source, problem.test)
    warn(*problem.notes)

    reasoner = kind.for_problem(problem, **settings)
    if isinstance(reasoner, Reasoner):
        interventions.apply(reasoner, edits, problem.train)
        enforcing.require_sound(reasoner, specification)
    running.fit(reasoner.fit, problem.train, problem.validation, destination, {})
    if isinstance(reasoner, Reasoner) and specification:
        enforcing.enforce(reasoner, problem, specification)
    reasoner.source = origin
    running.finish(reasoner, problem.test, destination)


def _read(
    model: str, path: Path, columns: Options, table: Options, layout: Options, seed: int
) -> Problem[Examples]:
    from cmr_model.core.splits import split
    from cmr_model.senn import recipes
    from cmr_model.tables import features
    from cmr_model.tables.files import load_problem
    from cmr_model.tables.guess import Choices
    from cmr_model.tables.table import Layout
    from cmr_model.training.examples import Examples

    load = load_problem if model == "cmr" else features.load_problem
    shares = (0.2, 0.1) if model == "cmr" else (recipes.TEST, recipes.VALIDATION)
    problem = load(path, Choices(**columns), Layout(**layout), table.get("schema")).map(Examples.of)
    rest, test = split(problem.train, table.get("test_fraction", shares[0]), seed)
    rest, validation = split(rest, table.get("validation_fraction", shares[1]), seed)
    return replace(problem, train=rest, validation=validation, test=test)
