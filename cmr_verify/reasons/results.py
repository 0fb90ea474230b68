"""What is said of one decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cmr_verify.rulebook.model import Rule

Outcome = tuple[str, ...]  # The true task of a class set or of a task on its own, or none.


class Principal(NamedTuple):
    """One of the main reasons for an outcome.

    Attributes:
        kind: "veto" or "rule" for those that are true of the input. "unmet" for facts that keep
            rules from firing.
        task: Whose vetoes or rules they are. None if the facts stand against several rules.
        rules: The vetoes or rules. Several come from one requirement.
        facts: The input's values of the concepts and tasks that this reason rests on.
    """

    kind: Literal["veto", "rule", "unmet"]
    task: str | None
    rules: tuple[Rule, ...]
    facts: Mapping[str, bool]


@dataclass(frozen=True)
class Reason:
    """Why a task, or a class set, came out as it did.

    Without `alternatives`, the `facts` force the outcome whatever the other concepts are. Else
    the selector had a choice, and the facts only keep its choice open. They have those of the rule
    or veto that acted, and no other fact can be spared. `principal` has up to four reasons, the
    weightiest first.

    `changes` forces another outcome, given the rest of the input, and touches the fewest free
    concepts and groups. It makes no value blank, and is None where nothing that may be changed
    does so. If then the selector has no choice either, `opening` is the fewest changes that would
    give it one. `instead` has the outcomes that the changed input can get.
    """

    tasks: tuple[str, ...]
    outcome: Outcome
    rule: tuple[str, Rule] | None  # The one that was selected, unless it is a `never` rule.
    vetoes: tuple[tuple[str, Rule], ...]  # Those that held back a rule which could have won.
    facts: Mapping[str, bool]
    alternatives: tuple[Outcome, ...]
    changes: Mapping[str, bool] | None
    opening: Mapping[str, bool] | None
    principal: tuple[Principal, ...]
    instead: tuple[Outcome, ...]
