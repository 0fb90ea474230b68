"""The valid values of some concepts, as a product of small choices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmr_verify.rulebook.model import Rulebook
from cmr_verify.selector.network import Floats


class Factor(NamedTuple):
    """A free concept, or those of one group, and each way in which they can be set together."""

    concepts: list[str]
    options: Floats  # [ways, concepts]


def factors(concepts: Sequence[str], rulebook: Rulebook) -> list[Factor]:
    """The groups are independent, so the valid values are every combination of these."""
    wanted = set(concepts)
    found = [Factor([c], np.array([[0.0], [1.0]])) for c in concepts if c not in rulebook.group_of]
    for group in rulebook.groups:
        members = [concept for concept in group.concepts if concept in wanted]
        count = len(members)
        options = np.tri(count) if group.kind == "ordered" else np.eye(count)
        if group.kind != "exactly_one" or count < len(group.concepts):
            options = np.vstack([np.zeros(count), options])
        if group.missing in wanted:
            members.append(group.missing)
            options = np.pad(options, (0, 1))
            options[-1, -1] = 1
        if members:
            found.append(Factor(members, options))
    return found
