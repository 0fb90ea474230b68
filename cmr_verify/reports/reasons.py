"""The reason for a decision, as lines and as JSON."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cmr_verify.errors import harmless, some_of
from cmr_verify.language.rules import source_of
from cmr_verify.reasons.explainer import acting
from cmr_verify.reasons.results import Outcome, Principal, Reason
from cmr_verify.reports.clauses import clauses_of, condition_text, outcome_text
from cmr_verify.reports.facts import Fact, Row, Wording
from cmr_verify.reports.listing import NO_CLASS
from cmr_verify.reports.words import LONGEST_INPUT
from cmr_verify.rulebook.model import Decision, Rule, Rulebook

_MOST_NAMED = 3  # Outcomes that a change may lead to.


def acting_lines(rulebook: Rulebook, decision: Decision, task: str) -> list[str]:
    """The vetoes and the rule that settled a task, or its class set. It takes no solver."""

    def said(task: str, rule: Rule) -> str:
        condition = condition_text([frozenset(clauses_of(rule, rulebook))])
        source = f"  # for {name}" if (name := source_of(rule)) else ""
        return outcome_text(task) + f" when {condition}" * bool(condition) + source

    chosen, vetoes = acting(rulebook.unit_of[task], decision)
    lines = [f"ruled out by veto {veto.id}: never {said(name, veto)}" for name, veto in vetoes]
    if chosen and decision.tasks[chosen[0]] and (chosen[1].priority or not rulebook.has_classifier):
        lines.append(f"rule {chosen[1].id} fires: {said(*chosen)}")
    return lines or [
        "the classifier chose" if rulebook.has_classifier else "no selected rule fires"
    ]


class Teller:
    """Puts the reasons of one rulebook into words.

    Args:
        rulebook: The rules that decided.
        descriptions: The `##` description of each requirement, by its name.
    """

    def __init__(self, rulebook: Rulebook, descriptions: Mapping[str, str] | None = None) -> None:
        self._wording = Wording(rulebook)
        self._has_classifier = rulebook.has_classifier
        given = (descriptions or {}).items()
        self._descriptions = {name: " ".join(harmless(text).split()) for name, text in given}

    def lines(self, reason: Reason, row: Row) -> Iterator[str]:
        """A `reason` for this `row`: the outcome, its grounds, and what would change it."""
        chooser = "the classifier" if self._has_classifier else "the network"
        outcome = _outcome(reason.outcome, reason)
        if reason.alternatives:
            others = " or ".join(_outcome(each, reason) for each in reason.alternatives)
            facts = _joined(self._wording.facts(reason.facts, row))
            where = f"wherever {facts}" if facts else "on any input"
            yield f"{chooser} chose {outcome} over {others}, as it may {where}"
        else:
            yield f"{outcome} because" if reason.principal else f"{outcome} on every input"
        for rank, each in enumerate(reason.principal, 1):
            yield f"  {rank}) {self._sentence(each, reason, self._wording.facts(each.facts, row))}"
        instead = " or ".join(_outcome(each, reason) for each in reason.instead[:_MOST_NAMED])
        instead += " or another class" * bool(reason.instead[_MOST_NAMED:])
        if reason.opening:
            yield f"{chooser} could choose {instead} if {self._wording.advice(reason.opening)}"
        elif reason.changes is None:
            free = f", but {chooser} may choose one" * bool(reason.alternatives)
            yield f"no permitted change would force another decision{free}"
        else:
            yield (
                f"the decision would change to {instead} if {self._wording.advice(reason.changes)}"
            )

    def document(self, reason: Reason, row: Row) -> dict[str, Any]:
        """The same `reason` for this `row`, as dictionaries and lists."""

        def cited(task: str, rule: Rule) -> dict[str, Any]:
            return {"task": task, "id": rule.id, "property": source_of(rule) or None}

        def advice(values: Mapping[str, bool]) -> dict[str, Any]:
            return {"text": self._wording.advice(values), "concepts": dict(values)}

        facts = _joined(self._wording.facts(reason.facts, row))
        return {
            "tasks": list(reason.tasks),
            "outcome": list(reason.outcome),
            "principal": [self._entry(each, reason, row) for each in reason.principal],
            "rule": reason.rule and cited(*reason.rule),
            "vetoes": [cited(*veto) for veto in reason.vetoes],
            "facts": {"text": facts, "concepts": dict(reason.facts)},
            "alternatives": list(map(list, reason.alternatives)),
            "changes": None if reason.changes is None else advice(reason.changes),
            "opening": reason.opening and advice(reason.opening),
        }

    def _entry(self, principal: Principal, reason: Reason, row: Row) -> dict[str, Any]:
        facts, name = self._wording.facts(principal.facts, row), _requirement(principal)
        return {
            "text": self._sentence(principal, reason, facts),
            "kind": principal.kind,
            "task": principal.task,
            "ids": [rule.id for rule in principal.rules],
            "property": name,
            "description": self._descriptions.get(name or "") or None,
            "facts": [fact.to_json() for fact in facts],
        }

    def _sentence(self, principal: Principal, reason: Reason, facts: Sequence[Fact]) -> str:
        said, name = _joined(facts) or "it applies to every row", _requirement(principal)
        if description := self._descriptions.get(name or ""):
            said = f"{description}{'.' * description[-1].isalnum()} Here {said}"
        if principal.task is None:
            return said
        cited = f"{'veto' if principal.kind == 'veto' else 'rule'} {principal.rules[0].id}"
        if principal.kind == "unmet":
            cited += " does not fire"
        elif principal.kind == "veto" and reason.tasks[1:]:
            cited += f" rules out {outcome_text(principal.task)}"
        return f"{said} [{cited}{f', for {name}' if name else ''}]"


def _requirement(principal: Principal) -> str | None:
    return (source_of(principal.rules[0]) or None) if principal.rules else None


def _joined(facts: Iterable[Fact]) -> str:
    return some_of([fact.text for fact in facts], LONGEST_INPUT)


def _outcome(outcome: Outcome, reason: Reason) -> str:
    if outcome:
        return outcome_text(outcome[0])
    return NO_CLASS if reason.tasks[1:] else outcome_text(reason.tasks[0], False)
