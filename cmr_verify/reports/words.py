"""Witnesses in the words of someone who knows the domain and not the solver."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import starmap

from cmr_verify.checking.results import Explanation, Impact
from cmr_verify.errors import some_of
from cmr_verify.logic.blame import blame
from cmr_verify.logic.formula import COUNTS, Formula
from cmr_verify.logic.printing import format_formula
from cmr_verify.reports.clauses import clauses_of, fact_text, literal_text, outcome_text
from cmr_verify.reports.ranges import number_of, range_text
from cmr_verify.rulebook.model import Decision, Rule, Rulebook
from cmr_verify.rulebook.names import format_name, readable_name
from cmr_verify.rulebook.numbers import read_threshold

LONGEST_INPUT = 200  # Facts.
_MOST_LITERALS = 24


def counted(number: int, noun: str) -> str:
    """`1 rule`, `2 rules`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def brief(formula: Formula) -> str:
    """A formula, cut short if it would fill the screen."""
    return format_formula(formula, 200, _in_a_formula)


def _in_a_formula(name: str, holds: bool) -> str:
    """In the signs of a property file, but with a comparison where the name stands for one."""
    return re.sub("^not ", "!", fact_text(name, holds))


def value_said(name: str, value: bool) -> str:
    """That a concept or task of this `name` has this `value`: `red is false`, `job != none`."""
    said = fact_text(name, True)
    is_worded = said != readable_name(name) and not read_threshold(name)
    return fact_text(name, value) if is_worded else f"{said} is {truth(value)}"


def bindings_text(bindings: Mapping[str, int | str]) -> str:
    """`a = 0, y = apple`."""
    shown = {k: readable_name(v) if isinstance(v, str) else v for k, v in bindings.items()}
    return ", ".join(f"{variable} = {value}" for variable, value in shown.items())


def facts_text(values: Mapping[str, bool], rulebook: Rulebook, most: int = _MOST_LITERALS) -> str:
    """Concept values, with those of one number as a range: `25 <= age < 45`."""
    said: dict[object, str] = {}
    for concept in sorted(values, key=lambda c: (not values[c], rulebook.position.get(c, 0))):
        if (number := number_of(concept, rulebook)) and (text := range_text(number, values)):
            if values.get(number.missing or "") and number.missing not in rulebook.group_of:
                # No group says that a missing number reaches no cut.
                unreached = [cut for cut in number.cuts if not values.get(cut, True)]
                text = ", ".join([text, *(literal_text(cut, False) for cut in unreached[:1])])
            said["number", number.name] = text
        elif read_threshold(concept) or (number and values[concept]):  # No range says this.
            said[concept] = literal_text(concept, values[concept])
        else:
            said[concept] = fact_text(concept, values[concept])
    return some_of(said.values(), most)


def input_text(true: Collection[str], concepts: Sequence[str], rulebook: Rulebook) -> str:
    """The values of these concepts, by naming the true ones and the ranges."""
    values = {c: c in true for c in concepts if c in true or number_of(c, rulebook)}
    if values:
        return f"{facts_text(values, rulebook, LONGEST_INPUT)}  (other concepts are false)"
    return f"no{' other' * (len(concepts) < len(rulebook.concepts))} concept is true"


def rule_text(task: str, rule: Rule, rulebook: Rulebook, is_veto: bool = False) -> str:
    """A rule or a veto with its id, in the words of `show`, cut short if it is long."""
    if rule.never:
        return f"[{rule.id}] {outcome_text(task, False)} in any case"
    clauses = [clause.text for clause in clauses_of(rule, rulebook)]
    if more := clauses[_MOST_LITERALS:]:
        clauses[_MOST_LITERALS:] = [f"{len(more)} more"]
    when = f"when {' and '.join(clauses)}" if clauses else "in any case"
    opening = f"veto [{rule.id}] never" if is_veto else f"[{rule.id}]"
    return f"{opening} {outcome_text(task)} {when}"


def why_false(instance: Formula, rulebook: Rulebook, decision: Decision) -> str:
    """Follow a false formula down to the part that makes it so."""
    premises, part, values = blame(instance, rulebook, decision)
    if part.op in (*COUNTS, "xor"):
        true = [brief(arg) for arg in part.args if values[arg]]
        fact = (
            f"{len(true)} of the {len(part.args)} counted {'is' if len(true) == 1 else 'are'} true"
        )
        fact += f": {some_of(true, 8)}" if true else ""
        fact += f"; ^ is {truth(values[part])} for that many" if part.op == "xor" else ""
    elif part.op == "iff":
        fact = " and ".join(f"{brief(arg)} is {truth(values[arg])}" for arg in part.args)
    elif part.op == "name":
        fact = value_said(part.label, values[part])
    else:
        fact = f"{brief(part)} is {truth(values[part])}"
    supposed = " and ".join(map(brief, premises[:4])) + (" and ..." if premises[4:] else "")
    return f"{supposed} holds, yet {fact}" if premises else fact


def explanation_text(explanation: Explanation) -> Iterator[str]:
    """What a proof rests on."""
    context = [f"assumption {name}" for name in explanation.assumptions]
    context += [f"group {format_name(name)}" for name in explanation.groups]
    yield ", ".join(context) or "no assumption and no group"
    if explanation.guards:
        guards = (
            f"{'veto' if each.kind == 'veto' else 'the priority of rule'} {each.id} "
            f"of {outcome_text(each.task)}"
            for each in explanation.guards
        )
        yield some_of(guards, _MOST_LITERALS)
    for rule in explanation.rules[:_MOST_LITERALS]:
        literals = some_of(starmap(fact_text, rule.literals.items()), _MOST_LITERALS)
        yield f"in rule {rule.id} of {outcome_text(rule.task)}: {literals}"
    if more := explanation.rules[_MOST_LITERALS:]:
        yield f"and conditions in {counted(len(more), 'more rule')}: see the JSON"
    if not explanation.rules:
        yield "no condition of any rule"


def impact_text(impact: Impact) -> Iterator[str]:
    """What a violation does to the rows of a trace."""
    did = (
        "the decisions are not recorded, or a number that they turn on"
        if impact.actual is None
        else f"it did on {impact.actual:,}"
    )
    yield f"it can occur on {impact.possible:,} of {counted(impact.rows, 'row')}; {did}"
    if row := impact.example:
        outputs = [
            fact_text(task, value)
            + (f" by rule {row.selected[task]}" if task in row.selected else "")
            for task, value in sorted(row.tasks.items(), key=lambda item: not item[1])
        ]
        true = some_of((fact_text(c, True) for c in row.concepts), _MOST_LITERALS)
        said = f"line {row.line}: {true or 'no true concept'}"
        yield said + (f"; decided {some_of(outputs, 6)}" if outputs else "")


def truth(value: bool) -> str:
    """`true` or `false`."""
    return "true" if value else "false"
