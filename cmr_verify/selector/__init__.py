"""The real selector network, in place of the free selector. numpy is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cmr_verify.errors import InputError
from cmr_verify.rulebook.model import Rulebook

if TYPE_CHECKING:
    from cmr_verify.selector.network import Network

SELECTORS = ("free", "exact")


def real_selector(rulebook: Rulebook, selector: str) -> Network | None:
    """The network beside the rulebook if the exact selector is asked for, and None if the free."""
    if selector not in SELECTORS:
        raise InputError(f"unknown selector {selector!r}", "the selectors are free and exact")
    if selector == "free":
        return None
    from cmr_verify.selector.network import Network

    return Network.load(rulebook)
