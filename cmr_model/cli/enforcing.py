"""`cmr-model train --enforce`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from cmr_model.cli.options import PATH, bundle, many, one
from cmr_model.cli.reporting import say
from cmr_verify.toolkit import counted, some_of

if TYPE_CHECKING:
    from cmr_model import Enforcement

_SHOWN = 20  # guards

specification = bundle(
    "specification",
    many("--enforce", "FILE.prop", "End with a model that passes this file, or fail.", PATH),
    one("--max-accuracy-loss", "SHARE", "Fail if that costs more; 0.01 is one point.", float),
    click.Option(["--allow-dropping"], is_flag=True, default=None, help="A repair may drop rules."),
    one(
        "--timeout",
        "SECONDS",
        "For the guards, a statement or a repair.  [default: 300]",
        click.FloatRange(min=0),
    ),
)


def report(done: Enforcement) -> None:
    """Say what it took to pass."""
    shown, counts = done.guards[:_SHOWN], {"guard": len(done.guards), "edit": len(done.edits)}
    means = [counted(count, name) for name, count in counts.items() if count]
    means += [f"hiding {some_of(done.hidden)}"] * bool(done.hidden)
    say(
        *(f"{guard}  # {guard.metadata.get('property', '')}".rstrip(" #") for guard in shown),
        *[f"… and {len(done.guards) - _SHOWN:,} more guards"] * (len(done.guards) > _SHOWN),
        *map(str, done.edits),
        f"{'enforced':<21}{counted(len(done.report.results), 'statement')}, "
        f"by {', '.join(means) or 'no change'}",
        f"{'accuracy lost':<21}{100 * done.accuracy_loss:.2f} points ({done.accuracy_before:.2%} "
        f"to {done.accuracy_after:.2%} on the {done.measured_on} examples)",
    )
