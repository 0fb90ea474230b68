"""A rule's body in the words of its columns: `age < 28 and job in [a, b]`.

Each clause reads back as exactly the literals that it stands for, given the groups. A literal for
which no comparison would do that is printed by its own name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import comb
from typing import NamedTuple

from cmr_verify.language.conjunctions import MOST_PARTS, can_be_true
from cmr_verify.language.rules import shown_literals
from cmr_verify.reports.ranges import bounds_text, number_of
from cmr_verify.rulebook.model import Rule, Rulebook
from cmr_verify.rulebook.names import readable_name
from cmr_verify.rulebook.numbers import (
    Number,
    blank_of,
    missing_name,
    read_threshold,
    special_codes,
)

_PLAIN_CONSTANT = re.compile(r"(?!-0$)-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?")


class Clause(NamedTuple):
    """What a rule asks of one column, concept or task.

    Attributes:
        place: Where that stands in the rulebook. Clauses sort by it.
        text: The demand in words.
        subject: The name of the column, concept or task.
        value: If the demand is that a category has one value: that value, as it is printed.
    """

    place: int
    text: str
    subject: str
    value: str | None = None


def value_text(value: str) -> str:
    """A category's `value`, in quotes unless it is a plain word or a plain constant."""
    return value if _PLAIN_CONSTANT.fullmatch(value) else readable_name(value)


def outcome_text(task: str, holds: bool = True) -> str:
    """A `task` as a decision, such as `grade == A`. Unless it `holds`, its negation."""
    name, _, value = task.partition("=")
    if name and value and not read_threshold(task):
        return f"{readable_name(name)} {'==' if holds else '!='} {value_text(value)}"
    return literal_text(task, holds)


def fact_text(name: str, holds: bool) -> str:
    """That a concept or task of this `name` `holds` or not: `job != none`, `not (age >= 18)`."""
    if (threshold := read_threshold(name)) is None:
        column = name.partition("=")[0]
        is_blank = name == missing_name(column)
        return _blank_text(column, holds) if is_blank else outcome_text(name, holds)
    reached = bounds_text(*threshold, None)
    return reached if holds else f"not ({reached})"  # A blank is not below the cut either.


def literal_text(name: str, holds: bool) -> str:
    """A `name` as it stands, negated unless it `holds`."""
    return "not " * (not holds) + readable_name(name)


def can_fire(literals: Mapping[str, bool], rulebook: Rulebook) -> bool:
    """Whether some input that meets the groups of the `rulebook` has all these `literals`."""
    return can_be_true(dict(literals), literals, rulebook)


def literals_of(rule: Rule) -> dict[str, bool]:
    """The value that the `rule` asks of each name in it."""
    return dict.fromkeys(rule.positive, True) | dict.fromkeys(rule.negative, False)


def clauses_of(rule: Rule, rulebook: Rulebook, present: bool = False) -> list[Clause]:
    """The body of a `rule` or a veto, in the order of the columns of its `rulebook`.

    With `present`, each number is taken to have a value unless the rule says that it has none.
    """
    literals, place = literals_of(rule), rulebook.position
    if not can_fire(literals, rulebook):
        return sorted(_plain(name, holds, rulebook) for name, holds in literals.items())
    groups = {each.name: each for each in map(rulebook.group_of.get, literals) if each}
    shown = dict(shown_literals(rule, groups.values()))
    numbers = {each.name: each for name in shown if (each := number_of(name, rulebook))}
    clauses: list[Clause] = []
    excluded: dict[str, list[str]] = {}
    for number in numbers.values():
        clauses += _of_number(number, literals, rulebook, present)
    for name in rulebook.in_order(shown):
        if number_of(name, rulebook):
            continue
        column, _, value = name.partition("=")
        holds, title = shown[name], readable_name(column)
        if not _is_a_value(name, rulebook):
            clauses.append(_plain(name, holds, rulebook))
        elif _is_a_blank(column, name, rulebook):
            clauses.append(Clause(place[name], _blank_text(column, holds), column))
        elif holds:
            text = value_text(value)
            clauses.append(Clause(place[name], f"{title} == {text}", column, text))
        else:
            excluded.setdefault(column, []).append(name)
    for column, names in excluded.items():
        values = [value_text(name.partition("=")[2]) for name in names]
        test = f"not in [{', '.join(values)}]" if values[1:] else f"!= {values[0]}"
        clauses.append(Clause(place[names[0]], f"{readable_name(column)} {test}", column))
    return sorted(clauses, key=_order)


def _order(clause: Clause) -> tuple[int, str]:
    return clause.place, clause.text


def _plain(name: str, holds: bool, rulebook: Rulebook) -> Clause:
    return Clause(rulebook.position[name], literal_text(name, holds), name)


def _blank_text(column: str, holds: bool) -> str:
    return f"{readable_name(column)} is {'' if holds else 'not '}missing"


def _is_a_blank(column: str, name: str, rulebook: Rulebook) -> bool:
    is_usual = name == missing_name(column) == blank_of(column, rulebook.position)
    return is_usual and name not in rulebook.task_by_name


def _is_a_value(name: str, rulebook: Rulebook) -> bool:
    """Whether `column == value` reads back as this name, and infers no group."""
    column, _, value = name.partition("=")
    if not (column and value) or read_threshold(name):
        return False
    if number := rulebook.numbers.get(column):
        is_code = name in special_codes(column, [name]).values() and name in rulebook.concepts
        return bool(number.missing and is_code and _PLAIN_CONSTANT.fullmatch(value))
    group = rulebook.group_of.get(name)
    return group is None or group.name == column


def _of_number(
    number: Number, literals: Mapping[str, bool], rulebook: Rulebook, present: bool
) -> Iterator[Clause]:
    name, place = number.name, rulebook.position[next(iter(number.cuts))]
    low = max((cut for c, cut in number.cuts.items() if literals.get(c)), default=None)
    high = min((cut for c, cut in number.cuts.items() if not literals.get(c, True)), default=None)
    blank = literals.get(number.missing or "", False if present else None)
    group = rulebook.group_of[next(iter(number.cuts))]
    if number.missing != group.missing and blank is not False:
        # No group says that this blank reaches no cut, which a comparison would take for granted.
        cuts = (c for c, cut in number.cuts.items() if cut in (low, high))
        yield from (_plain(concept, literals[concept], rulebook) for concept in cuts)
        if blank:
            yield Clause(place, _blank_text(name, True), name)
    elif blank or not (low or high):
        yield Clause(place, _blank_text(name, bool(blank)), name)
    else:
        has_codes = bool(low and high and special_codes(name, rulebook.concepts))
        text = bounds_text(name, low, high, may_equate=not has_codes)
        if not (low or present or _is_present(number, literals, rulebook)):
            text = f"({text} or {_blank_text(name, True)})"
        yield Clause(place, text, name)


def _is_present(number: Number, literals: Mapping[str, bool], rulebook: Rulebook) -> bool:
    """Whether the literals leave no way for the number to be blank."""
    if number.definition:
        columns = (rulebook.numbers[name] for name in number.definition.columns)
        return all(_is_present(column, literals, rulebook) for column in columns)
    if number.missing is None or literals.get(number.missing) is False:
        return True
    return any(map(literals.get, number.cuts))


# Several rules on one line


def longest_merge(bodies: Sequence[frozenset[Clause]]) -> int:
    """How many of the first `bodies` are, beside what they share, all choices of k among n."""
    shared, union, seen, best = bodies[0], bodies[0], {bodies[0]}, 1
    for count, body in enumerate(bodies[1:MOST_PARTS], 2):
        if len(body) != len(bodies[0]) or body in seen:
            break
        shared, union = shared & body, union | body
        seen.add(body)
        needed = comb(len(union - shared), len(body - shared))
        if needed > len(bodies):
            break
        if needed == count:
            best = count
    return best


def condition_text(bodies: Sequence[frozenset[Clause]]) -> str:
    """One body, or several `bodies` that `longest_merge` takes together. Empty if always true."""
    shared = frozenset.intersection(*bodies)
    items = sorted(frozenset.union(*bodies) - shared, key=_order)
    parts = [(clause.place, clause.text) for clause in shared]
    if items and (least := len(bodies[0] - shared)) > 1:
        listed = ", ".join(item.text for item in items)
        parts.append((items[0].place, f"at least {least} of ({listed})"))
    elif items:
        first, *others = _alternatives(items)
        either = " or ".join([first, *others])
        parts.append((items[0].place, f"({either})" if others and shared else either))
    return " and ".join(text for _, text in sorted(parts))


def _alternatives(items: Sequence[Clause]) -> Iterator[str]:
    """The values of one category go into one set."""
    values: dict[str, list[str]] = {}
    for item in items:
        if item.value is not None:
            values.setdefault(item.subject, []).append(item.value)
    for item in items:
        own = values.get(item.subject, [])
        if item.value is None or not own[1:]:
            yield item.text
        elif item.value == own[0]:
            yield f"{readable_name(item.subject)} in [{', '.join(own)}]"
