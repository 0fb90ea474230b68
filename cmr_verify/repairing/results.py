"""What a repair gives back."""

from dataclasses import dataclass
from typing import Literal, get_args

from cmr_verify.checking.results import Report
from cmr_verify.guarding.results import Guard
from cmr_verify.rulebook.model import Rule, Rulebook
from cmr_verify.rulebook.names import format_name

Role = Literal["positive", "negative", "irrelevant"]
ROLES: tuple[Role, ...] = get_args(Role)


def role_of(concept: str, rule: Rule) -> Role:
    """The part that a concept plays in a rule."""
    positive, negative = rule.literal_sets
    return (
        "positive" if concept in positive else "negative" if concept in negative else "irrelevant"
    )


@dataclass(frozen=True)
class Edit:
    """A concept's new role in a rule. Without a concept, the rule was dropped."""

    task: str
    rule: int
    concept: str | None = None
    old: Role | None = None
    new: Role | None = None

    def __str__(self) -> str:
        rule = f"rule {self.rule} of {format_name(self.task)}"
        if self.concept is None:
            return f"{rule}: dropped, and now never fires"
        return f"{rule}: {format_name(self.concept)} was {self.old}, and is now {self.new}"


@dataclass(frozen=True)
class Repair:
    """A repaired rulebook, how it differs, the rows of a trace that it loses, and its check.

    Unless `cheapest`, the search ended before it could show that no repair costs less.
    """

    rulebook: Rulebook
    edits: tuple[Edit, ...]
    lost_rows: int | None
    report: Report
    cheapest: bool = True
    guards: tuple[Guard, ...] = ()  # In place of edits, if those were asked for.
    warnings: tuple[str, ...] = ()
