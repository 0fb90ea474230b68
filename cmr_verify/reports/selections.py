"""How a task got its value in a witness: the rule that acted, and what came of it."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from cmr_verify.language.rules import shown_literals
from cmr_verify.logic.printing import format_name
from cmr_verify.reports.words import truth
from cmr_verify.rulebook.model import Decision, Rule, Rulebook


class Step(NamedTuple):
    """A rule, and a sentence that goes on from it."""

    label: str
    task: str
    rule: Rule
    outcome: str
    values: dict[str, bool]  # Of the rule's names, as far as the lines before it give them.
    blamed: str | None = None  # The name that keeps it from firing.


class Narrator:
    """Tells one decision. `needed` gathers the concepts on which its sentences depend.

    Of several reasons, it gives one that lies within the `known` concepts.
    """

    def __init__(self, decision: Decision, theory: Rulebook, known: AbstractSet[str]) -> None:
        self.decision, self.theory, self.known = decision, theory, known
        self.true = decision.concepts
        self.needed: set[str] = set()

    def steps(self, name: str) -> Iterator[Step]:
        """What gave this task its value."""
        task, spelt = self.theory.task(name), format_name(name)
        rule = task.rule_by_id[self.decision.selected[name]]
        if rule.fires(self.true):
            self._rest_on(rule)
            yield self._step("selected", name, rule, f"fires, so {spelt} is true")
            return
        blamed = self._rest_on(rule)
        unmet = f" ({format_name(blamed)} is {truth(blamed in self.true)})" if blamed else ""
        missed = next((each for each in task.rules if each.fires(self.true)), None)
        for each in [missed] if missed else task.rules:
            self._rest_on(each)
        others = f"rule {missed.id} would have fired" if missed else "none of its rules fires"
        outcome = f"does not fire{unmet}, so {spelt} is false; {others}"
        yield self._step("selected", name, rule, outcome)._replace(blamed=blamed)

    def _step(self, label: str, task: str, rule: Rule, outcome: str) -> Step:
        told = (name for name in rule.positive + rule.negative if name in self.known)
        return Step(label, task, rule, outcome, {name: name in self.true for name in told})

    def _rest_on(self, rule: Rule) -> str | None:
        """Note what settles whether a rule fires, and give a name that keeps it from firing."""
        literals = shown_literals(rule, self.theory.groups)
        unmet = [name for name, value in literals if (name in self.true) != value]
        blamed = min(unmet, key=lambda name: name not in self.known, default=None)
        self.needed.update([blamed] if blamed else (name for name, _ in literals))
        return blamed
