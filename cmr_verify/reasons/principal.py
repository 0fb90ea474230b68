"""The main reasons for a decision, read off the rules and vetoes that are true of its input."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from cmr_verify.language.rules import source_of, typed_id
from cmr_verify.reasons.results import Principal
from cmr_verify.rulebook.guards import true_veto
from cmr_verify.rulebook.model import Decision, Rule, Rulebook
from cmr_verify.rulebook.numbers import column_of

MOST_PRINCIPAL = 4

_Cited = tuple[str, Rule]


def what_acted(
    rulebook: Rulebook, name: str, decision: Decision, chosen: _Cited | None, held: Sequence[_Cited]
) -> list[Principal]:
    """What settled a task or its class set, and then what else speaks for the same outcome.

    Args:
        rulebook: The rules that decided.
        name: The task.
        decision: What they decided.
        chosen: The selected rule, unless that is a `never` rule.
        held: The vetoes that held back a rule which could have won.
    """
    unit, true = rulebook.unit_of[name], decision.true
    stopped = unit if len(unit) == 1 else [rulebook.task(task) for task, _ in held]
    found = _by_origin("veto", ((y.name, v) for y in stopped for v in y.vetoes if v.fires(true)))
    if chosen is None:
        return found
    task, rule = chosen
    if not rule.fires(true):
        failing = {c: c in true for c in rule.positive if c not in true}
        failing |= {c: True for c in rule.negative if c in true}
        return [Principal("unmet", task, (rule,), failing)]
    if not (rule.positive or rule.negative or rule.priority > 0):  # A default, or a classifier.
        return found
    others = (r for r in rulebook.task(task).rules if r.priority > 0 and r is not rule)
    firing = [rule, *sorted((r for r in others if r.fires(true)), key=lambda r: -r.priority)]
    first, *further = _by_origin("rule", ((task, each) for each in firing))
    return [first, *found, *(each for each in further if each.facts)]


def _by_origin(kind: Literal["veto", "rule"], cited: Iterable[_Cited]) -> list[Principal]:
    """Those that were made for one requirement, or typed as one rule, are one reason."""
    together: dict[tuple[str, object], list[Rule]] = {}
    for task, rule in cited:
        together.setdefault((task, source_of(rule) or typed_id(rule)), []).append(rule)
    return [
        Principal(kind, task, tuple(rules), _literals(rules))
        for (task, _), rules in together.items()
    ]


def _literals(rules: Sequence[Rule]) -> dict[str, bool]:
    true = {name: True for rule in rules for name in rule.positive}
    return true | {name: False for rule in rules for name in rule.negative}


def unmet(
    rulebook: Rulebook,
    name: str,
    decision: Decision,
    facts: Mapping[str, bool],
    given: Sequence[Principal],
) -> list[Principal]:
    """Where no rule spoke for the outcome: a reason for each column that stands against others.

    A column ranks by the rules that it keeps from firing, each counted as often as it was used in
    training, and then once more.

    Args:
        rulebook: The rules that decided.
        name: The task.
        decision: What they decided.
        facts: Those that force its outcome.
        given: The reasons so far, whose facts are not given again.
    """
    said = {fact for each in given for fact in each.facts.items()}
    forcing: dict[str, dict[str, bool]] = {}
    for concept, value in (fact for fact in facts.items() if fact not in said):
        forcing.setdefault(subject_of(concept, rulebook), {})[concept] = value
    subjects, true = {subject_of(concept, rulebook) for concept in facts}, decision.true
    blocking: dict[str, dict[str, bool]] = {}
    weights = Counter[str]()
    rivals = (y for y in rulebook.unit_of[name] if not decision.tasks[y.name])
    for rule in (r for y in rivals if not true_veto(y, true) for r in y.rules):
        failing = [c for c, value in _literals([rule]).items() if (c in true) != value]
        uses = rule.metadata.get("uses")
        for concept in (c for c in failing if (c, c in true) not in said):
            if (subject := subject_of(concept, rulebook)) in subjects:
                blocking.setdefault(subject, {})[concept] = concept in true
        for subject in {subject_of(concept, rulebook) for concept in failing}:
            weights[subject] += 1 + (uses if type(uses) is int else 0)
    # What the rules lack says more than the row's value, which some other rule may even reward.
    named = {subject_of(concept, rulebook) for concept, _ in said}
    columns = {subject: own for subject, own in forcing.items() if subject not in named} | blocking
    ranked = sorted(columns, key=lambda subject: -weights[subject])
    return [Principal("unmet", None, (), columns[subject]) for subject in ranked]


def subject_of(name: str, rulebook: Rulebook) -> str:
    """The group or the column that a `name` of the `rulebook` is about, or else the name itself."""
    if group := rulebook.group_of.get(name):
        return group.name
    return name if name in rulebook.task_by_name else column_of(name) or name
