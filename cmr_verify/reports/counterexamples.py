"""A counterexample as labelled lines, for any report that is meant to be read.

What the lines say of an outcome is true of every input that fits what they say of the input.
"""

from collections.abc import Iterable, Iterator, Mapping

from cmr_verify.checking.results import Counterexample, Report, Witness
from cmr_verify.logic.blame import blame
from cmr_verify.logic.formula import Formula
from cmr_verify.logic.pairs import operands
from cmr_verify.logic.scope import Scope
from cmr_verify.reports.ranges import quantities
from cmr_verify.reports.selections import Narrator, Step
from cmr_verify.reports.words import (
    LONGEST_INPUT,
    bindings_text,
    brief,
    counted,
    facts_text,
    input_text,
    rule_text,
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
    for part in counterexample_parts(example, report):
        if isinstance(part, Step):
            label = "" if part.label in ("first", "second") else part.label
            yield label, [rule_text(part.task, part.rule, report.theory), f"    {part.outcome}"]
        else:
            yield part


def counterexample_parts(example: Counterexample, report: Report) -> Iterator[Field | Step]:
    """The same, with the rules not yet made into lines."""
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


def _single(witness: Witness, instance: Formula, theory: Rulebook) -> Iterator[Field | Step]:
    decision, everything = witness.decision, set(theory.concepts)
    mentioned = Scope([instance], theory).tasks
    tasks = sorted((t for t in witness.tasks if t in mentioned), key=lambda t: not witness.tasks[t])

    def tell(known: set[str]) -> tuple[list[Step], set[str]]:
        narrator = Narrator(decision, theory, known)
        steps = [list(narrator.steps(task)) for task in tasks]
        return [step for each in steps[:_MOST_TASKS] for step in each], narrator.needed

    whole = input_text(witness.concepts, theory.concepts, theory)
    if witness.essential is None:
        yield "input", [whole]
        steps, _ = tell(everything)
    else:
        facts = facts_text(witness.essential, theory)
        yield "input", [f"{facts}  (no other concept matters)" if facts else "any"]
        steps, needed = tell(known := _settled(witness.essential, theory))
        premises, part, _ = blame(instance, theory, decision)
        if not known.issuperset(needed | Scope([*premises, part], theory).direct):
            yield "such as", [whole]
            steps, _ = tell(everything)
    yield from steps
    if more := tasks[_MOST_TASKS:]:
        yield "", [f"and {counted(len(more), 'more task')}: see the JSON"]
    yield "because", [why_false(instance, theory, decision)]


def _settled(values: Mapping[str, bool], theory: Rulebook) -> set[str]:
    """These concepts, and those whose values follow from theirs by the groups."""
    known = set(values)
    for concept, value in values.items():
        group = theory.group_of.get(concept)
        if group and group.kind == "ordered":
            place = group.concepts.index(concept)
            known.update(group.concepts[:place] if value else group.concepts[place:])
        elif group and value:
            known.update(group.concepts)
    return known


def _pair(
    one: Witness, other: Witness, relation: Formula, theory: Rulebook
) -> Iterator[Field | Step]:
    """Each concept stands with both inputs or with each. A number's concepts stay together."""
    name, _ = operands(relation)
    first, second = one.decision, other.decision
    apart, numbers = set(first.concepts ^ second.concepts), quantities(theory)
    apart.update(*(numbers[concept].concepts for concept in apart if concept in numbers))
    shared = [concept for concept in theory.concepts if concept not in apart]
    yield "both", [input_text(one.concepts, shared, theory)]
    for label, decision in (("first", first), ("second", second)):
        values = {concept: concept in decision.concepts for concept in apart}
        yield label, [facts_text(values, theory, LONGEST_INPUT) or "no more than that"]
        if relation.op != "rules_ignore":
            steps = Narrator(decision, theory, set(theory.concepts)).steps(name)
            yield from (step._replace(label=label) for step in steps)
    for rule in theory.task(name).rules if relation.op == "rules_ignore" else ():
        if rule.fires(first.concepts) != rule.fires(second.concepts):
            which = "first" if rule.fires(first.concepts) else "second"
            yield Step("because", name, rule, f"fires on the {which} alone", {})
            return
