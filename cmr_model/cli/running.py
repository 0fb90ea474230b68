"""What `train`, `edit` and `apply` share: claim the run folder, fit, save and report."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from cmr_model.cli.options import Options
from cmr_model.cli.reporting import is_main_process, progress, say, summary, warn
from cmr_verify.toolkit import some_of

if TYPE_CHECKING:
    from cmr_model import Examples, Reasoner, SelfExplainer

_TOO_NOISY = (
    "If the data are too few or too noisy to support one, "
    "--label-noise 0 covers every positive example all the same"
)


def claim(destination: Options) -> None:
    """Refuse a folder that holds a run, finished or not, unless the flags say what to do."""
    from cmr_model.runtime.runs import claimed

    held = claimed(destination["out"], destination["overwrite"], destination["resume"])
    destination["overwrite"] = click.get_current_context().with_resource(held)


def fit(
    learn: Callable[..., object],
    examples: Examples,
    validation: Examples | None,
    destination: Options,
    settings: Options,
) -> None:
    """Call a model's `fit`, or the like, with checkpoints and a progress display."""
    from cmr_model.runtime.runs import checkpoints

    out = destination["out"]
    if not destination["resume"] and is_main_process():
        for path in checkpoints(out):
            path.unlink()
    with progress() as on_step:
        learn(examples, validation, checkpoint_dir=out, on_step=on_step, **settings)


@contextmanager
def still_held_out(reasoner: Reasoner, test: Examples | None) -> Iterator[None]:
    """Around further training: the record of held-out rows stands only if they were left out."""
    source = reasoner.source
    yield
    if test is not None:
        reasoner.source = source
    elif source.get("test_rows"):
        warn("this is not the training file, and may hold its test rows: none are held out now")


def finish(reasoner: Reasoner | SelfExplainer, test: Examples | None, destination: Options) -> None:
    """Save the run with the command that made it, and score it on the held-out examples."""
    from cmr_model import SelfExplainer

    if not is_main_process():
        return
    commands = reasoner.provenance.get("commands", [])
    reasoner.provenance["commands"] = [*commands, _command(click.get_current_context())]
    reasoner.save(destination["out"], overwrite=destination["overwrite"])
    if test:
        evaluation = reasoner.evaluate(test)
        say(*summary(evaluation, "held-out examples"))
        warn(*evaluation.warnings())
    if isinstance(reasoner, SelfExplainer):
        say(f"{'penalty':<21}{reasoner.module.settings.penalty:g}")
        if reasoner.prototypes:
            say(f"{'prototypes':<21}{destination['out'] / 'prototypes.png'}")
        return
    model = reasoner.module
    able = model.can_fire()
    if mute := list(compress(reasoner.vocabulary.tasks, ~able.any(1))):
        advice = "Add one with `cmr-model edit --add`" if commands else _TOO_NOISY
        warn(f"no rule can fire for {some_of(mute)}. {advice}")
    say(
        f"{'rules that can fire':<21}{int(able.sum()):,}",
        f"{'beta':<21}{model.objective.beta:g}",
        f"{'rulebook':<21}{destination['out'] / 'rulebook.json'}",
    )


def _command(context: click.Context) -> str:
    """The command as given, less what says where it ran: rulebooks are shared."""
    words = ["cmr-model", str(context.info_name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        given = context.get_parameter_source(name) == ParameterSource.COMMANDLINE
        if not given or name in ("resume", "overwrite"):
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
