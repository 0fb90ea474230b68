"""The reason for a decision, as lines and as JSON."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cmr_verify.language.rules import format_rule, source_of
from cmr_verify.logic.printing import format_literal
from cmr_verify.reasons.explainer import acting
from cmr_verify.reasons.results import Outcome, Reason
from cmr_verify.reports.words import LONGEST_INPUT, facts_text, rule_text
from cmr_verify.rulebook.model import Decision, Rule, Rulebook
from cmr_verify.rulebook.names import format_name


def acting_lines(rulebook: Rulebook, decision: Decision, task: str) -> list[str]:
    """The vetoes and the rule that settled a task, or its class set. It takes no solver."""
    rule, vetoes = acting(rulebook.unit_of[task], decision)
    fired = rule if rule and decision.tasks[rule[0]] else None
    idle = "the classifier chose" if rulebook.has_classifier else "no selected rule fires"
    return list(_acting(fired, vetoes, rulebook)) or [idle]


def _acting(
    fired: tuple[str, Rule] | None, vetoes: Iterable[tuple[str, Rule]], rulebook: Rulebook
) -> Iterator[str]:
    def source(rule: Rule) -> str:
        return f"  # for {name}" if (name := source_of(rule)) else ""

    for task, veto in vetoes:
        yield f"ruled out: {rule_text(task, veto, rulebook, True)}{source(veto)}"
    if fired and (fired[1].priority or not rulebook.has_classifier):
        task, rule = fired
        yield f"rule {rule.id} fires: {format_rule(task, rule, rulebook.groups)}{source(rule)}"


def reason_lines(reason: Reason, rulebook: Rulebook) -> Iterator[str]:
    """What acted, why, and what would change it."""
    yield from _acting(reason.rule if reason.outcome else None, reason.vetoes, rulebook)
    chooser = "the classifier" if rulebook.has_classifier else "the network"
    if reason.rule and reason.alternatives and not (reason.outcome or rulebook.has_classifier):
        task, rule = reason.rule
        yield f"rule {rule.id} does not fire: {format_rule(task, rule, rulebook.groups)}"
    facts, outcome = _facts(reason.facts, rulebook), _outcome(reason.outcome, reason)
    if reason.alternatives:
        others = " or ".join(_outcome(each, reason) for each in reason.alternatives)
        yield f"{chooser} chose {outcome} over {others}, as it may " + (
            f"wherever {facts}" if facts else "on any input"
        )
    else:
        yield f"{outcome} because {facts}" if facts else f"{outcome} on every input"
    if reason.opening:
        yield f"{chooser} could choose otherwise with {_facts(reason.opening, rulebook)}"
    elif reason.changes is None:
        free = f", but {chooser} may choose one" * bool(reason.alternatives)
        yield f"no permitted change would force another decision{free}"
    else:
        yield f"it would be otherwise with {_facts(reason.changes, rulebook)}"


def reason_document(reason: Reason, rulebook: Rulebook) -> dict[str, Any]:
    """The same as dictionaries and lists."""

    def cited(task: str, rule: Rule) -> dict[str, Any]:
        return {"task": task, "id": rule.id, "property": source_of(rule) or None}

    def facts(values: Mapping[str, bool]) -> dict[str, Any]:
        return {"text": _facts(values, rulebook), "concepts": dict(values)}

    return {
        "tasks": list(reason.tasks),
        "outcome": list(reason.outcome),
        "rule": reason.rule and cited(*reason.rule),
        "vetoes": [cited(*veto) for veto in reason.vetoes],
        "facts": facts(reason.facts),
        "alternatives": list(map(list, reason.alternatives)),
        "changes": None if reason.changes is None else facts(reason.changes),
        "opening": reason.opening and facts(reason.opening),
    }


def _facts(values: Mapping[str, bool], rulebook: Rulebook) -> str:
    return facts_text(values, rulebook, LONGEST_INPUT)


def _outcome(outcome: Outcome, reason: Reason) -> str:
    if outcome:
        return format_name(outcome[0])
    return "no class" if reason.tasks[1:] else format_literal(reason.tasks[0], False)
