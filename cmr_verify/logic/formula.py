"""Formulas. Equal formulas are one object, and one iterative walker serves every pass."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Final, Literal, NamedTuple, NoReturn, TypeVar
from weakref import WeakValueDictionary

from cmr_verify.errors import FormulaError
from cmr_verify.rulebook.model import normal, plain

T = TypeVar("T")

Op = Literal[
    "true", "false",
    "name",  # A concept or a task. The label is its name.
    "selected", "fires",  # The label is (task, rule id).
    "hole",  # A place in a template. The label is its number.
    "not", "and", "or", "xor", "implies", "iff",
    "at_most", "at_least", "exactly",  # The label is the bound.
    "independent", "rules_ignore", "increasing", "decreasing",  # Of a subject, then concepts.
]  # fmt: skip
ATOMS: Final = frozenset({"name", "selected", "fires"})
COUNTS: Final = frozenset({"at_most", "at_least", "exactly"})

# These are about two inputs. Each is a whole instance, and reaches no evaluator or engine.
RELATIONS: Final = frozenset({"independent", "rules_ignore", "increasing", "decreasing"})


class Comparison(NamedTuple):
    """The label of an "and" of thresholds that was written as a comparison. It adds no meaning."""

    number: str
    sign: str
    constant: str
    is_expression: bool = False  # Whether `number` is arithmetic, and no name.


class Formula:
    """A propositional formula. Combine formulas with `&`, `|`, `~`, `^` and `implies`."""

    __slots__ = ("__weakref__", "args", "label", "op", "size")

    op: Op
    args: tuple[Formula, ...]
    label: Any
    size: int  # The number of terms, with shared parts counted each time.

    def __and__(self, other: Formula) -> Formula:
        return self._chained("and", other)

    def __or__(self, other: Formula) -> Formula:
        return self._chained("or", other)

    def __xor__(self, other: Formula) -> Formula:
        return self._chained("xor", other)

    def __invert__(self) -> Formula:
        return node("not", (self,))

    def implies(self, other: Formula) -> Formula:
        """`self -> other`."""
        return node("implies", (self, _checked(other)))

    def iff(self, other: Formula) -> Formula:
        """`self <-> other`."""
        return node("iff", (self, _checked(other)))

    def __bool__(self) -> NoReturn:
        raise FormulaError(
            "a formula has no Python truth value",
            "write & | ~ in place of and, or, not, and ask with entails(theory, formula)",
        )

    def __str__(self) -> str:
        from cmr_verify.logic.printing import format_formula

        return format_formula(self)

    def __repr__(self) -> str:
        from cmr_verify.logic.printing import format_formula

        return f"<Formula {format_formula(self, limit=500)}>"

    def __reduce__(self) -> tuple[object, ...]:
        return node, (self.op, self.args, self.label)  # A copy is the shared object again.

    def _chained(self, op: Op, other: Formula) -> Formula:
        # Flat chains print without brackets; the cap keeps building a long one linear.
        flat = self.op == op and self.label is None and 1 < len(self.args) < 256
        left = self.args if flat else (self,)
        return node(op, (*left, _checked(other)))


def _checked(value: object) -> Formula:
    if not isinstance(value, Formula):
        raise FormulaError(f"{value!r} is not a formula", 'make one from a name with atom("name")')
    return value


_shared: WeakValueDictionary[object, Formula] = WeakValueDictionary()
_sharing = threading.Lock()


def node(op: Op, args: tuple[Formula, ...] = (), label: Any = None) -> Formula:
    """The one formula with this operator, these arguments and this label."""
    # The key holds ids, which the live formula keeps valid: a key that held the arguments
    # themselves would free a deep formula by recursion.
    key = (op, label, *map(id, args))
    with _sharing:
        formula = _shared.get(key)
        if formula is None:
            formula = _shared[key] = Formula()
            formula.op, formula.args, formula.label = op, args, label
            formula.size = 1 + sum([arg.size for arg in args])
    return formula


TRUE: Final = node("true")
FALSE: Final = node("false")


def atom(name: str) -> Formula:
    """A concept or a task.

    Args:
        name: Its name in the rulebook.
    """
    return node("name", (), normal(name))


def selected(task: str, rule_id: int) -> Formula:
    """The selector picks this rule for the task.

    Args:
        task: The task's name.
        rule_id: The rule's id within that task.
    """
    return node("selected", (), (normal(task), _checked_id(rule_id)))


def fires(task: str, rule_id: int) -> Formula:
    """The body of this rule is true.

    Args:
        task: The task's name.
        rule_id: The rule's id within that task.
    """
    return node("fires", (), (normal(task), _checked_id(rule_id)))


def _checked_id(rule_id: int) -> int:
    if type(plain(rule_id)) is not int:
        raise FormulaError(f"a rule id is an integer, not {rule_id!r}")
    return int(rule_id)


@lru_cache(maxsize=1 << 16)
def literal(name: str, value: bool) -> Formula:
    """A concept or a task, negated unless the value is true."""
    return atom(name) if value else ~atom(name)


def conjunction(parts: Iterable[Formula]) -> Formula:
    """All of the parts; true when there are none."""
    args = tuple(parts)
    return node("and", args) if args else TRUE


def disjunction(parts: Iterable[Formula]) -> Formula:
    """Any of the parts; false when there are none."""
    args = tuple(parts)
    return node("or", args) if args else FALSE


def fold(
    root: Formula, visit: Callable[[Formula, list[T]], T], done: dict[Formula, T] | None = None
) -> T:
    """Visit each distinct part once, after its arguments and with their results.

    Parts already in `done` are not entered, and new results are added to it.
    """
    if done is None:
        done = {}
    stack = [] if root in done else [(root, iter(root.args))]
    while stack:
        formula, ahead = stack[-1]
        for arg in ahead:
            if arg in done:
                continue
            if arg.args:
                stack.append((arg, iter(arg.args)))
                break
            done[arg] = visit(arg, [])
        else:
            stack.pop()
            done[formula] = visit(formula, [done[arg] for arg in formula.args])
    return done[root]


def parts(roots: Iterable[Formula]) -> Iterator[Formula]:
    """Each distinct part of the formulas, in no promised order but always the same."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for formula in found:
        yield formula
        for arg in formula.args:
            if arg not in seen:
                seen.add(arg)
                found.append(arg)


def names_in(*formulas: Formula) -> set[str]:
    """The concepts and tasks that some formulas name."""
    return {part.label for part in parts(formulas) if part.op == "name"}


def substitute(root: Formula, replacements: dict[Formula, Formula]) -> Formula:
    """The formula with some parts replaced. The dictionary is extended with the parts rebuilt."""
    return fold(root, _rebuild, replacements)


def _rebuild(formula: Formula, args: list[Formula]) -> Formula:
    return node(formula.op, tuple(args), formula.label) if args else formula
