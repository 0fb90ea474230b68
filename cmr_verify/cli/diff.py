"""cmr-verify diff"""

from collections.abc import Iterator

import click

from cmr_verify.analysis.results import Difference
from cmr_verify.api.analysis import diff
from cmr_verify.cli import common
from cmr_verify.errors import some_of
from cmr_verify.reports.text import field
from cmr_verify.reports.words import counted, facts_text, rule_text
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name


@click.command("diff")
@click.argument("old_path", metavar="OLD", type=common.PATH)
@click.argument("new_path", metavar="NEW", type=common.PATH)
@common.groups_option
@common.format_option
@common.overall_timeout_option
def command(old_path: str, new_path: str, groups: bool, form: str, timeout: float | None) -> int:
    """Compare two rulebooks by the decisions that they allow.

    Exit status: 0 they allow the same, 1 they differ, 2 bad input, 3 out of time.
    """
    from cmr_verify.analysis.diff import with_cuts_of

    old, new = (common.load_rulebook(path) for path in (old_path, new_path))
    result = diff(old, new, groups=groups, timeout=timeout)
    if not groups:
        old, new = old.without_groups(), new.without_groups()
    old, new, found = with_cuts_of(old, new), with_cuts_of(new, old), result.differences
    lines = [line for each in found for line in _describe(each, new if each.possible else old)]
    lines.append(counted(len(found), "difference") if found else "They allow the same decisions.")
    if result.weights_differ:
        lines.append(
            "Their weights differ, so the models may differ in more than their rulebooks do."
        )
    if result.ok or result.weights_differ:
        lines.append(f"Not compared: {', and '.join(result.not_compared)}.")
    document = {
        "ok": result.ok,
        "differences": [each._asdict() for each in found],
        "not_compared": result.not_compared,
        "weights_differ": result.weights_differ,
    }
    common.show(form, lines, "cmr-diff", document)
    return 1 if found else 0


def _describe(difference: Difference, allowing: Rulebook) -> Iterator[str]:
    possible, task, value, _, essential, rule_id, reads, classes = difference
    became = "became possible" if possible else "became impossible"
    if reads:
        yield f"it {became} for the selector to read {some_of(map(format_name, reads))}"
    elif classes is not None:
        many = "several classes" if value else "no class"
        yield f"it {became} to decide for {many} of {format_name(classes)}"
    elif task is None:
        yield f"some inputs {became}, by a change of groups"
    elif value is None:
        yield f"{format_name(task)} was {'added' if possible else 'removed'}"
    else:
        yield f"{format_name(task)} = {str(value).lower()} {became}"
    if essential is not None:
        yield from field("input", [facts_text(essential, allowing) or "any"])
    if task is not None and rule_id is not None:
        rule = rule_text(task, allowing.task(task).rule_by_id[rule_id], allowing)
        yield from field(
            "now by" if possible else "was by", [rule + "  (not firing)" * (not value)]
        )
