"""Witnesses in the words of someone who knows the domain and not the solver."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import starmap

from cmr_verify.checking.results import Explanation, Impact
from cmr_verify.checking.witnesses import missed_rule
from cmr_verify.errors import some_of
from cmr_verify.language.rules import shown_literals
from cmr_verify.logic.blame import blame
from cmr_verify.logic.formula import COUNTS, Formula
from cmr_verify.logic.printing import format_formula, format_literal, format_name
from cmr_verify.rulebook.model import Decision, Group, Rule, Rulebook, Task

_THRESHOLD = re.compile(r"(.+)>=(-?[\d.]+(?:e[-+]?\d+)?)")
_MOST_LITERALS = 24


def counted(number: int, noun: str) -> str:
    """`1 rule`, `2 rules`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def brief(formula: Formula) -> str:
    """A formula, cut short if it would fill the screen."""
    return format_formula(formula, limit=200)


def bindings_text(bindings: Mapping[str, int | str]) -> str:
    """`a = 0, y = apple`."""
    shown = {k: format_name(v) if isinstance(v, str) else v for k, v in bindings.items()}
    return ", ".join(f"{variable} = {value}" for variable, value in shown.items())


def facts_text(values: Mapping[str, bool], rulebook: Rulebook, most: int = _MOST_LITERALS) -> str:
    """Concept values, with the thresholds of one quantity as a range: `25 <= age < 45`."""
    said: dict[object, str] = {}
    for concept in sorted(values, key=lambda c: (not values[c], rulebook.position.get(c, 0))):
        group = rulebook.group_of.get(concept)
        if group and (interval := _interval(group, values, rulebook)):
            said[group] = interval
        else:
            said[concept] = format_literal(concept, values[concept])
    return some_of(said.values(), most)


def input_text(true: Collection[str], concepts: Iterable[str], rulebook: Rulebook) -> str:
    """The values of these concepts, by naming the true ones and the ranges."""
    ordered = {c for group in rulebook.groups if group.kind == "ordered" for c in group.concepts}
    facts = facts_text({c: c in true for c in concepts if c in true or c in ordered}, rulebook, 200)
    return f"{facts}  (other concepts are false)" if facts else "no concept is true"


def _interval(group: Group, values: Mapping[str, bool], rulebook: Rulebook) -> str | None:
    cuts = [match for concept in group.concepts if (match := _THRESHOLD.fullmatch(concept))]
    if group.kind != "ordered" or len(cuts) < len(group.concepts) or len({c[1] for c in cuts}) > 1:
        return None
    quantity = cuts[0][1]
    low = [cut[2] for cut in cuts if values.get(cut[0]) is True][-1:]
    high = [cut[2] for cut in cuts if values.get(cut[0]) is False][:1]
    if low:
        return f"{low[0]} <= {quantity} < {high[0]}" if high else f"{quantity} >= {low[0]}"
    missing = f"{quantity}=missing"  # Then no threshold is reached either.
    may_be_missing = missing in rulebook.position and values.get(missing) is not False
    return f"{quantity} < {high[0]}" + (" or missing" if may_be_missing else "")


def rule_text(task: str, rule: Rule, rulebook: Rulebook) -> str:
    """A rule with its id, as `show` prints it, cut short if it is long."""
    literals = [format_literal(*literal) for literal in shown_literals(rule, rulebook.groups)]
    body = " & ".join(literals[:_MOST_LITERALS]) or ("false" if rule.never else "true")
    more = len(literals) - _MOST_LITERALS
    return f"[{rule.id}] {format_name(task)} <- {body}" + (f" & {more} more" if more > 0 else "")


def selection_text(task: Task, decision: Decision, rulebook: Rulebook) -> Iterator[str]:
    """The selected rule, and what comes of it."""
    rule, name = task.rule_by_id[decision.selected[task.name]], format_name(task.name)
    yield rule_text(task.name, rule, rulebook)
    if decision.tasks[task.name]:
        yield f"    fires, so {name} is true"
        return
    unmet = (
        f" ({format_name(concept)} is {_truth(not value)})"
        for concept, value in shown_literals(rule)
        if (concept in decision.concepts) != value
    )
    missed = missed_rule(task, decision)
    others = f"rule {missed} would have fired" if missed else "none of its rules fires"
    yield f"    does not fire{next(unmet, '')}, so {name} is false; {others}"


def why_false(instance: Formula, rulebook: Rulebook, decision: Decision) -> str:
    """Follow a false formula down to the part that makes it so."""
    premises, part, values = blame(instance, rulebook, decision)
    if part.op in (*COUNTS, "xor"):
        true = [brief(arg) for arg in part.args if values[arg]]
        fact = (
            f"{len(true)} of the {len(part.args)} counted {'is' if len(true) == 1 else 'are'} true"
        )
        fact += f": {some_of(true, 8)}" if true else ""
        fact += f"; ^ is {_truth(values[part])} for that many" if part.op == "xor" else ""
    elif part.op == "iff":
        fact = " and ".join(f"{brief(arg)} is {_truth(values[arg])}" for arg in part.args)
    else:
        fact = f"{brief(part)} is {_truth(values[part])}"
    supposed = " and ".join(map(brief, premises[:4])) + (" and ..." if premises[4:] else "")
    return f"{supposed} holds, yet {fact}" if premises else fact


def explanation_text(explanation: Explanation) -> Iterator[str]:
    """What a proof rests on."""
    context = [f"assumption {name}" for name in explanation.assumptions]
    context += [f"group {format_name(name)}" for name in explanation.groups]
    yield ", ".join(context) or "no assumption and no group"
    for rule in explanation.rules[:_MOST_LITERALS]:
        literals = some_of(starmap(format_literal, rule.literals.items()), _MOST_LITERALS)
        yield f"in rule {rule.id} of {format_name(rule.task)}: {literals}"
    if more := explanation.rules[_MOST_LITERALS:]:
        yield f"and literals in {counted(len(more), 'more rule')}: see the JSON"
    if not explanation.rules:
        yield "no literal of any rule"


def impact_text(impact: Impact) -> Iterator[str]:
    """What a violation does to the rows of a trace."""
    did = (
        "the decisions are not recorded"
        if impact.actual is None
        else f"it did on {impact.actual:,}"
    )
    yield f"it can occur on {impact.possible:,} of {counted(impact.rows, 'row')}; {did}"
    if row := impact.example:
        outputs = [
            format_literal(task, value)
            + (f" by rule {row.selected[task]}" if task in row.selected else "")
            for task, value in sorted(row.tasks.items(), key=lambda item: not item[1])
        ]
        true = some_of(map(format_name, row.concepts), _MOST_LITERALS) or "no true concept"
        yield f"line {row.line}: {true}" + (f"; decided {some_of(outputs, 6)}" if outputs else "")


def _truth(value: bool) -> str:
    return "true" if value else "false"
