"""Bit-parallel evaluation: an integer holds a value for each of many inputs, one to a bit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce
from itertools import groupby, pairwise
from operator import and_, or_, xor

from cmr_verify.errors import InternalError
from cmr_verify.logic.formula import ATOMS, COUNTS, Formula, atom, fold
from cmr_verify.rulebook.model import Group, Rule, Rulebook, Task, Unit


@cache
def counting_columns(bits: int) -> tuple[int, ...]:
    """The tables of so many variables over all their assignments: input `k` is `k` in binary."""
    columns: list[int] = []
    for bit in range(bits):
        half = 1 << bit
        columns = [column | column << half for column in columns]
        columns.append(((1 << half) - 1) << half)
    return tuple(columns)


def pack(values: Iterable[object]) -> int:
    """The table with these truth values, the first in the lowest bit."""
    return int("0" + "".join(["1" if value else "0" for value in values])[::-1], 2)


def unpack(table: int, count: int) -> list[bool]:
    """The truth values of a table of so many inputs."""
    return [digit == "1" for digit in f"{table:0{count}b}"[::-1]]


def lowest_bit(table: int) -> int:
    """The first input on which a table is true."""
    return (table & -table).bit_length() - 1


class Inputs:
    """Many inputs side by side. A concept without a table may take any value.

    Guards that name tasks need those tasks' tables too: see `deciding`.
    """

    def __init__(self, rulebook: Rulebook, concepts: Mapping[str, int], count: int) -> None:
        self.rulebook = rulebook
        self.concepts = concepts
        self.ones = (1 << count) - 1

    def deciding(self, more: Mapping[str, int]) -> "Inputs":
        """The same inputs, with tables for more names: tasks, or added thresholds."""
        return Inputs(self.rulebook, {**self.concepts, **more}, self.ones.bit_length())

    def true_in(self, index: int) -> list[str]:
        """The true concepts of one input."""
        return [concept for concept, table in self.concepts.items() if table >> index & 1]

    def valid(self) -> int:
        """Where the groups can be met."""
        return reduce(and_, map(self.meets, self.rulebook.groups), self.ones)

    def meets(self, group: Group) -> int:
        """Where one group can be met."""
        tables = [self.concepts[c] for c in group.concepts if c in self.concepts]
        broken = seen = 0
        if group.kind == "ordered":
            absent = self.concepts.get(group.missing, 0) if group.missing else 0
            for earlier, later in pairwise([absent ^ self.ones, *tables]):
                broken |= later & (earlier ^ self.ones)
            return broken ^ self.ones
        for table in tables:
            broken |= seen & table
            seen |= table
        needs_one = group.kind == "exactly_one" and len(tables) == len(group.concepts)
        return (seen if needs_one else self.ones) ^ broken

    def fires(self, rule: Rule) -> int:
        """Where a rule's body is true."""
        return 0 if rule.never else self.body(rule.positive, rule.negative)

    def body(self, positive: Iterable[str], negative: Iterable[str]) -> int:
        """Where the first concepts are all true, and the second all false."""
        table = self.concepts.__getitem__
        blocked = reduce(or_, map(table, negative), 0)
        return reduce(and_, map(table, positive), blocked ^ self.ones)

    def vetoed(self, task: Task) -> int:
        """Where a veto of a task is true."""
        return reduce(or_, map(self.fires, task.vetoes), 0)

    def allowed(self, unit: Unit) -> dict[tuple[str, int], int]:
        """Where a task on its own may select each rule. In a class set, where it is a candidate."""
        vetoed = {task.name: self.vetoed(task) for task in unit}
        rules = [(task.name, rule) for task in unit for rule in task.rules]
        ranked = [(y, r) for y, r in rules if not r.never and (len(unit) > 1 or r.priority > 0)]
        where, taken = {}, 0
        for _, level in groupby(sorted(ranked, key=_rank), _rank):
            open_ = taken ^ self.ones
            for name, rule in level:
                where[name, rule.id] = self.fires(rule) & (vetoed[name] ^ self.ones) & open_
                taken |= where[name, rule.id]
        for name, rule in rules if len(unit) == 1 else ():
            if rule.priority <= 0:
                free = (taken | vetoed[name]) ^ self.ones if rule.priority == 0 else 0
                where[name, rule.id] = free | (vetoed[name] if rule.never else 0)
        return where

    def evaluate(self, formula: Formula, chosen: Callable[[Formula], int]) -> int:
        """Where a formula is true. `chosen` gives the table of a task or of a `selected`."""
        ones = self.ones

        def visit(part: Formula, tables: list[int]) -> int:
            if part.op == "name" and part.label in self.concepts:
                return self.concepts[part.label]
            if part.op == "fires":
                task, rule_id = part.label
                tasks = self.rulebook.task_by_name
                rule = tasks[task].rule_by_id[rule_id]
                if named := rule.priority > 0 and tasks.keys() & (rule.positive + rule.negative):
                    return self.deciding({y: chosen(atom(y)) for y in named}).fires(rule)
                return self.fires(rule)
            if part.op in ATOMS:
                return chosen(part)
            if part.op in COUNTS:
                below, equal = _compare_count(tables, part.label, ones)
                return {"at_most": below | equal, "at_least": below ^ ones}.get(part.op, equal)
            return _connective(part, tables, ones)

        return fold(formula, visit)


def _rank(pick: tuple[str, Rule]) -> int:
    return -pick[1].priority


def _connective(formula: Formula, tables: list[int], ones: int) -> int:
    match formula.op:
        case "true" | "and":
            return reduce(and_, tables, ones)
        case "false" | "or":
            return reduce(or_, tables, 0)
        case "not":
            return tables[0] ^ ones
        case "xor":
            return reduce(xor, tables)
        case "implies":
            return tables[0] ^ ones | tables[1]
        case "iff":
            return tables[0] ^ tables[1] ^ ones
    raise InternalError(f"cannot evaluate a {formula.op}")


def _compare_count(tables: Sequence[int], bound: int, ones: int) -> tuple[int, int]:
    """Where fewer than `bound` of the tables are true, and where exactly that many are."""
    if not 0 <= bound <= len(tables):
        return (0 if bound < 0 else ones), 0
    digits = [0] * len(tables).bit_length()  # The count, in binary.
    for carry in tables:
        place = 0
        while carry:
            digits[place], carry = digits[place] ^ carry, digits[place] & carry
            place += 1
    below, equal = 0, ones
    for place in reversed(range(len(digits))):
        zero = digits[place] ^ ones
        if bound >> place & 1:
            below |= equal & zero
            equal &= digits[place]
        else:
            equal &= zero
    return below, equal
