"""`cmr-model train --enforce`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from cmr_model.cli.options import PATH, Options, bundle, many, one
from cmr_model.cli.reporting import progress, say, warn
from cmr_verify import InputError, UnknownError
from cmr_verify.toolkit import counted

if TYPE_CHECKING:
    from cmr_model import Reasoner
    from cmr_model.core.problem import Problem
    from cmr_model.training.examples import Examples

specification = bundle(
    "specification",
    many("--enforce", "FILE.prop", "End with a model that passes this file, or fail.", PATH),
    one("--max-accuracy-loss", "SHARE", "Fail if that costs more; 0.01 is one point.", float),
    click.Option(["--allow-dropping"], is_flag=True, default=None, help="A repair may drop rules."),
    one(
        "--timeout",
        "SECONDS",
        "For each statement and each repair.  [default: 300]",
        click.FloatRange(min=0),
    ),
)


def require_sound(reasoner: Reasoner, specification: Options) -> None:
    """Refuse before training what would be refused after it."""
    from cmr_model.cmr.enforcing import require_readable, require_share

    if specification and "enforce" not in specification:
        raise InputError("--max-accuracy-loss, --allow-dropping and --timeout go with --enforce")
    require_share(specification.get("max_accuracy_loss"))
    require_readable(reasoner.module, specification.get("enforce", ()))


def enforce(reasoner: Reasoner, problem: Problem[Examples], specification: Options) -> None:
    """Bring the trained model to pass, and say what that took."""
    from cmr_model.core.errors import RequirementError

    limits = {name: value for name, value in specification.items() if name != "enforce"}
    parts = problem.train, problem.validation, problem.test
    try:
        with progress() as on_step:
            done = reasoner.enforce(specification["enforce"], *parts, on_step=on_step, **limits)
    except (RequirementError, UnknownError):
        warn(
            "no model is saved. With another file or limit, --resume reuses the training so far; "
            "with other settings, such as --hide, pass --overwrite"
        )
        raise
    which = "held-out" if problem.test else "validation" if problem.validation else "training"
    warn(*dict.fromkeys(note for result in done.report.results for note in result.warnings))
    say(
        *map(str, done.edits),
        f"{'enforced':<21}{counted(len(done.report.results), 'statement')}, "
        f"by {counted(len(done.edits), 'edit')}",
        f"{'accuracy lost':<21}{100 * done.accuracy_loss:.2f} points "
        f"({done.accuracy_before:.2%} to {done.accuracy_after:.2%} on the {which} examples)",
    )
