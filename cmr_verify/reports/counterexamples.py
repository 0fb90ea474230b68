"""A counterexample as labelled lines, for any report that is meant to be read.

What the lines say of an outcome is true of every input that fits what they say of the input.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

from cmr_verify import flags
from cmr_verify.checking.pairing import concept_part
from cmr_verify.checking.results import Counterexample, Report, Witness
from cmr_verify.language.rules import source_of
from cmr_verify.logic.blame import blame
from cmr_verify.logic.formula import Formula, parts
from cmr_verify.logic.pairs import subject_tasks
from cmr_verify.logic.scope import Scope
from cmr_verify.reports.ranges import number_of, values_text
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
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.trees import TREES_KEY

Field = tuple[str, Iterable[str]]

_MOST_TASKS = 6
_LABELS = {"first": "", "second": "", "enabled": "outranked"}  # where a step's own is not shown
_SELECTOR_ONLY = (
    "Only the choice of rule: the model {picks} a rule that does not fire when another does.",
    "If it picked a firing rule whenever there is one, this instance would hold.",
)
_SELECTOR_DIFFERS = (
    "The choice of rule: no rule{veto} tells these inputs apart, but the model {picks} different "
    "rules."
)


def counterexample_fields(example: Counterexample, report: Report) -> Iterator[Field]:
    """What fails, on which input, by which rules, and why."""
    for part in counterexample_parts(example, report):
        if isinstance(part, Step) and part.rule.never:  # It only stands for saying no.
            yield _LABELS.get(part.label, "decided"), [part.outcome]
        elif isinstance(part, Step):
            label = _LABELS.get(part.label, part.label)
            rule = rule_text(part.task, part.rule, report.theory, part.is_veto)
            remark = f"  # for {name}" if (name := source_of(part.rule)) else ""
            yield label, [rule + remark, f"    {part.outcome}"]
        else:
            yield part


def counterexample_parts(example: Counterexample, report: Report) -> Iterator[Field | Step]:
    """The same, with the rules not yet made into lines."""
    bindings, instance, witness = example.bindings, example.instance, example.witness
    if bindings:
        yield "fails for", [f"{bindings_text(bindings)}: {brief(instance)}"]
    guarded = not report.theory.guarded.isdisjoint(Scope([instance], report.theory).tasks)
    if witness is None:
        choice = "of rules" + " that the guards allow" * guarded
        choice = "that the model makes" if report.network else choice
        yield "because", [f"no input and no choice {choice} makes it true"]
        return
    theory = report.theory.with_thresholds(witness.thresholds)
    if witness.other:
        yield from _pair(witness, witness.other, instance, theory)
    else:
        yield from _single(witness, instance, theory)
    if witness.values:
        inputs = filter(None, (witness, witness.other))
        titles = ("first: ", "second: ") if witness.other else ("",)
        yield (
            "values",
            [t + values_text(w.values, theory) for t, w in zip(titles, inputs, strict=True)],
        )
    if witness.row:
        yield "try", _rows(witness.row, witness.other.row if witness.other else None)
    if TREES_KEY in theory.metadata:  # Trees are meant to choose, so their choice is no news.
        if not report.network:
            yield (
                "cause",
                [
                    (
                        "This check left the trees out, and they may never decide so: use "
                        f"{flags.selector('exact')}."
                    )
                ],
            )
    elif example.cause == "selector":
        lines = [_SELECTOR_DIFFERS] if witness.other else _SELECTOR_ONLY
        picks, veto = "picks" if report.network else "may pick", " and no veto" * guarded
        yield "cause", [line.format(picks=picks, veto=veto) for line in lines]


def _rows(row: Mapping[str, object], other: Mapping[str, object] | None) -> list[str]:
    """A row in JSON, to put to the model in its own library, and what a second row changes."""
    changes = {name: value for name, value in (other or {}).items() if value != row[name]}
    first, second = (json.dumps(values, ensure_ascii=False) for values in (row, changes))
    return [first, f"and then with {second}"] if changes else [first]


def _single(witness: Witness, instance: Formula, theory: Rulebook) -> Iterator[Field | Step]:
    decision, everything = witness.decision, set(theory.concepts)
    premises, part, _ = blame(instance, theory, decision)
    mentioned, blamed = _names(instance), _names(part)
    tasks = [task for task in theory.in_order(witness.tasks) if task in mentioned]
    tasks.sort(key=lambda task: (not witness.tasks[task], task not in blamed))

    narrator = Narrator(decision, theory, everything)
    whole = input_text(decision.concepts, theory.concepts, theory)
    if witness.essential is None:
        yield "input", [whole]
    else:
        facts = facts_text(witness.essential, theory)
        yield "input", [f"{facts}  (no other concept matters)" if facts else "any"]
        brief_one = Narrator(decision, theory, _settled(witness.essential, theory))
        list(brief_one.steps(tasks))
        if brief_one.known >= brief_one.needed | Scope([*premises, part], theory).direct:
            narrator = brief_one
        else:
            yield "such as", [whole]
    yield from _first_few(narrator.steps(tasks))
    yield "because", [why_false(instance, theory, decision)]


def _names(formula: Formula) -> set[str]:
    """The concepts and tasks that a formula names itself, and not by way of guards."""
    atoms = (part for part in parts([formula]) if part.op in ("name", "selected", "fires"))
    return {part.label if part.op == "name" else part.label[0] for part in atoms}


def _first_few(steps: Iterable[Step]) -> Iterator[Field | Step]:
    listed = list(steps)
    yield from listed[:_MOST_TASKS]
    if more := listed[_MOST_TASKS:]:
        yield "", [f"and {counted(len(more), 'more task')}: see the JSON"]


def _settled(values: Mapping[str, bool], theory: Rulebook) -> set[str]:
    """These concepts, and those whose values follow from theirs by the groups."""
    known = set(values)
    for concept, value in values.items():
        group = theory.group_of.get(concept)
        if group and group.kind == "ordered" and concept != group.missing:
            place = group.concepts.index(concept)
            known.update(group.concepts[:place] if value else group.concepts[place:])
            known.update([group.missing] if value and group.missing else [])
        elif group and value:
            known.update(group.concepts)
    return known


def _pair(
    one: Witness, other: Witness, relation: Formula, theory: Rulebook
) -> Iterator[Field | Step]:
    """Each concept stands with both inputs or with each. A number's concepts stay together."""
    names = subject_tasks(relation, theory)
    first, second = one.decision, other.decision
    apart = set(first.concepts ^ second.concepts)
    apart.update(*(number.members for c in apart if (number := number_of(c, theory))))
    shared = [concept for concept in theory.concepts if concept not in apart]
    yield "both", [input_text(first.concepts, shared, theory)]
    for label, decision in (("first", first), ("second", second)):
        values = {concept: concept in decision.concepts for concept in apart}
        yield label, [facts_text(values, theory, LONGEST_INPUT) or "no more than that"]
        if relation.op != "rules_ignore":
            steps = Narrator(decision, theory, set(theory.concepts)).steps(names)
            yield from _first_few(step._replace(label=label) for step in steps)
    if relation.op == "rules_ignore":
        yield next(_telling_apart(names, first, second, theory))


def _telling_apart(
    names: list[str], first: Decision, second: Decision, theory: Rulebook
) -> Iterator[Step]:
    """The rules and vetoes whose concepts are met by one input alone."""
    for task in map(theory.task, [*names, *theory.in_order(first.tasks.keys() - {*names})]):
        for is_veto, rule in [*zip(repeat(True), task.vetoes), *zip(repeat(False), task.rules)]:
            body = concept_part(rule, theory)
            if (met := body.fires(first.concepts)) != body.fires(second.concepts):
                does = "has its concepts met" if body != rule else "applies" if is_veto else "fires"
                outcome = f"{does} on the {'first' if met else 'second'} alone"
                yield Step("because", task.name, rule, outcome, {}, None, is_veto)
