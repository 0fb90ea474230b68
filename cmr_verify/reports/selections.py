"""How tasks got their values in a witness: the rule or veto that acted, and what came of it."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from cmr_verify.checking.witnesses import missed_rule
from cmr_verify.language.rules import shown_literals
from cmr_verify.reports.clauses import outcome_text
from cmr_verify.reports.words import value_said
from cmr_verify.rulebook.guards import Act, acting, allowed
from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Task
from cmr_verify.rulebook.names import readable_name


class Step(NamedTuple):
    """A rule or a veto, and a sentence that goes on from it."""

    label: str
    task: str
    rule: Rule
    outcome: str
    values: dict[str, bool]  # Of the rule's names, as far as the lines before it give them.
    blamed: str | None = None  # The name that keeps it from firing.
    is_veto: bool = False


class Narrator:
    """Tells one decision. `needed` gathers the concepts on which its sentences depend.

    It takes the tasks' values as given, and that the guards allow the selected rules. Of several
    reasons, it gives one that lies within the `known` concepts.
    """

    def __init__(self, decision: Decision, theory: Rulebook, known: AbstractSet[str]) -> None:
        self.decision, self.theory = decision, theory
        self.known, self.true = known | decision.tasks.keys(), decision.true
        self.needed: set[str] = set()

    def steps(self, tasks: Iterable[str]) -> Iterator[Step]:
        """One for each of these tasks, and after it for the tasks that it rests on."""
        waiting, told = list(tasks)[::-1], set()
        while waiting:
            if (name := waiting.pop()) in told:
                continue
            told.add(name)
            act = acting(self.theory, name, self.decision) if name in self.theory.guarded else None
            yield (step := self._step(self.theory.task(name), act))
            names = [step.blamed] if step.blamed else step.rule.positive + step.rule.negative
            waiting += [other for other in reversed(names) if other in self.decision.tasks]
            if act and step.label == "enabled":
                waiting.append(act.task)
            guarding = self.decision.tasks.keys() & self.theory.task(name).concepts
            waiting[:0] = self.theory.in_order(guarding)[::-1]

    def _step(self, task: Task, act: Act | None) -> Step:
        yes, no = value_said(task.name, True), value_said(task.name, False)
        if act and act.kind == "veto":
            return self._about("vetoed", task, act.rule, f"applies, so {no}")
        rule = task.rule_by_id[self.decision.selected[task.name]]
        if self.decision.tasks[task.name]:
            outcome = f"fires, so {yes}{self._choice(task, act)}"
            return self._about("selected", task, rule, outcome)
        if act and (firing := [each for each in task.rules if each.fires(self.true)]):
            winner = f"rule {act.rule.id} of {outcome_text(act.task)}"
            lost = f"{winner} comes first"
            if act.kind == "tie":
                lost = f"the model prefers {winner}, which ranks the same"
                self._rest_on(*task.vetoes)
            best = max(firing, key=lambda each: each.priority)
            return self._about("enabled", task, best, f"fires, but {lost}, so {no}")
        missed = None if task.name in self.theory.class_of else missed_rule(task, self.decision)
        self._rest_on(*([task.rule_by_id[missed], *task.vetoes] if missed else task.rules))
        others = f"rule {missed} would have fired" if missed else "none of its rules fires"
        blamed = self._rest_on(rule)
        unmet = f" ({value_said(blamed, blamed in self.true)})" if blamed else ""
        outcome = f"does not fire{unmet}, so {no}; {others}"
        return self._about("selected", task, rule, f"{no}: {others}" if rule.never else outcome)

    def _choice(self, task: Task, act: Act | None) -> str:
        """What the guards left to the selector, where a task is true."""
        if act is None:
            return ""
        if (classes := self.theory.class_of.get(task.name)) is None:
            return "; this rule leaves the model no choice"
        if act.kind != "tie":
            return f"; no rule of {readable_name(classes.name)} that applies comes before it"
        candidates = allowed(self.theory.unit_of[task.name], self.true)
        rival, rule = next(pick for pick in candidates if pick[0] is not task)
        self._rest_on(rule, *rival.vetoes)
        return f"; the model could also pick rule {rule.id} of {outcome_text(rival.name)}"

    def _about(self, label: str, task: Task, rule: Rule, outcome: str) -> Step:
        told = (name for name in rule.positive + rule.negative if name in self.known)
        values = {name: name in self.true for name in told}
        return Step(label, task.name, rule, outcome, values, self._rest_on(rule), label == "vetoed")

    def _rest_on(self, *rules: Rule) -> str | None:
        """Note what settles whether these fire, and give a name that keeps the last from firing."""
        blamed = None
        for rule in rules:
            literals = shown_literals(rule, self.theory.groups)
            unmet = [name for name, value in literals if (name in self.true) != value]
            blamed = min(unmet, key=lambda name: name not in self.known, default=None)
            names = {blamed} if blamed else {name for name, _ in literals}
            self.needed |= names - self.decision.tasks.keys()
        return blamed
