"""The real selector, a network or trees, in place of the free one. numpy is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cmr_verify.errors import InputError
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.trees import TREES_KEY

if TYPE_CHECKING:
    from cmr_verify.selector.network import Network
    from cmr_verify.trees.selector import TreeSelector

    RealSelector = Network | TreeSelector

SELECTORS = ("free", "exact")


def real_selector(rulebook: Rulebook, selector: str) -> RealSelector | None:
    """The rulebook's network or trees if the exact selector is asked for, and None if the free.

    A rule list has no network, and needs none: its guards leave the free selector no choice.
    """
    if selector not in SELECTORS:
        raise InputError(f"unknown selector {selector!r}", "the selectors are free and exact")
    if selector == "exact" and TREES_KEY in rulebook.metadata:
        from cmr_verify.trees.selector import TreeSelector

        return TreeSelector.load(rulebook)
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
