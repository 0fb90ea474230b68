"""Repairing a rulebook."""

from functools import partial

from cmr_verify.api.arguments import (
    Properties,
    RulebookLike,
    TraceLike,
    files_of,
    rulebook_of,
    seconds,
    trace_of,
    truth,
)
from cmr_verify.repairing.results import Repair


def repair(
    rulebook: RulebookLike,
    *properties: Properties,
    text: str | None = None,
    data: TraceLike | None = None,
    allow_dropping: bool = False,
    timeout: float | None = 300,
    guards: bool = False,
) -> Repair:
    """The fewest role edits that make property files hold, as `cmr-verify repair` finds them.

    Raises `NoRepairError` when nothing will do, and `UnknownError` when time runs out.

    Args:
        rulebook: A `Rulebook`, or the path of its file.
        properties: Paths of property files, or lists of them. Each is read apart.
        text: The content of one more property file.
        data: A trace. Among equally few edits, those that lose the fewest of its rows win.
        allow_dropping: Whether a rule may become a `never` rule.
        timeout: Seconds for the search.
        guards: Whether to add vetoes and priority rules, and edit no rule.
    """
    from cmr_verify.repairing.guarded import repair_by_guards, require_no_edit_options
    from cmr_verify.repairing.search import find_repair

    loaded = rulebook_of(rulebook)
    files, dropping = files_of(properties, text, loaded), truth(allow_dropping, "allow_dropping")
    if truth(guards, "guards"):
        require_no_edit_options(data, dropping)
        return repair_by_guards(
            loaded, files, seconds(timeout), partial(files_of, properties, text)
        )
    return find_repair(loaded, files, trace_of(data, loaded), dropping, seconds(timeout))
