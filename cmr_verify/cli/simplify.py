"""cmr-verify simplify"""

import click

from cmr_verify.api.analysis import simplify
from cmr_verify.cli import common
from cmr_verify.rulebook.names import format_name


@click.command("simplify")
@common.rulebook_argument
@click.option("--task", "names", metavar="NAME", multiple=True, help="This task alone.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e6),
    default=10,
    show_default=True,
    help="For each formula.",
)
@common.groups_option
@common.format_option
def command(
    rulebook_path: str, names: tuple[str, ...], timeout: float, groups: bool, form: str
) -> int:
    """Say in few words when each task can be true, and when it must be.

    Exit status: 0 done, 2 bad input, 3 a formula could not be minimised in time.
    """
    found = simplify(
        common.load_rulebook(rulebook_path), names or None, groups=groups, timeout=timeout
    )
    lines, listed = [], []
    for task, can, must, minimal in found.tasks:
        lines.append(format_name(task) + ("" if minimal else "  (not minimised: out of time)"))
        lines += [f"    can be true   {can}", f"    must be true  {must}"]
        listed.append(
            {"task": task, "can_be_true": str(can), "must_be_true": str(must), "minimal": minimal}
        )
    common.show(form, lines, "cmr-simplified", {"tasks": listed})
    return 0 if found.ok else 3
