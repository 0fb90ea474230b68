"""cmr-verify import"""

import json
from pathlib import Path

import click

from cmr_verify.cli import common
from cmr_verify.cli.sections import Sectioned
from cmr_verify.errors import InputError, harmless, some_of
from cmr_verify.files import decode, read_bytes, read_text
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.reports.outline import guards_text
from cmr_verify.reports.words import counted
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.roles import LAYOUTS, load_array
from cmr_verify.trees import library_of

_SECTIONS = {
    "Usual options": "--output",
    "A model of trees": "--target --positive --class --categories --rounds",
    "The rules of a network, as a tensor of roles": "--layout --concepts --tasks --key",
}


@click.command("import", cls=Sectioned, sections=_SECTIONS)
@click.argument("source", type=common.PATH)
@click.option("--layout", type=click.Choice(list(LAYOUTS)), help="The order of a tensor's axes.")
@click.option(
    "--concepts", metavar="FILE", type=common.PATH, help="The concepts' names, one a line."
)
@click.option("--tasks", metavar="FILE", type=common.PATH, help="The tasks' names, one a line.")
@click.option("--key", metavar="NAME", help="Which array of a .npz or .safetensors file.")
@click.option("--target", metavar="NAME", help="A name for what the model predicts.")
@click.option("--positive", metavar="CLASS", help="Of two classes, the one that makes it true.")
@click.option("--class", "classes", metavar="NAME", multiple=True, help="Each class, in order.")
@click.option(
    "--categories", metavar="FILE", type=common.PATH, help="Names for category codes, as JSON."
)
@click.option(
    "--rounds", metavar="N", type=click.IntRange(min=1), help="How many rounds of boosting to use."
)
@common.output_option
def command(
    source: str,
    layout: str | None,
    concepts: str | None,
    tasks: str | None,
    key: str | None,
    target: str | None,
    positive: str | None,
    classes: tuple[str, ...],
    categories: str | None,
    rounds: int | None,
    output: str | None,
) -> None:
    """Make a rulebook from a model of trees, a role tensor, or rules typed as text.

    With --target, SOURCE is a model that LightGBM or XGBoost saved. Otherwise it is a .npy, .npz or
    .safetensors file of roles, and any other file is read as text.
    """
    common.protect(output, filter(None, [source, concepts, tasks, categories]))
    common.protect_unless_rulebook(output)
    if target is not None:
        if layout or concepts or tasks or key:
            raise click.UsageError("--target is for trees; the other options are for roles.")
        _import_trees(source, target, positive, classes, categories, rounds, output)
        return
    if positive or classes or categories or rounds:
        raise click.UsageError("A model of trees needs --target.")
    if Path(source).suffix.lower() not in (".npy", ".npz", ".safetensors"):
        if layout or concepts or tasks or key:
            raise click.UsageError("Roles must be in a .npy, .npz or .safetensors file.")
        data = read_bytes(source)
        if library := library_of(data):
            raise click.UsageError(f"{source} is a model of {library}: give --target NAME.")
        rulebook = parse_rulebook(decode(data, source), source, imported=True)
    elif layout and concepts and tasks:
        rulebook = Rulebook.from_roles(
            load_array(source, key), _names(concepts), _names(tasks), layout
        )
    else:
        raise click.UsageError("A role tensor needs --layout, --concepts and --tasks.")
    common.emit(rulebook.dumps(), output)
    rules = counted(sum(len(task.rules) for task in rulebook.tasks), "rule")
    guards = f", with {said}" if (said := guards_text(rulebook)) else ""
    click.echo(f"Imported {rules} for {counted(len(rulebook.tasks), 'task')}{guards}.", err=True)


def _import_trees(
    source: str,
    target: str,
    positive: str | None,
    classes: tuple[str, ...],
    categories: str | None,
    rounds: int | None,
    output: str | None,
) -> None:
    from cmr_verify.trees.readers import read_model

    if output is None or output == "-" or (Path(output).exists() and not Path(output).is_file()):
        raise click.UsageError("The trees are written beside the rulebook: give --output FILE.")
    try:
        named = None if categories is None else json.loads(read_text(categories))
    except (ValueError, RecursionError):
        hint = 'write it as {"job": ["paid", "unpaid"]}'
        raise InputError(f"{categories} is not JSON", hint) from None
    model = read_model(
        source, target, positive=positive, classes=classes or None, categories=named, rounds=rounds
    )
    model.rulebook.save(output)
    trees = counted(len(model.ensemble.tree_outputs), "tree")
    lines = [f"Imported {trees} on {counted(len(model.features), 'feature')}."]
    if model.positive is None:
        lines.append(f"The tasks are {some_of(model.rulebook.task_by_name)}.")
    else:
        lines.append(f"{target} is true where the model predicts the class {model.positive}.")
    for feature in model.features:
        if feature.categories:
            lines.append(f"{feature.name} has the categories {some_of(feature.categories, 5)}.")
    lines.append(f"Check it with: cmr-verify check {output} PROPERTIES --selector exact")
    click.echo(harmless("\n".join(lines)), err=True)


def _names(path: str) -> list[str]:
    return list(filter(None, map(str.strip, read_text(path).splitlines())))
