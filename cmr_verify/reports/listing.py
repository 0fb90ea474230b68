"""A rulebook's lines in the order in which they apply, for any way of showing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby, product
from typing import Literal, NamedTuple

from cmr_verify.language.rules import source_of, typed_id
from cmr_verify.reports.clauses import (
    can_fire,
    clauses_of,
    condition_text,
    literals_of,
    longest_merge,
    outcome_text,
)
from cmr_verify.reports.measured import Key, Measured, Tally
from cmr_verify.rulebook.model import Rule, Rulebook, Task, Unit

Kind = Literal["never", "if", "else if", "otherwise", "choice", "may"]
NO_CLASS = "no class"
_MOST_COMPARED = 200  # Among more rules or vetoes than this, an overlap is taken for granted.


@dataclass(frozen=True)
class Line:
    """One line of a listing.

    Attributes:
        kind: "never" is a veto. "if", "else if" and "otherwise" apply in their order. "choice"
            hands the decision to the selector, whose options are the "may" lines after it.
        outcome: The decision in words: `grade == A`, `not loan` or `no class`. For "never" it is
            what is ruled out, and for "choice" the whole sentence.
        condition: When it applies, in words. It is empty if there is no condition.
        task: Whose rules or vetoes it stands for, if anyone's.
        ids: Their ids: of vetoes for "never", and otherwise of rules.
        requirement: The name of the statement that it was made for.
        unless_ruled_out: Whether a "never" line can make a reader pass over this class.
        tally: The rows that it decided, if they were counted.
        share: Those as a share of all the measured rows.
        precision: The share of its labelled rows on which it was right.
    """

    kind: Kind
    outcome: str
    condition: str = ""
    task: str | None = None
    ids: tuple[int, ...] = ()
    requirement: str | None = None
    unless_ruled_out: bool = False
    tally: Tally | None = None
    share: float | None = None
    precision: float | None = None

    @property
    def text(self) -> str:
        """The line as a sentence, without its ids and figures."""
        unless = " unless ruled out" * self.unless_ruled_out
        when = f" when {self.condition}" * bool(self.condition)
        if self.kind in ("if", "else if"):
            return f"{self.kind} {self.condition or 'true'} then {self.outcome}{unless}"
        if self.kind == "choice":
            return self.outcome
        opening = "may say" if self.kind == "may" else self.kind
        return f"{opening} {self.outcome}{when}{unless}"


class Listing(NamedTuple):
    """How one class set, or one task on its own, is decided.

    Attributes:
        title: The name of the class set or the task.
        tasks: Its tasks.
        lines: First the vetoes, then the rest from the highest priority down.
        measured_on: Which rows the lines' figures are of, such as "39,074 training rows".
    """

    title: str
    tasks: tuple[str, ...]
    lines: tuple[Line, ...]
    measured_on: str | None

    @property
    def is_list(self) -> bool:
        """Whether the lines alone decide, so that no selector has a choice."""
        return all(line.kind != "choice" for line in self.lines)


def listings(rulebook: Rulebook, measured: Measured | None = None) -> list[Listing]:
    """One for each class set and each other task, after those that its conditions name.

    Args:
        rulebook: Any rulebook.
        measured: Its tallies on some rows. By default, those that training left in it, if any.
    """
    measured = measured or Measured.stored_in(rulebook)
    return [listing_of(unit, rulebook, measured) for unit in rulebook.units]


def listing_of(unit: Unit, rulebook: Rulebook, measured: Measured | None = None) -> Listing:
    """That of one `unit` of a `rulebook`, with figures if it was `measured`."""
    names = tuple(task.name for task in unit)
    lines = list(_Lister(unit, rulebook).lines())
    title = rulebook.class_of[names[0]].name if names[1:] else names[0]
    if measured is None:
        return Listing(title, names, tuple(lines), None)
    counted = tuple(_with_figures(line, unit, measured) for line in lines)
    return Listing(title, names, counted, f"{measured.rows:,} {measured.on}")


def _with_figures(line: Line, unit: Unit, measured: Measured) -> Line:
    keys: list[Key]
    if line.kind == "never" and line.task and line.ids:
        keys = [(line.task, "veto", number) for number in line.ids]
    elif line.task and line.outcome == outcome_text(line.task) and line.ids:
        keys = [(line.task, "rule", number) for number in line.ids]
    elif line.kind == "otherwise":
        keys = [(unit[0].name, "none", 0)]
    else:
        return line
    tally = measured.together(keys)
    precision = tally.right / tally.labelled if tally.labelled else None
    return replace(line, tally=tally, share=tally.rows / measured.rows, precision=precision)


_Entry = tuple[Task, Rule]


class _Lister:
    def __init__(self, unit: Unit, rulebook: Rulebook) -> None:
        self._unit, self._rulebook, self._is_set = unit, rulebook, len(unit) > 1

    def lines(self) -> Iterator[Line]:
        steps = list(self._worded(list(self._steps())))
        given = {line.task for line in steps}
        for task in self._unit:
            yield from self._merged("never", task, task.vetoes)
            is_said = any(not (veto.positive or veto.negative) for veto in task.vetoes)
            if task.name not in given and not is_said:
                yield Line("never", outcome_text(task.name), task=task.name)
        yield from steps

    def _worded(self, lines: Sequence[Line]) -> Iterator[Line]:
        """The first line has no "else", and the last ones that always apply are "otherwise"."""
        last = len(lines)  # From here on, no line has a condition.
        while last and lines[last - 1].kind == "else if" and not lines[last - 1].condition:
            last -= 1
        for at, line in enumerate(lines[:last]):
            if line.kind == "choice":
                line = replace(line, outcome="else " * bool(at) + line.outcome)
            yield replace(line, kind="if") if line.kind == "else if" and not at else line
        for line in lines[last:]:
            yield replace(line, kind="otherwise")
            if not line.unless_ruled_out:
                return
        yield from self._ending(lines)

    def _ending(self, lines: Sequence[Line]) -> Iterator[Line]:
        """What is decided where no line applies, if that can be."""
        options = [line for line in lines if line.kind == "may"]
        if self._is_set:
            if all(line.condition or line.unless_ruled_out for line in options):
                yield Line("otherwise", NO_CLASS)
        elif not options:
            (task,) = self._unit
            never = next(rule for rule in task.rules if rule.priority == 0)
            yield Line("otherwise", outcome_text(task.name, False), "", task.name, (never.id,))

    def _steps(self) -> Iterator[Line]:
        """Each priority in turn. Every line that leaves no choice is an "else if"."""
        entries = [(task, rule) for task in self._unit for rule in task.rules]
        if self._is_set or all(r.never for _, r in entries if r.priority == 0):
            entries = [(task, rule) for task, rule in entries if not rule.never]
        else:  # The selector may also pick a `never` rule, which is how it says no.
            entries = [(task, rule) for task, rule in entries if rule.priority >= 0]
        entries.sort(key=lambda entry: -entry[1].priority)
        waiting: list[_Entry] = []
        for _, same in groupby(entries, lambda entry: entry[1].priority):
            level = list(same)
            if self._leaves_a_choice(level):
                yield from self._ordered(waiting)
                waiting = []
                chooser = "classifier" if self._rulebook.has_classifier else "selector"
                yield Line("choice", f"the {chooser} chooses")
                yield from (self._option(task, rule) for task, rule in level)
            else:
                waiting += level
        yield from self._ordered(waiting)

    def _leaves_a_choice(self, level: Sequence[_Entry]) -> bool:
        """Priority 0 is the selector's own. Elsewhere, two classes must be able to tie."""
        if level[0][1].priority == 0:
            return True
        if len({task.name for task, _ in level}) == 1:
            return False
        pairs = ((a, b) for (y, a), (z, b) in combinations(level, 2) if y is not z)
        return len(level) > _MOST_COMPARED or any(self._overlap(*pair) for pair in pairs)

    def _overlap(self, one: Rule, other: Rule) -> bool:
        ours, theirs = literals_of(one), literals_of(other)
        return ours | theirs == theirs | ours and can_fire(ours | theirs, self._rulebook)

    def _can_be_ruled_out(self, task: Task, rules: Sequence[Rule]) -> bool:
        """Whether a reader must look back at the vetoes. Those of a lone task have decided."""
        pairs = product(rules, task.vetoes if self._is_set else ())
        many = self._is_set and len(task.vetoes) > _MOST_COMPARED
        return many or any(self._overlap(*pair) for pair in pairs)

    def _option(self, task: Task, rule: Rule) -> Line:
        (line,) = self._merged("may", task, [rule])
        return replace(line, outcome=outcome_text(task.name, not rule.never))

    def _ordered(self, entries: Sequence[_Entry]) -> Iterator[Line]:
        for name, same in groupby(entries, lambda entry: entry[0].name):
            rules = [rule for _, rule in same]
            yield from self._merged("else if", self._rulebook.task_by_name[name], rules)

    def _merged(self, kind: Kind, task: Task, rules: Sequence[Rule]) -> Iterator[Line]:
        """Neighbours that come from one requirement, or one typed rule, may share a line."""
        rulebook = self._rulebook

        def origin(rule: Rule) -> object:
            is_sound = can_fire(literals_of(rule), rulebook)
            return (source_of(rule) or typed_id(rule)) if is_sound else [rule.id]

        for _, same in groupby(rules, origin):
            run = list(same)
            bodies = [frozenset(clauses_of(rule, rulebook)) for rule in run]
            while run:
                count = longest_merge(bodies)
                ids = tuple(sorted(rule.id for rule in run[:count]))
                words = outcome_text(task.name), condition_text(bodies[:count])
                unless = kind != "never" and self._can_be_ruled_out(task, run[:count])
                # A last resort steps in after any veto, and not for one requirement.
                is_resort = kind != "never" and run[0].priority < 0 and not words[1]
                source = None if is_resort else source_of(run[0]) or None
                yield Line(kind, *words, task.name, ids, source, unless)
                del run[:count], bodies[:count]
