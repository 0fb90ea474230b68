"""The real selector network, in place of the free selector. numpy is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cmr_verify.errors import InputError
from cmr_verify.rulebook.model import Rulebook

if TYPE_CHECKING:
    from cmr_verify.selector.network import Network

SELECTORS = ("free", "exact")


def real_selector(rulebook: Rulebook, selector: str) -> Network | None:
    """The network beside the rulebook if the exact selector is asked for, and None if the free.

    A rule list has no network, and needs none: its guards leave the free selector no choice.
    """
    if selector not in SELECTORS:
        raise InputError(f"unknown selector {selector!r}", "the selectors are free and exact")
    if selector == "free" or (rulebook.selector is None and _is_rule_list(rulebook)):
        return None
    from cmr_verify.selector.network import Network

    return Network.load(rulebook)


def _is_rule_list(rulebook: Rulebook) -> bool:
    for unit in rulebook.units:
        ranks = [rule.priority for task in unit for rule in task.rules if not rule.never]
        if len(set(ranks)) < len(ranks) if len(unit) > 1 else 0 in ranks:
            return False
    return bool(rulebook.guarded)
