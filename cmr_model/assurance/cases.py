"""A failing or attacked row as the model document shows it: what was true, and what was seen."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from cmr_model.assurance.findings import Findings
from cmr_model.assurance.pictures import Exhibit, exhibit
from cmr_model.assurance.robustness import Attack
from cmr_verify import Rulebook
from cmr_verify.toolkit import Factor, facts_text, outcome_text

UNLABELLED = "not labelled"


class Fact(NamedTuple):
    """A concept, a group or the decision: by the labels, by the model, and after any attack."""

    name: str
    true: str
    seen: str
    attacked: str | None

    @property
    def is_mistaken(self) -> bool:
        """Whether the model departs from the label, or the attack changes it."""
        is_wrong = self.true not in (UNLABELLED, self.seen)
        return is_wrong or self.attacked not in (None, self.seen)


class Case(NamedTuple):
    """One row. `attacked` is its changed input, unless it fails as it is."""

    row: int
    original: Exhibit
    attacked: Exhibit | None
    facts: list[Fact]  # The mistaken come first.
    decision: Fact


def case(
    found: Findings, row: int, factors: Sequence[Factor], attack: Attack | None = None
) -> Case:
    """A row that `assure` has `found`, by its number.

    Args:
        found: The assurance.
        row: The number of the row.
        factors: The concepts and groups to show.
        attack: The one that broke it, if any.
    """
    said, rulebook = found.predictions, found.truth.rulebook
    at, names = int(np.flatnonzero(said.rows == row)[0]), said.vocabulary
    seen = set(compress(names.concepts, said.concepts[at]))
    original = exhibit(attack.original if attack else found.exhibits.get(row))
    attack = None if attack is None or attack.is_unchanged else attack
    facts = []
    for factor in factors:
        possible = list(compress(factor.values, found.truth.allowed[factor][at]))
        true = _value(factor, possible[0], rulebook) if len(possible) == 1 else UNLABELLED
        after = _value(factor, attack.concepts, rulebook) if attack else None
        facts.append(Fact(factor.name, true, _value(factor, seen, rulebook), after))
    labels = found.labels[at]
    decision = Fact(
        "Decision",
        UNLABELLED
        if np.isnan(labels).any()
        else _tasks([*compress(names.tasks, labels)], rulebook),
        _tasks([*compress(names.tasks, said.tasks[at])], rulebook),
        _tasks(attack.tasks, rulebook) if attack else None,
    )
    facts.sort(key=lambda fact: not fact.is_mistaken)
    return Case(row, original, exhibit(attack.attacked) if attack else None, facts, decision)


def _value(factor: Factor, true: Collection[str], rulebook: Rulebook) -> str:
    if factor.name in rulebook.numbers:
        return facts_text({name: name in true for name in factor.members}, rulebook)
    own = [name for name in factor.members if name in true]
    if factor.members == (factor.name,):
        return "yes" if own else "no"
    return own[-1].removeprefix(f"{factor.name}=") if own else "none"


def _tasks(true: Sequence[str], rulebook: Rulebook) -> str:
    nothing = "none" if rulebook.tasks[1:] else outcome_text(rulebook.tasks[0].name, False)
    return ", ".join(map(outcome_text, true)) or nothing
