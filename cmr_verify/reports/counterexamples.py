"""A counterexample as labelled lines, for any report that is meant to be read."""

from collections.abc import Iterable, Iterator

from cmr_verify.checking.results import Counterexample, Report, Witness
from cmr_verify.language.rules import shown_literals
from cmr_verify.logic.blame import blame
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.pairs import operands
from cmr_verify.logic.scope import Scope
from cmr_verify.reports.words import (
    bindings_text,
    brief,
    counted,
    facts_text,
    input_text,
    rule_text,
    selection_text,
    why_false,
)
from cmr_verify.rulebook.model import Rulebook

Field = tuple[str, Iterable[str]]

_MOST_TASKS = 6
_SELECTOR_ONLY = (
    "Only the selector: it {} a rule that does not fire when another does.",
    "With a selector that picks a firing rule whenever there is one, this instance holds.",
)
_SELECTOR_DIFFERS = "The selector: no rule tells these inputs apart, but it {} different rules."


def counterexample_fields(example: Counterexample, report: Report) -> Iterator[Field]:
    """What fails, on which input, by which rules, and why."""
    bindings, instance, witness = example.bindings, example.instance, example.witness
    if bindings:
        yield "fails for", [f"{bindings_text(bindings)}: {brief(instance)}"]
    if witness is None:
        choice = "that the selector makes" if report.network else "of rules"
        yield "because", [f"no input and no choice {choice} makes it true"]
        return
    if witness.other:
        yield from _pair(witness, witness.other, instance, report.theory)
    else:
        yield from _single(witness, instance, report.theory)
    if example.cause == "selector":
        lines = [_SELECTOR_DIFFERS] if witness.other else _SELECTOR_ONLY
        yield "cause", [line.format("picks" if report.network else "may pick") for line in lines]


def _single(witness: Witness, instance: Formula, theory: Rulebook) -> Iterator[Field]:
    decision = witness.decision
    if witness.essential is None:
        yield "input", [input_text(witness.concepts, theory.concepts, theory)]
    else:
        facts = facts_text(witness.essential, theory)
        yield "input", [f"{facts}  (no other concept matters)" if facts else "any"]
    mentioned = Scope([instance], theory).tasks
    tasks = sorted((t for t in witness.tasks if t in mentioned), key=lambda t: not witness.tasks[t])
    if witness.essential is not None and not _tells_all(witness, instance, tasks, theory):
        yield "such as", [input_text(witness.concepts, theory.concepts, theory)]
    for name in tasks[:_MOST_TASKS]:
        yield "selected", selection_text(theory.task(name), decision, theory)
    if more := tasks[_MOST_TASKS:]:
        yield "", [f"and {counted(len(more), 'more task')}: see the JSON"]
    yield "because", [why_false(instance, theory, decision)]


def _tells_all(witness: Witness, instance: Formula, tasks: list[str], theory: Rulebook) -> bool:
    """Whether the essential part is plainly enough for what the lines after it say."""
    known = set(witness.essential or ())
    for concept in known.intersection(witness.concepts):
        if (group := theory.group_of.get(concept)) and group.kind != "ordered":
            known.update(group.concepts)
    premises, part, _ = blame(instance, theory, witness.decision)
    needed = Scope([*premises, part], theory).direct
    for task in tasks:
        literals = shown_literals(
            theory.task(task).rule_by_id[witness.selected[task]], theory.groups
        )
        unmet = [concept for concept, value in literals if (concept in witness.concepts) != value]
        needed.update(unmet[:1] or (concept for concept, _ in literals))
    return needed <= known


def _pair(one: Witness, other: Witness, relation: Formula, theory: Rulebook) -> Iterator[Field]:
    name, items = operands(relation)
    task, (first, second) = theory.task(name), (each.decision for each in (one, other))
    shared = [concept for concept in theory.concepts if concept not in items]
    yield "both", [input_text(one.concepts, shared, theory)]
    for label, decision in (("first", first), ("second", second)):
        values = {c: c in decision.concepts for c in items if c in first.concepts ^ second.concepts}
        lines = [] if relation.op == "rules_ignore" else selection_text(task, decision, theory)
        yield label, [facts_text(values, theory), *lines]
    for rule in task.rules if relation.op == "rules_ignore" else ():
        if rule.fires(first.concepts) != rule.fires(second.concepts):
            which = "first" if rule.fires(first.concepts) else "second"
            yield "because", [rule_text(name, rule, theory), f"    fires on the {which} alone"]
            return
