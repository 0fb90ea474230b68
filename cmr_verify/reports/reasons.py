"""The reason for a decision, as lines and as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from cmr_verify.language.rules import source_of
from cmr_verify.logic.printing import format_literal, format_name
from cmr_verify.reasons.results import Outcome, Reason
from cmr_verify.reports.words import LONGEST_INPUT, facts_text, rule_text
from cmr_verify.rulebook.model import Rule, Rulebook


def reason_lines(reason: Reason, rulebook: Rulebook) -> Iterator[str]:
    """What acted, why, and what would change it."""

    def cited(task: str, rule: Rule, is_veto: bool = False) -> str:
        source = source_of(rule)
        return rule_text(task, rule, rulebook, is_veto) + (f"  # for {source}" if source else "")

    for task, veto in reason.vetoes:
        yield f"ruled out: {cited(task, veto, True)}"
    if reason.rule:
        yield f"{'by' if reason.outcome else 'selected, but does not fire'}: {cited(*reason.rule)}"
    facts, outcome = _facts(reason.facts, rulebook), _outcome(reason.outcome, reason)
    if reason.alternatives:
        others = " or ".join(_outcome(each, reason) for each in reason.alternatives)
        yield f"the network chose {outcome} over {others}, as it may " + (
            f"wherever {facts}" if facts else "on any input"
        )
    else:
        yield f"{outcome} because {facts}" if facts else f"{outcome} on every input"
    if reason.changes is None:
        yield "no permitted change would force another decision"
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
    }


def _facts(values: Mapping[str, bool], rulebook: Rulebook) -> str:
    return facts_text(values, rulebook, LONGEST_INPUT)


def _outcome(outcome: Outcome, reason: Reason) -> str:
    if outcome:
        return format_name(outcome[0])
    return "no class" if reason.tasks[1:] else format_literal(reason.tasks[0], False)
