"""The concepts, groups and class sets that the comparisons in a text of rules imply.

Where a text leaves a choice, the reading with more inputs is taken: a category may have a value
that is named nowhere, and a number may lie between any two whole ones.
"""

from collections.abc import Container, Iterator, Sequence
from decimal import Decimal

from cmr_verify.language.expansion import expand_number
from cmr_verify.language.rule_parser import RuleText
from cmr_verify.language.syntax import Bracketed, Chain, Node, Word
from cmr_verify.language.typed import Among, Blank, Condition, Within, cuts_of, names_a_blank
from cmr_verify.language.vocabulary import Names
from cmr_verify.rulebook.definitions import Definition
from cmr_verify.rulebook.model import ClassSet, Group, Rulebook
from cmr_verify.rulebook.numbers import (
    Cut,
    as_number,
    missing_name,
    read_threshold,
    special_codes,
    value_name,
)


def inferred_terms(text: RuleText) -> tuple[tuple[str, ...], tuple[Group, ...]]:
    """The concepts and the groups of a `text`: those that it declares, and those that it needs.

    Nothing is added for a condition that disagrees with a declaration, so it is refused later.
    """
    terms = _Terms(text)
    about: dict[str, list[Condition]] = {}
    for condition in (each for typed in text.rules for each in typed.conditions):
        about.setdefault(condition.name, []).append(condition)
    computed = (word for name, each in text.numbers.items() for word in (*_words(each), name))
    for name in dict.fromkeys(computed):
        if not any(isinstance(each, Within | Among) for each in about.get(name, ())):
            terms.need_number(name, can_be_blank=name in about and name not in text.numbers)
    for name, conditions in about.items():
        if name in text.numbers:  # It is blank where one of its columns is, and has no flag.
            kept = (each for each in conditions if not isinstance(each, Blank))
            conditions = [c._replace(or_blank=False) if isinstance(c, Within) else c for c in kept]
        terms.add(name, conditions)
    return terms.concepts(), tuple(terms.groups)


def definitions_of(text: RuleText, outline: Rulebook) -> dict[str, Definition]:
    """What the `number` lines of a `text` say, given a rulebook with its groups."""
    names = Names(outline)
    for name, expression in text.numbers.items():
        names.defined[name] = expand_number(expression, text.source, names)
    return names.defined


def _words(node: Node) -> Iterator[str]:
    if isinstance(node, Word) and node.plain:
        yield node.plain
    elif isinstance(node, Bracketed):
        yield from _words(node.inner)
    elif isinstance(node, Chain):
        yield from (word for operand in node.operands for word in _words(operand))


def inferred_classes(text: RuleText) -> Iterator[ClassSet]:
    """A class set for the values of each name that a head of the `text` compares with ==."""
    declared = {task for classes in text.classes for task in classes.tasks}
    tasks = dict.fromkeys(typed.task for typed in text.rules)
    for name in dict.fromkeys(typed.choice for typed in text.rules if typed.choice):
        members = tuple(task for task in tasks if task.startswith(value_name(name, "")))
        if members[1:] and declared.isdisjoint(members):
            yield ClassSet(name, members)


class _Terms:
    """The concepts and groups so far."""

    def __init__(self, text: RuleText) -> None:
        self.groups = list(text.groups)
        self._tasks = {typed.task for typed in text.rules}
        self._listed: Sequence[str] | None = text.head.get("concepts")
        self._grouped = {name for group in text.groups for name in group.members}
        self._named = list(dict.fromkeys(_used(text) if self._listed is None else self._listed))
        self._others = set(text.others)
        self._added: list[str] = []

    def concepts(self) -> tuple[str, ...]:
        """Those of a `concepts` line come first, and otherwise those of the groups."""
        if self._listed is not None:
            return (*self._listed, *(c for c in self._added if c not in self._listed))
        grouped = (name for group in self.groups for name in group.members)
        return tuple(dict.fromkeys([*grouped, *self._named, *self._added]))

    def add(self, name: str, conditions: Sequence[Condition]) -> None:
        """Take in all that the rules ask of one name."""
        prefix, blank = value_name(name, ""), missing_name(name)
        if any(task == name or task.startswith(prefix) for task in self._tasks):
            return
        asks_blank = any(map(names_a_blank, conditions))
        values = [c for c in self._named if c.startswith(prefix) and c != blank]
        declared = next((group for group in self.groups if group.name == name), None)
        by_size = any(isinstance(each, Within) for each in conditions)
        is_ungrouped = not (by_size or self._others.isdisjoint([blank, *values]))
        values = [concept for concept in values if not (by_size and concept in self._others)]
        if declared and as_number(declared, ()):
            self._add_number(name, conditions, declared, asks_blank)
        elif declared or not self._grouped.isdisjoint([name, *values]) or is_ungrouped:
            return
        elif name in self._named:  # It is true or false, so it can only be blank besides.
            if asks_blank:
                self._put(Group(name, "at_most_one", (name, blank)))
        elif self._thresholds(name) or (not values and _suit_a_number(conditions)):
            self._add_number(name, conditions, None, asks_blank or blank in self._named)
        else:
            if self._listed is None or not values:
                sets = (each for each in conditions if isinstance(each, Among))
                values += [prefix + value for each in sets for value in each.values]
            if blank not in self._grouped and (asks_blank or blank in self._named):
                values.append(blank)
            if values:
                self._put(Group(name, "at_most_one", tuple(dict.fromkeys(values))))

    def need_number(self, name: str, can_be_blank: bool) -> None:
        """Give a group to a number that arithmetic names, and that no rule compares."""
        if all(group.name != name for group in self.groups):
            cuts = self._thresholds(name) or {(zero := Cut(Decimal(0))): zero.name(name)}
            missing = (
                missing_name(name) if can_be_blank or missing_name(name) in self._named else None
            )
            self._put(Group(name, "ordered", tuple(cuts[cut] for cut in sorted(cuts)), missing))

    def _add_number(
        self, name: str, conditions: Sequence[Condition], declared: Group | None, can_be_blank: bool
    ) -> None:
        cuts = self._thresholds(name)
        if declared:
            cuts |= {read[1]: c for c in declared.concepts if (read := read_threshold(c))}
        codes = special_codes(name, self._others).keys()
        by_size = (c for c in conditions if not (isinstance(c, Among) and _names(c, codes)))
        for cut in (cut for each in by_size for cut in cuts_of(each)):
            cuts.setdefault(cut, cut.name(name))
        missing, blank = declared.missing if declared else None, missing_name(name)
        # Beside a declared group, a blank that the text names already stays as loose as it is.
        is_free = blank not in (self._named if declared else self._grouped)
        if can_be_blank and not missing and is_free:
            missing = blank
        self._put(Group(name, "ordered", tuple(cuts[cut] for cut in sorted(cuts)), missing))

    def _thresholds(self, name: str) -> dict[Cut, str]:
        """Those of a number that the text has in quotes, and in no group."""
        free = (c for c in self._named if c not in self._grouped and c not in self._others)
        loose = ((concept, read_threshold(concept)) for concept in free)
        return {read[1]: concept for concept, read in loose if read and read[0] == name}

    def _put(self, group: Group) -> None:
        """In place of the group of its name, or else after the others."""
        names = [each.name for each in self.groups]
        if group.name in names:
            self.groups[names.index(group.name)] = group
        else:
            self.groups.append(group)
        self._added += group.members


def _used(text: RuleText) -> Iterator[str]:
    """The concepts that a text names: in its groups, in its rules by task, then in its vetoes."""
    tasks = {task: at for at, task in enumerate(dict.fromkeys(t.task for t in text.rules))}
    vetoed = dict.fromkeys(typed.task for typed in text.rules if typed.is_veto)
    later = {task: at for at, task in enumerate(vetoed, len(tasks))}
    yield from (name for group in text.groups for name in group.members)
    for typed in sorted(text.rules, key=lambda t: (later if t.is_veto else tasks)[t.task]):
        yield from (c for c in typed.rule.positive + typed.rule.negative if c not in tasks)
    yield from text.others


def _names(condition: Among, codes: Container[Decimal]) -> bool:
    return any(value in codes for _, value in condition.steps)


def _suit_a_number(conditions: Sequence[Condition]) -> bool:
    """Whether one compares by size, or all the values that they name are constants."""
    sets = [each for each in conditions if isinstance(each, Among)]
    by_size = any(isinstance(each, Within) for each in conditions)
    return by_size or (bool(sets) and not any(each.words for each in sets))
