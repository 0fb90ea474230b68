"""A typed rule as conjunctions of concepts, of which exactly one is true wherever its body is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import groupby

from cmr_verify.errors import PropertyError, did_you_mean, some_of
from cmr_verify.language.typed import Among, Blank, Condition, TypedRule, Within, cuts_of
from cmr_verify.rulebook.model import Group, Rule, Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import (
    Cut,
    Day,
    Number,
    column_of,
    missing_name,
    special_codes,
    value_name,
)

MOST_PARTS = 1000

_Literals = dict[str, bool]


def conjunctions(typed: TypedRule, outline: Rulebook) -> list[Rule]:
    """The rules that a `typed` rule stands for: at least one, and each with its id and priority.

    The `outline` gives the concepts, groups and tasks. A constant must be one of its cuts.
    """
    rule = typed.rule
    if not typed.conditions:
        return [rule]
    parts = [dict.fromkeys(rule.positive, True) | dict.fromkeys(rule.negative, False)]
    for ways in _Reader(typed, outline).ways():
        parts = [a | b for a in parts for b in ways if _agree(a, b, outline)]
        if len(parts) > MOST_PARTS:
            hint = "shorten its sets, or list the other values with not in [...]"
            raise typed.error(f"this rule stands for more than {MOST_PARTS:,} conjunctions", hint)
    if not parts:
        hint = "its conditions contradict each other; a rule that cannot fire has the body false"
        raise typed.error("this rule is true of no input", hint)
    return [replace(rule, positive=_side(p, True), negative=_side(p, False)) for p in parts]


def _side(literals: _Literals, value: bool) -> tuple[str, ...]:
    return tuple(name for name in literals if literals[name] == value)


def _agree(one: _Literals, other: _Literals, outline: Rulebook) -> bool:
    """Whether both can be true, by the groups that the `other` reads."""
    if any(one.get(name, value) != value for name, value in other.items()):
        return False
    return can_be_true(one | other, other, outline)


def can_be_true(literals: _Literals, among: Iterable[str], outline: Rulebook) -> bool:
    """Whether the `literals` meet the groups that the `outline` has for the names `among` them."""
    groups = {group.name: group for group in map(outline.group_of.get, among) if group}
    return all(_can_meet(literals, group) for group in groups.values())


def _can_meet(literals: _Literals, group: Group) -> bool:
    """Whether the fewest true concepts that the group then needs keep clear of the false ones."""
    members = group.concepts
    true = [at for at, name in enumerate(members) if literals.get(name)]
    if group.kind != "ordered":
        is_left = group.kind == "at_most_one" or any(literals.get(name, True) for name in members)
        return len(true) <= 1 and is_left
    is_blank = literals.get(group.missing or "")
    return not true or (not is_blank and all(literals.get(n, True) for n in members[: true[-1]]))


def _exclude(one: str, other: str, outline: Rulebook) -> bool:
    """Whether two names are different values of one category."""
    group = outline.group_of.get(one)
    is_shared = group is outline.group_of.get(other)
    return one != other and group is not None and is_shared and group.kind != "ordered"


class _Reader:
    """Looks up the conditions of one rule."""

    def __init__(self, typed: TypedRule, outline: Rulebook) -> None:
        self._typed, self._outline = typed, outline

    def ways(self) -> Iterator[list[_Literals]]:
        """For each number, and each other condition, the ways to meet it. No two overlap."""
        numbers, done = self._outline.numbers, set()
        coded = list(filter(self._is_about_codes, self._typed.conditions))
        yield from map(self._values, coded)
        conditions = [each for each in self._typed.conditions if each not in coded]
        for each in conditions:
            if each.name not in numbers:
                yield self._values(each)
            elif each.name not in done:
                done.add(each.name)
                yield self._ranges(
                    numbers[each.name], [c for c in conditions if c.name == each.name]
                )

    # Numbers

    def _is_about_codes(self, condition: Condition) -> bool:
        number = self._outline.numbers.get(condition.name)
        if isinstance(condition, Blank) or not (number and number.missing):
            return False
        codes = special_codes(number.name, self._outline.concepts)
        named = [sign in ("==", "!=") and value in codes for sign, value in condition.steps]
        if any(named) and not (all(named) and isinstance(condition, Among)):
            hint = "give the codes a condition or a rule of their own, as in score in [-8, -9]"
            raise self._error(condition, "this mixes special codes with numbers", hint)
        return any(named)

    def _ranges(self, number: Number, conditions: Sequence[Condition]) -> list[_Literals]:
        """The cuts part the line into bands. Each run of bands that meet the conditions is one."""
        names = {cut: name for name, cut in number.cuts.items()}
        for each in conditions:
            self._require_suitable(each, number)
        cuts = sorted({cut for each in conditions for cut in cuts_of(each)})
        met = [all(_is_met(c, set(cuts[:n])) for c in conditions) for n in range(len(cuts) + 1)]
        takes_blank = all(map(_is_met_by_a_blank, conditions))
        is_declared = number.missing in self._outline.group_of  # Then a blank reaches no cut.
        ranges, flags = [], self._blanks_of_columns(number)
        for run in (list(run) for ok, run in groupby(range(len(met)), met.__getitem__) if ok):
            low, high = run[0], run[-1]
            literals = {names[cuts[low - 1]]: True} if low else {}
            if high < len(cuts):
                literals[names[cuts[high]]] = False
            if number.missing and not (is_declared and (low or takes_blank)):
                literals[number.missing] = False
            if not (low or takes_blank):
                literals |= dict.fromkeys(flags, False)
            ranges.append(literals)
        for at, flag in enumerate(flags if takes_blank and not met[0] else ()):
            ranges.append({**dict.fromkeys(flags[:at], False), flag: True})
        if number.missing and takes_blank and not (is_declared and met[0]):
            ranges.append({number.missing: True})
        return ranges

    def _blanks_of_columns(self, number: Number) -> list[str]:
        """The concepts by which a derived number has no value, and reaches no cut."""
        columns = number.definition.columns if number.definition else ()
        return [flag for name in columns if (flag := self._outline.numbers[name].missing)]

    def _require_suitable(self, condition: Condition, number: Number) -> None:
        name = format_name(number.name)
        if isinstance(condition, Blank) and not (number.missing or self._blanks_of_columns(number)):
            raise self._never_blank(condition)
        if isinstance(condition, Among) and condition.words:
            word = condition.words[0]
            hint = f"write missing({name})" if word == "missing" else "compare it with constants"
            raise self._error(condition, f'{name} is a number, and "{word}" is no constant', hint)
        if any(isinstance(cut.value, Day) != number.is_date for cut in cuts_of(condition)):
            hint = "a date is compared with a date such as 2024-01-31, and nothing else is"
            raise self._error(condition, f"this constant does not suit {name}", hint)
        if lacking := sorted(cuts_of(condition).difference(number.cuts.values())):
            needed = some_of(cut.name(number.name, short=True) for cut in lacking)
            hint = (
                f"the model's cuts of {name} are {some_of(number.cuts, 50)}; compare at those, "
                "or give the rule to train, which makes its constants cuts of a table"
            )
            raise self._error(condition, f"this needs {needed}, which is no cut of the model", hint)

    # Categories

    def _values(self, condition: Condition) -> list[_Literals]:
        if isinstance(condition, Within):
            raise self._unknown(condition, "a number")
        if isinstance(condition, Among):
            names = [self._value(condition, value) for value in condition.values]
        elif (blank := missing_name(condition.name)) in self._outline.position:
            names = [blank]
        else:
            raise self._never_blank(condition)
        if not condition.holds:
            return [dict.fromkeys(names, False)]
        return [
            {name: True} | {e: False for e in names[:at] if not _exclude(e, name, self._outline)}
            for at, name in enumerate(names)
        ]

    def _value(self, condition: Among, value: str) -> str:
        names, prefix = self._outline.position, value_name(condition.name, "")
        if prefix + value in names:
            return prefix + value
        values = [each.removeprefix(prefix) for each in names if each.startswith(prefix)]
        if not values or condition.name in names:
            raise self._unknown(condition, "a number or a category")
        listed = f"its values are {some_of(map(format_name, values), 50)}"
        hint = "; ".join(filter(None, [did_you_mean(value, values), listed]))
        message = f"{format_name(condition.name)} has no value {format_name(value)}"
        raise self._error(condition, message, hint)

    # Errors

    def _never_blank(self, condition: Blank) -> PropertyError:
        known = self._outline.position
        if condition.name not in (*known, *map(column_of, known)):
            return self._unknown(condition, "a number or a category")
        hint = "in a text, list it in the group; train adds it to a plain table, but edit cannot"
        return self._error(condition, f'there is no concept "{missing_name(condition.name)}"', hint)

    def _unknown(self, condition: Condition, wanted: str) -> PropertyError:
        known, name = self._outline.position, format_name(condition.name)
        columns = list(dict.fromkeys(filter(None, map(column_of, known))))
        if condition.name in known:
            hint = f"it is true or false, so write {name} or !{name}"
        elif condition.name in columns:
            hint = (
                f"a number is an ordered group of rising thresholds such as {name}>=18; "
                f"a category is compared as {name} == VALUE"
            )
        else:
            listed = f"there are {some_of(map(format_name, columns)) or 'none'}"
            hint = did_you_mean(condition.name, columns) or listed
        return self._error(condition, f"{name} is not {wanted}", hint)

    def _error(self, condition: Condition, message: str, hint: str) -> PropertyError:
        return self._typed.source.error(condition.at, message, hint)


def _is_met_by_a_blank(condition: Condition) -> bool:
    """Of the comparisons, only != is true where the number is absent."""
    if isinstance(condition, Within):
        return (
            condition.or_blank
            or all(sign == "!=" for sign, _ in condition.steps) == condition.holds
        )
    return isinstance(condition, Blank) == condition.holds


def _is_met(condition: Condition, reached: set[Cut]) -> bool:
    """Whether it is true of a number that is present, and reaches just these cuts."""
    if isinstance(condition, Blank):
        return not condition.holds
    steps = (_compares(sign, constant, reached) for sign, constant in condition.steps)
    return (any(steps) if isinstance(condition, Among) else all(steps)) == condition.holds


def _compares(sign: str, constant: Decimal, reached: set[Cut]) -> bool:
    at_least, above = Cut(constant) in reached, Cut(constant, strict=True) in reached
    if sign in ("==", "!="):
        return (at_least and not above) == (sign == "==")
    return {"<": not at_least, ">=": at_least, "<=": not above, ">": above}[sign]
