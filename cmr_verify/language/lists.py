"""Turns the lines of rule lists into rules, with the priorities that their order gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from cmr_verify.language.condition_parser import split_body
from cmr_verify.language.list_parser import ListLine
from cmr_verify.language.source import Source
from cmr_verify.language.typed import Among, TypedRule
from cmr_verify.rulebook.model import ClassSet, Rule
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import column_of, value_name

_UNNUMBERED = 0  # No rule may have this id.


@dataclass
class _List:
    """The lines from an `if` to its `otherwise`, with the title that a `decide` gave them."""

    title: str | None
    lines: list[ListLine] = field(default_factory=list)

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(line.task for line in self.lines if line.task))


def add_lists(
    source: Source, lines: Sequence[ListLine], rules: list[TypedRule], classes: list[ClassSet]
) -> None:
    """Add what the `lines` of a `source` say to its other `rules` and its declared `classes`.

    A list that gives several tasks makes them a class set, unless they are in one.
    """
    tasks = {line.task for line in lines if line.kind != "decide"} | {each.task for each in rules}
    decided = {each.task for each in rules if not each.is_veto}
    vetoes = [line for line in lines if line.kind == "never"]
    added = [typed for line in vetoes for typed in _rules(source, line)]
    for each in _lists(source, lines):
        unit, start = _unit(source, each, classes), each.lines[0].at
        if twice := decided.intersection(unit):
            message = f"{format_name(min(twice))} has rules outside this list"
            raise source.error(start, message, "put them all into one list, joined by else if")
        if late := next((veto for veto in vetoes if veto.task in unit and veto.at > start), None):
            hint = "it holds whatever the list says, so move it above the first if"
            raise source.error(late.at, "a never line stands below its list", hint)
        decided.update(unit)
        added += _ranked(source, each.lines, len(unit) > 1, tasks)
    everything = sorted([*rules, *added], key=lambda typed: typed.at)
    rules[:] = _numbered(everything)


def _lists(source: Source, lines: Sequence[ListLine]) -> list[_List]:
    found: list[_List] = []
    title, is_open = None, False
    for line in lines:
        if line.kind in ("decide", "never"):
            title = line.task if line.kind == "decide" else title
            is_open &= line.kind == "never"
            continue
        before = found[-1].lines[-1].kind if is_open else None
        if line.kind == "may" and before not in ("choice", "else choice", "may"):
            hint = "put the line 'the selector chooses' above it"
            raise source.error(line.at, "nothing chooses among these lines", hint)
        if line.kind.startswith("else") and before in (None, "otherwise"):
            hint = "a list begins with if, and ends with otherwise"
            raise source.error(line.at, "this else continues no list", hint)
        if line.kind in ("if", "choice") or not is_open:
            found.append(_List(title))
            title = None
        found[-1].lines.append(line)
        is_open = line.kind != "otherwise" or line.goes_on
    return found


def _unit(source: Source, listed: _List, classes: list[ClassSet]) -> tuple[str, ...]:
    """The tasks that a list decides. Any new class set is added to the `classes`."""
    tasks, last = listed.tasks, listed.lines[-1]
    declared = next((each for each in classes if not set(tasks).isdisjoint(each.tasks)), None)
    if declared and (strangers := [task for task in tasks if task not in declared.tasks]):
        message = f"{format_name(strangers[0])} is no class of {format_name(declared.name)}"
        raise source.error(listed.lines[0].at, message, "a list decides one class set or one task")
    unit = declared.tasks if declared else tasks
    if unit[1:] and (no := next((line for line in listed.lines if not line.holds), None)):
        hint = "name a class, or write otherwise no class"
        raise source.error(no.at, "a list of several tasks cannot say no to one of them", hint)
    if last.kind.endswith("choice"):
        raise source.error(last.at, "there is nothing to choose", "add lines such as may say Y")
    if tasks[1:] and not declared:
        columns = set(map(column_of, tasks))
        name = listed.title or (columns.pop() if len(columns) == 1 else None) or "classes"
        while any(each.name == name for each in classes):
            name += "'"
        classes.append(ClassSet(name, tasks))
    return unit


def _ranked(
    source: Source, lines: Sequence[ListLine], is_set: bool, tasks: set[str | None]
) -> Iterator[TypedRule]:
    """The options of a choice share a priority, and every other rule has its own."""
    levels: list[list[TypedRule]] = []
    zero = None  # The level that is to have priority 0: the last choice.
    defaults = 0
    for line in lines:
        if line.kind.endswith("choice"):
            zero = len(levels)
            levels.append([])
        elif line.kind == "may":
            levels[-1] += _rules(source, line)
        elif not line.holds:
            yield from _rules(source, line)
        elif line.task:
            levels += ([typed] for typed in _rules(source, line))
            defaults += is_set and line.kind == "otherwise"
    below = [] if zero is None else [typed for level in levels[zero:] for typed in level]
    if is_set and any(_names_a_task(typed, tasks) for typed in below):
        zero = None  # Only a rule above priority 0 may name a task.
    above = len(levels) - defaults if zero is None else zero
    for at, level in enumerate(levels):
        priority = above - at - (zero is None and at >= above)
        yield from (each._replace(rule=replace(each.rule, priority=priority)) for each in level)


def _names_a_task(typed: TypedRule, tasks: set[str | None]) -> bool:
    sets = (each for each in typed.conditions if isinstance(each, Among))
    values = (value_name(each.name, value) for each in sets for value in each.values)
    return not tasks.isdisjoint([*typed.rule.positive, *typed.rule.negative, *values])


def _rules(source: Source, line: ListLine) -> Iterator[TypedRule]:
    """One for each way to meet the line's condition."""
    assert line.task is not None
    first, *more = line.ids or [_UNNUMBERED]
    for at, way in enumerate(line.ways):
        positive, negative, conditions = split_body(source, way)
        yield TypedRule(
            source,
            line.at,
            line.task,
            Rule(first, positive, negative, never=not line.holds),
            conditions,
            is_veto=line.kind == "never",
            part_ids=tuple(more),
            is_further=at > 0,
        )


def _numbered(rules: Sequence[TypedRule]) -> Iterator[TypedRule]:
    """A line without an id gets one after all that were typed."""
    last: dict[tuple[str, bool], int] = {}
    for typed in rules:
        key = typed.task, typed.is_veto
        last[key] = max(last.get(key, 0), typed.rule.id, *typed.part_ids)
    for typed in rules:
        if typed.rule.id == _UNNUMBERED:
            key = typed.task, typed.is_veto
            last[key] += not typed.is_further
            yield typed._replace(rule=replace(typed.rule, id=last[key]))
        else:
            yield typed
