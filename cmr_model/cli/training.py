"""The commands that write a run: `train`, `edit` and `apply`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from cmr_model.cli import options, sections
from cmr_model.cli.options import PATH, Options, bundle, one
from cmr_model.cli.own_code import build_own_encoder
from cmr_model.cli.progress import progress_bars
from cmr_model.cli.reporting import rule_lines, say, summary
from cmr_model.core.outputs import require_replaceable
from cmr_verify import InputError
from cmr_verify.cli.toolkit import Sectioned
from cmr_verify.toolkit import counted, some_of, write_atomically

_Result = TypeVar("_Result")


@click.command(cls=Sectioned, sections=sections.TRAIN)
@click.argument("source", type=PATH)
@options.destination
@click.option(
    "--model",
    type=click.Choice(["cmr", "senn"]),
    default="cmr",
    help="cmr is any model with rules. senn holds out 10% to test and 10% to validate.",
)
@click.option(
    "--data-dir", type=PATH, metavar="DIR", help="Where a recipe's data is, or is downloaded to."
)
@click.option("--abstain", is_flag=True, help="Name no class where no rule fires.")
@options.columns
@options.media
@bundle(
    "table",
    one("--schema", "FILE", "Reuse the columns and names of an earlier run.", PATH),
    one("--selector-from", "FILE", "Decide by the trees of a LightGBM or XGBoost model.", PATH),
    one("--split", "COLUMN", "A column that says train, validation or test for each row."),
    one("--test", "FILE", "Your own test rows, in place of a share of SOURCE.", PATH),
    one("--validation", "FILE", "Your own validation rows.", PATH),
    one(
        "--test-fraction",
        "F",
        "The share of rows held out to measure the model.  [default: 0.2]",
        float,
    ),
    one(
        "--validation-fraction",
        "F",
        "The share of the rest by which a network's best epoch is picked.  [default: 0.1]",
        float,
    ),
)
@options.layout
@options.own_encoder
@options.before_training
@options.specification
@options.building_and_training
@options.senn
@click.option(
    "--prototype-picture",
    type=PATH,
    metavar="FILE.png",
    help="For images: show each concept by training images, which the run does not hold.",
)
def train(
    source: Path,
    destination: Options,
    model: str,
    data_dir: Path | None,
    abstain: bool,
    columns: Options,
    media: Options,
    table: Options,
    layout: Options,
    encoder_from: str | None,
    edits: Options,
    specification: Options,
    settings: Options,
    senn_settings: Options,
    prototype_picture: Path | None,
) -> None:
    """Learn a model from SOURCE, and save it with its rules.

    SOURCE is a table, an .npz file, a folder of images with a folder for each class, or with
    --data-dir the name of a recipe, such as mnist-add.

    \b
    For example:
      cmr-model train loans.csv --target approved --enforce policy.prop --out run
    """
    from cmr_model import api

    given = {**columns, **table, **layout, **edits, **specification, **settings, **senn_settings}
    given |= media
    if prototype_picture:
        if model != "senn":
            raise InputError("--prototype-picture is only for a SENN", "add --model senn")
        require_replaceable(prototype_picture, "PNG", "--prototype-picture", "picture", within=1)
    if encoder_from:
        if "encoder" in given:
            raise InputError("--encoder and --encoder-from cannot be combined")
        given["encoder"] = build_own_encoder(encoder_from, settings.get("seed", 1))
    given["baseline"] = model != "senn"
    trained = _call(
        api.train, source, model=model, data_dir=data_dir, abstain=abstain, **destination, **given
    )
    if model != "senn":
        say(*rule_lines(trained.state.rulebook, destination["out"]))
    if "enforce" in specification:
        _report_enforcement(trained.enforcement)
    _report(trained, destination["out"])
    if model != "senn" and trained.alternative:
        say(*trained.alternative.lines())
    if prototype_picture:
        write_atomically(prototype_picture, trained.prototype_picture())


@click.command(cls=Sectioned, sections=sections.EDIT)
@click.argument("run", type=PATH, metavar="DIR")
@options.destination
@options.after_training
@options.drop_specification
@click.option("--data", type=PATH, help="Then go on training on this file, or recipe's folder.")
@options.layout
@options.own_encoder
@options.training
def edit(
    run: Path,
    destination: Options,
    edits: Options,
    drop_specification: bool,
    data: Path | None,
    layout: Options,
    encoder_from: str | None,
    settings: Options,
) -> None:
    """Change the rules of the run in DIR: its model and its rulebook together.

    Edits apply in this order: remove, forbid, add, veto, must, freeze.
    """
    from cmr_model import api

    given = {**destination, **edits, **layout, **settings, "drop_specification": drop_specification}
    model = _call(api.edit, run, data, encoder=build_own_encoder(encoder_from), **given)
    _report(model, destination["out"])


@click.command(cls=Sectioned, sections=sections.APPLY)
@click.argument("run", type=PATH, metavar="DIR")
@click.argument("rulebook", type=PATH)
@options.destination
@options.drop_specification
@click.option("--data", type=PATH, help="A file or recipe's folder, to learn the rules' use from.")
@options.layout
@options.own_encoder
@options.tuning
def apply(
    run: Path,
    rulebook: Path,
    destination: Options,
    drop_specification: bool,
    data: Path | None,
    layout: Options,
    encoder_from: str | None,
    settings: Options,
) -> None:
    """Give the run in DIR exactly the rules of RULEBOOK, such as a repair of its own.

    With --data, a network then learns when to pick each. The encoder and the rules stay the same.
    """
    from cmr_model import api

    given = {
        **destination,
        **layout,
        **settings,
        "encoder": build_own_encoder(encoder_from),
        "drop_specification": drop_specification,
    }
    done = _call(api.apply, run, rulebook, data, **given)
    say(f"{'rules changed':<21}{len(done.changed):,}")
    if done.accuracy_before is not None:
        say(f"{'accuracy before':<21}{done.accuracy_before:.2%}")
    _report(done.model, destination["out"])


def _call(function: Callable[..., _Result], *arguments: Any, **options: Any) -> _Result:
    """With a progress display, and the command line for the run's record."""
    with progress_bars() as on_step:
        command = _command(click.get_current_context())
        return function(*arguments, **options, on_step=on_step, command=command)


def _report(model: Any, folder: Path) -> None:
    """The scores on the held-out examples, and what the model is like."""
    if model.held_out:
        say(*summary(model.held_out, "held-out examples"))
    say(*(f"{name:<21}{value}" for name, value in model.facts(folder).items()))


def _command(context: click.Context) -> str:
    """The command as given, less what says where it ran or names code: rulebooks are shared."""
    words = ["cmr-model", str(context.info_name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        given = context.get_parameter_source(name) == ParameterSource.COMMANDLINE
        if not given or name in ("resume", "overwrite", "encoder_from", "prototype_picture"):
            continue
        flag = parameter.opts[:1] if isinstance(parameter, click.Option) else []
        for value in context.params[name] if parameter.multiple else [context.params[name]]:
            if isinstance(value, bool):
                words += flag if value else parameter.secondary_opts
            elif isinstance(value, Path):
                words += [*flag, name.upper() if parameter.metavar == "DIR" else value.name]
            else:
                words += [*flag, *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)


def _report_enforcement(done: Any) -> None:
    """Say what it took to pass."""
    counts = {"guard": len(done.guards), "edit": len(done.edits)}
    means = [counted(count, name) for name, count in counts.items() if count]
    if done.hidden:
        means.append(f"hiding {some_of(done.hidden)}")
    say(
        *map(str, done.edits),
        f"{'enforced':<21}{counted(len(done.report.results), 'statement')}, "
        f"by {', '.join(means) or 'no change'}",
        f"{'accuracy lost':<21}{100 * done.accuracy_loss:.2f} points ({done.accuracy_before:.2%} "
        f"to {done.accuracy_after:.2%} on the {done.examples:,} {done.measured_on} examples)",
    )
    if done.probability_keeps:
        say(f"{'probability':<21}meets {some_of(done.probability_keeps)} too, as the decisions do")
