"""The names that formulas may use: the rulebook's, and those given by `let` and `number`."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

from cmr_verify import flags
from cmr_verify.errors import InputError, did_you_mean, some_of
from cmr_verify.language.arithmetic import Test, column
from cmr_verify.language.relations import moves_with_its_columns
from cmr_verify.logic.formula import (
    TRUE,
    Comparison,
    Formula,
    atom,
    conjunction,
    disjunction,
    names_in,
    node,
    parts,
    substitute,
)
from cmr_verify.rulebook.definitions import Definition, as_decimal
from cmr_verify.rulebook.model import Group, Rulebook, Task
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import (
    UNUSUAL_BLANK,
    Cut,
    Day,
    Number,
    column_of,
    decimal_text,
    missing_name,
    read_constant,
    read_threshold,
    special_codes,
    value_name,
)

_THRESHOLD = re.compile(r"(.+?)\s*[<>=]+\s*[-+.\d][^<>=]*")
_SHOW = "`cmr-verify show RULEBOOK --full` lists the concepts and tasks"


class Names:
    """Looks names up. Its errors have no place; the caller adds that."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.known: dict[object, Formula] = {}  # The names that were defined or looked up.
        self._added: set[str] = set()  # Thresholds that comparisons needed, beyond the cuts.
        self._cut_names: dict[str, dict[Cut, str]] = {}  # Of the numbers that were compared.
        self._codes: dict[str, dict[Decimal, str]] = {}
        self.defined: dict[str, Definition] = {}  # By `number`.
        self.expressions: dict[Definition, None] = {}  # Those that the rulebook does not define.
        self.blanks_named: set[str] = set()  # The columns whose blank a statement speaks of.

    def define(self, name: str, formula: Formula) -> None:
        """Give a formula a new name."""
        if name in self.known or name in self.rulebook.position or name in self.defined:
            raise InputError(f"the name {format_name(name)} is taken", "let needs a new name")
        self.known[name] = formula

    def formula(self, name: str) -> Formula:
        """A concept, a task, or what `let` named."""
        formula = self.known.get(name)
        if formula is None:
            if name not in self.rulebook.position:
                raise InputError(f"unknown name {format_name(name)}", self._hint(name))
            formula = self.known[name] = self._atom(name)
        return formula

    def _atom(self, name: str) -> Formula:
        if name.endswith(missing_name("")):
            self.blanks_named.add(str(column_of(name)))
        return atom(name)

    def task(self, name: str) -> Task:
        task = self.rulebook.task_by_name.get(name)
        if task is None:
            raise _unknown("task", name, self.rulebook.task_by_name)
        return task

    def group(self, name: str) -> Group:
        groups = {group.name: group for group in self.rulebook.groups}
        if name not in groups and name in self.defined:
            raise moves_with_its_columns(name, self.defined[name])
        if name not in groups:
            raise _unknown("group", name, groups)
        return groups[name]

    def rule(self, task: str, rule_id: int) -> tuple[str, int]:
        """The task and the id, once they are known to name a rule."""
        rules = self.task(task).rule_by_id
        if rule_id not in rules:
            hint = f"its rule ids are {some_of(rules)}"
            raise InputError(f"task {format_name(task)} has no rule {rule_id}", hint)
        return task, rule_id

    def number(self, name: str) -> Number:
        numbers = self.rulebook.numbers
        if name in numbers:
            return numbers[name]
        if name in self.rulebook.position or any(g.name == name for g in self.rulebook.groups):
            hint = f"a number is an ordered group of rising thresholds such as {name}>=18"
            if name in self.rulebook.position:
                hint += f"; this is true or false, so write {format_name(name)} or its negation"
            else:
                hint += f"; a category is compared as {format_name(name)} == VALUE"
            raise InputError(f"{format_name(name)} is not a number", hint)
        raise _unknown("number", name, [*numbers, *self.defined])

    def has_value(self, name: str, value: str) -> Formula:
        """The concept or task `name=value`. A concept of that `name` has the values yes and no."""
        names, prefix = self.rulebook.position, value_name(name, "")
        if prefix + value in names:
            return self._atom(prefix + value)
        if name in self._concepts and value.lower() in ("yes", "true"):
            return atom(name)
        if name in self._concepts and value.lower() in ("no", "false"):  # A blank is neither.
            return conjunction(~atom(each) for each in (name, self.blank_flag(name)) if each)
        if values := [each.removeprefix(prefix) for each in names if each.startswith(prefix)]:
            listed = f"its values are {some_of(map(format_name, values), 50)}"
            hint = "; ".join(filter(None, [did_you_mean(value, values), listed]))
            raise InputError(f"{format_name(name)} has no value {format_name(value)}", hint)
        message = f"{format_name(name)} is not a number, and no name begins with {prefix}"
        if name in names or name in self.known:
            raise InputError(message, f"write {format_name(name)} or its negation, or use <->")
        columns = set(filter(None, map(column_of, names)))
        raise InputError(message, did_you_mean(name, [*columns, *self.rulebook.numbers]) or _SHOW)

    def member(self, name: str, value: str) -> Formula:
        """The same, for a value that is listed in a set."""
        return self.has_value(name, value)

    def declare_value(self, name: str, value: str) -> None:
        """Take note of a `values` statement, which insists that a column may have this value."""
        self.has_value(name, value)

    def blank(self, name: str) -> Formula:
        """That a column has no value. A derived number has none if one of its columns has none."""
        columns = self.expression(name).columns if self.is_number(name) else (name,)
        self.blanks_named.update(columns)
        if blanks := [atom(flag) for flag in map(self.blank_flag, columns) if flag]:
            return disjunction(blanks) if blanks[1:] else blanks[0]
        if not self.is_column(columns[0]):
            raise _unknown("column", name, self._columns)
        hint = f"train with {flags.enforce} and this file, which gives the model that concept"
        raise InputError(f"the rulebook has no concept for a blank {format_name(name)}", hint)

    def blank_flag(self, column: str) -> str | None:
        """The concept that says that a column is blank, if it has one."""
        if number := self.rulebook.numbers.get(column):
            return number.missing
        names = (value_name(column, UNUSUAL_BLANK), missing_name(column))
        return next((name for name in names if name in self._concepts), None)

    def is_column(self, name: str) -> bool:
        """Whether the rulebook has a concept, a group or values of that name."""
        return name in self._columns

    @cached_property
    def _concepts(self) -> frozenset[str]:
        return frozenset(self.rulebook.concepts)

    @cached_property
    def _columns(self) -> dict[str, None]:
        return dict.fromkeys(column_of(name) or name for name in self.rulebook.concepts)

    # Numbers

    @cached_property
    def has_dates(self) -> bool:
        return any(number.is_date for number in self.rulebook.numbers.values())

    def is_number(self, name: str) -> bool:
        return name in self.rulebook.numbers or name in self.defined

    def define_number(self, name: str, expression: Definition) -> None:
        """Give an expression a name, which is new or has that meaning in the rulebook."""
        if not expression.columns:
            raise InputError("this names no number", "write constants where they are used")
        stored = self.rulebook.definitions.get(name)
        if stored and stored != expression:
            fact = f"the rulebook defines {format_name(name)} otherwise, as {stored}"
            raise InputError(fact, "use another name, or train the model with this file")
        if name in self.defined or (not stored and (name in self.known or self._is_taken(name))):
            hint = (
                "a number needs a new name; if a table has such a column, train with "
                f"{flags.ignore}"
            )
            raise InputError(f"the name {format_name(name)} is taken", hint)
        self.defined[name] = expression

    def _is_taken(self, name: str) -> bool:
        groups = (group.name for group in self.rulebook.groups)
        return name in self.rulebook.position or name in groups or self.is_column(name)

    def expression(self, name: str) -> Definition:
        """A number, in terms of columns."""
        return self.defined.get(name) or self.number(name).definition or column(name)

    def tested(self, test: Test) -> Formula:
        """An expression beside a constant, as a comparison of the number that stands for it."""
        is_stored = test.expression in self._stored and as_decimal(test.constant) is not None
        expression, sign, constant = (test if is_stored else test.simplified()).with_decimal()
        return self._compared(self._number_for(expression), sign, constant)

    @cached_property
    def _stored(self) -> dict[Definition, Number]:
        numbers = self.rulebook.numbers
        return {
            each: numbers[name] for name, each in reversed([*self.rulebook.definitions.items()])
        }

    def _number_for(self, expression: Definition) -> Number:
        if expression == column(first := expression.columns[0]):
            return self.number(first)
        if expression in self._stored:
            return self._stored[expression]
        if self._is_taken(name := str(expression)):
            hint = "rename it, or write the expression another way"
            raise InputError(f'the rulebook has a column that is called "{name}"', hint)
        self.expressions[expression] = None
        return Number(name, {}, None, expression)

    def codes(self, name: str) -> dict[Decimal, str]:
        """The concepts of a number's special codes, by their values."""
        if name not in self._codes:
            is_own = name in self.rulebook.numbers and self.rulebook.numbers[name].missing
            self._codes[name] = special_codes(name, self.rulebook.concepts) if is_own else {}
        return self._codes[name]

    def compared(self, name: str, sign: str, constant: Decimal) -> Formula:
        """A number of the rulebook beside a constant."""
        return self._compared(self.number(name), sign, constant)

    def _compared(self, number: Number, sign: str, constant: Decimal) -> Formula:
        """Where the number is absent, only != is true."""
        definition = number.definition
        if constant in (codes := self.codes(number.name)):
            if sign not in ("==", "!="):
                fact = f"{decimal_text(constant)} is a special code of {format_name(number.name)}"
                raise InputError(f"{fact}, and has no size", "ask for codes with == or in [...]")
            # The rulebook does not say that a code goes with no other, and with no number.
            facts = [atom(c) if value == constant else ~atom(c) for value, c in codes.items()]
            equal = conjunction([*facts, *map(atom, filter(None, [number.missing]))])
            label = Comparison(number.name, sign, decimal_text(constant), False)
            return node("and", (equal if sign == "==" else ~equal,), label)
        if number.is_date and constant % 1:  # A date is a whole day.
            if sign in ("==", "!="):
                raise InputError(f"no date {format_name(number.name)} makes these equal")
            sign, constant = ">=" if ">" in sign else "<", Decimal(math.ceil(constant))
        constant = Day(constant) if number.is_date else Decimal(constant)
        columns = map(self.number, definition.columns) if definition else [number]
        facts = [~atom(each.missing) for each in columns if each.missing]
        if sign not in ("<=", ">"):
            at_least = self._threshold(number, Cut(constant))
            facts.append(~at_least if sign == "<" else at_least)
        if sign not in ("<", ">="):
            above = self._threshold(number, Cut(constant, strict=True))
            facts.append(above if sign == ">" else ~above)
        if sign == "!=":
            facts = [~node("and", tuple(facts))]
        is_expression = definition is not None and str(definition) == number.name
        label = Comparison(number.name, sign, decimal_text(constant), is_expression)
        return node("and", tuple(facts), label)

    def _threshold(self, number: Number, cut: Cut) -> Formula:
        if number.name not in self._cut_names:
            self._cut_names[number.name] = {own: name for name, own in number.cuts.items()}
        if name := self._cut_names[number.name].get(cut):
            return atom(name)
        name = cut.name(number.name, short=True)
        while name in self.rulebook.position:  # Taken, by something that the group does not tie.
            name = re.sub(r"(>=?-?)(?=[^>]*$)", r"\g<1>0", name)
        self._added.add(name)
        return atom(name)

    def thresholds(self, formulas: Iterable[Formula]) -> frozenset[str]:
        """Those that `Rulebook.with_thresholds` must add for these formulas."""
        if not self._added:
            return frozenset()
        return frozenset(names_in(*formulas) & self._added)

    def check(self, formula: Formula) -> Formula:
        """A formula that was built in Python, once all its atoms are known to exist.

        Its comparisons are made anew, since they may have been read with other cuts.
        """
        anew = {
            part: self._anew(part.label)
            for part in parts([formula])
            if isinstance(part.label, Comparison)
        }
        for part in parts([substitute(formula, dict.fromkeys(anew, TRUE)) if anew else formula]):
            if part.op == "name":
                self.formula(part.label)
            elif part.op in ("selected", "fires"):
                self.rule(*part.label)
        return substitute(formula, anew) if anew else formula

    def _anew(self, comparison: Comparison) -> Formula:
        name, sign, constant, is_expression = comparison
        if not is_expression:
            return self.compared(name, sign, read_constant(constant))
        return self._compared(self._number_for(Definition.parse(name)), sign, Decimal(constant))

    def _hint(self, name: str) -> str:
        if match := _THRESHOLD.fullmatch(name):
            cuts = [
                c for c in self.rulebook.concepts if read_threshold(c) and column_of(c) == match[1]
            ]
            if cuts:
                return (
                    f"the model's cuts of {match[1]} are {some_of(map(format_name, cuts), 50)}"
                    + (f"; for any other, compare without quotes: {format_name(match[1])} >= N")
                )
        if name in self.defined:
            return f"that is a number; compare it, as in {format_name(name)} > 1"
        if any(group.name == name for group in self.rulebook.groups):
            return f"that is a group; its concepts are group({format_name(name)})"
        nearest = did_you_mean(name, [*self.rulebook.position, *map(str, self.known)])
        return nearest or _SHOW


def _unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    listed = f"the {what}s are {some_of(names)}" if names else f"the rulebook has no {what}s"
    return InputError(f"unknown {what} {format_name(name)}", did_you_mean(name, names) or listed)
