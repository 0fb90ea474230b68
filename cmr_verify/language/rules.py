"""Rules and whole rulebooks as text: `apple <- red & !square`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

from cmr_verify.errors import RulebookError, harmless
from cmr_verify.language.conjunctions import conjunctions
from cmr_verify.language.inferring import definitions_of, inferred_classes, inferred_terms
from cmr_verify.language.rule_parser import parse_rules
from cmr_verify.language.typed import TypedRule
from cmr_verify.logic.printing import format_literal
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Task
from cmr_verify.rulebook.names import format_name, readable_name
from cmr_verify.rulebook.numbers import column_of

PART_OF = "part_of"  # In a rule's metadata: the id of the typed rule that it is a further part of.


def shown_literals(rule: Rule, groups: Iterable[Group] = ()) -> list[tuple[str, bool]]:
    """A rule's literals, less the negations that follow from its others and the groups."""
    positive, negative = rule.literal_sets
    implied: set[str] = set()
    for group in groups if negative else ():
        if group.kind == "ordered" and group.missing not in positive:
            implied.update([concept for concept in group.concepts if concept in negative][1:])
            if group.missing and not positive.isdisjoint(group.concepts):
                implied.add(group.missing)
        elif not positive.isdisjoint(group.members):
            implied.update(group.concepts)
    return [(c, True) for c in rule.positive] + [
        (c, False) for c in rule.negative if c not in implied
    ]


def format_rule(
    task: str, rule: Rule, groups: Iterable[Group] = (), most: int | None = None
) -> str:
    """A rule as text, without the negations that the given groups imply.

    Literals beyond the `most` are only counted.
    """
    literals = shown_literals(rule, groups)
    pieces = [format_literal(*literal) for literal in literals[:most]]
    if more := len(literals) - len(pieces):
        pieces.append(f"{more} more")
    body = " & ".join(pieces) or ("false" if rule.never else "true")
    return f"{format_name(task)} <- {body}" + f" (priority {rule.priority})" * bool(rule.priority)


def format_veto(
    task: str, veto: Rule, groups: Iterable[Group] = (), most: int | None = None
) -> str:
    """A veto as text, with its id."""
    return f"veto [{veto.id}] {format_rule(task, veto, groups, most)}"


def source_of(rule: Rule) -> str | None:
    """The name of the property for which a guard was made, on one line."""
    name = rule.metadata.get("property")
    return " ".join(harmless(name).split()) if isinstance(name, str) else None


def typed_id(rule: Rule) -> int:
    """Its id or, if it is a further part of a typed rule, the id of that."""
    whole = rule.metadata.get(PART_OF)
    return whole if type(whole) is int else rule.id


def format_rulebook(rulebook: Rulebook) -> str:
    """A rulebook as exact text, from which `parse_rulebook` gives it back whole."""
    lines = [f"version {rulebook.version}{_metadata(rulebook.metadata)}"]
    lines += [f"concepts: [{_names(rulebook.concepts)}]", *_groups(rulebook, format_name)]
    lines += [f"number {format_name(name)} = {each}" for name, each in rulebook.definitions.items()]
    lines += _classes(rulebook, format_name)
    if rulebook.selector:
        inputs = rulebook.selector.inputs
        lines.append(f"selector: {inputs if inputs == 'embedding' else f'[{_names(inputs)}]'}")
    for task in rulebook.tasks:
        name = task.name
        lines += ["", *(format_veto(name, veto) + _metadata(veto.metadata) for veto in task.vetoes)]
        lines += [f"[{r.id}] {format_rule(name, r)}{_metadata(r.metadata)}" for r in task.rules]
    return "\n".join(lines) + "\n"


def declarations(rulebook: Rulebook) -> Iterator[str]:
    """What a text needs beside the rules of a `rulebook`, so that importing infers nothing."""
    yield from _classes(rulebook, readable_name)
    yield from _groups(rulebook, readable_name)
    read = frozenset[str]().union(*(task.concepts for task in rulebook.tasks))
    free = (concept for concept in rulebook.concepts if concept not in rulebook.group_of)
    if others := [concept for concept in free if concept not in read or column_of(concept)]:
        yield f"other concepts: [{', '.join(map(readable_name, others))}]"


def _groups(rulebook: Rulebook, name: Callable[[str], str]) -> Iterator[str]:
    for group in rulebook.groups:
        missing = f" missing {name(group.missing)}" if group.missing else ""
        members = ", ".join(map(name, group.concepts))
        yield f"group {name(group.name)}: {group.kind} [{members}]{missing}"


def _classes(rulebook: Rulebook, name: Callable[[str], str]) -> Iterator[str]:
    for classes in rulebook.classes:
        yield f"classes {name(classes.name)}: [{', '.join(map(name, classes.tasks))}]"


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(format_name, names))


def _metadata(metadata: Mapping[str, Any]) -> str:
    return f"  #: {json.dumps(dict(metadata))}" if metadata else ""


def parse_rulebook(text: str, name: str = "<rules>", imported: bool = False) -> Rulebook:
    """The rulebook that a text gives, with the concepts and groups that its comparisons imply.

    A text with a `version` line has its own metadata. Any other gets the `never` rules that its
    guards need.

    Args:
        text: Rules as text. Without a `concepts` line, the concepts are those that it uses.
        name: What errors call the text.
        imported: Whether to mark a text with no `version` line as imported.
    """
    read = parse_rules(text, name)
    head = {"metadata": {"imported": "text"} if imported else {}, **read.head}
    version = head.pop("version", None)
    head["concepts"], groups = inferred_terms(read)
    classes = (*read.classes, *inferred_classes(read))
    typed: dict[str, list[TypedRule]] = {}
    for each in read.rules:
        typed.setdefault(each.task, []).append(each)
    try:
        outline = Rulebook(head["concepts"], tuple(Task(y, (Rule(1),)) for y in typed), groups)
        head["definitions"] = definitions_of(read, outline)
        outline = replace(outline, definitions=head["definitions"])
        tasks = {task: _task(task, own, outline) for task, own in typed.items()}
        for members in (each.tasks for each in classes):
            tasks |= _ranked([tasks[y] for y in members if y in tasks], read.rules)
        if version is None:
            in_a_set = {task for each in classes for task in each.tasks}
            tasks = {y: _able_to_say_no(task, y in in_a_set) for y, task in tasks.items()}
        rulebook = Rulebook(tasks=tuple(tasks.values()), groups=groups, classes=classes, **head)
    except RulebookError as error:
        raise RulebookError(f"{name}: {error.message}", error.hint) from None
    if version and version.value < rulebook.version:
        lacking = "derived numbers" if rulebook.definitions else "guards and no missing"
        hint = f"write version {rulebook.version}"
        raise read.source.error(version.at, f"version {version.value} has no {lacking}", hint)
    return rulebook


def _task(name: str, typed: Sequence[TypedRule], outline: Rulebook) -> Task:
    rules, vetoes = ([each for each in typed if each.is_veto == kind] for kind in (False, True))
    return Task(name, _numbered(rules, outline), _numbered(vetoes, outline))


def _numbered(typed: Sequence[TypedRule], outline: Rulebook) -> tuple[Rule, ...]:
    """The first part of each line has its id. Further parts take its others, or else new ones."""
    spare = count(max((n for each in typed for n in (each.rule.id, *each.part_ids)), default=0) + 1)
    rules: list[Rule] = []
    ids: Iterator[int] = spare
    for each in typed:
        parts = conjunctions(each, outline)
        if not each.is_further:
            rules.append(parts.pop(0))
            ids = chain(each.part_ids, spare)
        marked = {**each.rule.metadata, PART_OF: each.rule.id}
        rules += [replace(rule, id=next(ids), metadata=marked) for rule in parts]
    return tuple(rules)


def _ranked(classes: Sequence[Task], typed: Sequence[TypedRule]) -> dict[str, Task]:
    """Classes that were typed as a rule list stay one: priorities move apart for the parts."""
    names = {task.name for task in classes}
    own = (each.rule for each in typed if each.task in names and not each.is_veto)
    given = [rule.priority for rule in own if not rule.never]
    if len(set(given)) < len(given):
        return {}
    rules = [(task.name, rule) for task in classes for rule in task.rules if not rule.never]
    moved, highest, lowest = {}, -1, 0
    for name, rule in sorted(rules, key=lambda entry: abs(entry[1].priority)):
        if rule.priority >= 0:
            moved[name, rule] = highest = max(rule.priority, highest + 1)
        else:
            moved[name, rule] = lowest = min(rule.priority, lowest - 1)

    def ranked(name: str, rule: Rule) -> Rule:
        return replace(rule, priority=moved.get((name, rule), rule.priority))

    return {t.name: replace(t, rules=tuple(ranked(t.name, r) for r in t.rules)) for t in classes}


def _able_to_say_no(task: Task, is_class: bool) -> Task:
    """With the `never` rule that it lacks, if any. That leaves the selector no new choice."""
    rules = task.rules
    never = Rule(max((rule.id for rule in rules), default=0) + 1, never=True)
    if not is_class and all(rule.priority for rule in rules):
        return replace(task, rules=(*rules, never))
    if (task.vetoes or is_class) and not any(rule.never for rule in rules):
        return replace(task, rules=(*rules, replace(never, priority=-1)))
    return task
