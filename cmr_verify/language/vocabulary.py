"""The names that formulas may use: the rulebook's, and those given by `let`."""

import re
from collections.abc import Iterable
from decimal import Decimal

from cmr_verify.errors import InputError, did_you_mean, some_of
from cmr_verify.logic.formula import (
    TRUE,
    Comparison,
    Formula,
    Op,
    atom,
    names_in,
    node,
    parts,
    substitute,
)
from cmr_verify.logic.printing import format_formula, format_name
from cmr_verify.rulebook.model import Group, Rulebook, Task
from cmr_verify.rulebook.numbers import (
    Cut,
    Number,
    column_of,
    decimal_text,
    read_threshold,
    value_name,
)

_THRESHOLD = re.compile(r"(.+?)\s*[<>=]+\s*[-+.\d][^<>=]*")
_SHOW = "cmr-verify show RULEBOOK --full lists the concepts and tasks"


class Names:
    """Looks names up. Its errors have no place; the caller adds that."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.known: dict[object, Formula] = {}  # The names that were defined or looked up.
        self._added: set[str] = set()  # Thresholds that comparisons needed, beyond the cuts.
        self._cut_names: dict[str, dict[Cut, str]] = {}  # Of the numbers that were compared.

    def define(self, name: str, formula: Formula) -> None:
        """Give a formula a new name."""
        if name in self.known or name in self.rulebook.position:
            raise InputError(f"the name {format_name(name)} is taken", "let needs a new name")
        self.known[name] = formula

    def formula(self, name: str) -> Formula:
        """A concept, a task, or what `let` named."""
        formula = self.known.get(name)
        if formula is None:
            if name not in self.rulebook.position:
                raise InputError(f"unknown name {format_name(name)}", self._hint(name))
            formula = self.known[name] = atom(name)
        return formula

    def task(self, name: str) -> Task:
        task = self.rulebook.task_by_name.get(name)
        if task is None:
            raise _unknown("task", name, self.rulebook.task_by_name)
        return task

    def group(self, name: str) -> Group:
        groups = {group.name: group for group in self.rulebook.groups}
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
        raise _unknown("number", name, numbers)

    def has_value(self, name: str, value: str) -> Formula:
        """The concept or task `name=value`."""
        names, prefix = self.rulebook.position, value_name(name, "")
        if prefix + value in names:
            return atom(prefix + value)
        if values := [each.removeprefix(prefix) for each in names if each.startswith(prefix)]:
            listed = f"its values are {some_of(map(format_name, values), 50)}"
            hint = "; ".join(filter(None, [did_you_mean(value, values), listed]))
            raise InputError(f"{format_name(name)} has no value {format_name(value)}", hint)
        message = f"{format_name(name)} is not a number, and no name begins with {prefix}"
        if name in names or name in self.known:
            raise InputError(message, f"write {format_name(name)} or its negation, or use <->")
        columns = set(filter(None, map(column_of, names)))
        raise InputError(message, did_you_mean(name, [*columns, *self.rulebook.numbers]) or _SHOW)

    def compared(self, name: str, sign: str, constant: Decimal) -> Formula:
        """A number beside a constant. Where the number is absent, only != is true."""
        number = self.number(name)
        facts = [~atom(number.missing)] if number.missing else []
        if sign not in ("<=", ">"):
            at_least = self._threshold(number, Cut(constant))
            facts.append(~at_least if sign == "<" else at_least)
        if sign not in ("<", ">="):
            above = self._threshold(number, Cut(constant, strict=True))
            facts.append(above if sign == ">" else ~above)
        if sign == "!=":
            facts = [~node("and", tuple(facts))]
        return node("and", tuple(facts), Comparison(name, sign, decimal_text(constant)))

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

    def relation(self, op: Op, task: str, items: Iterable[Formula]) -> Formula:
        """A property of two inputs that differ only in these concepts."""
        rulebook, concepts = self.rulebook, list(dict.fromkeys(items))
        for item in concepts:
            if item.op != "name" or item.label in rulebook.task_by_name:
                raise InputError(
                    f"{format_formula(item, 60)} is not a concept", "list concepts, or sets of them"
                )
        if not concepts:
            raise InputError("no concept is listed", "list those in which the inputs may differ")
        if op in ("increasing", "decreasing") and concepts[1:]:
            labels = [item.label for item in concepts]
            group, *others = set(map(rulebook.group_of.get, labels))
            if others or not group or group.kind != "ordered" or group.missing in labels:
                hint = "give one concept, or the thresholds of one ordered group"
                raise InputError("these concepts have no order", hint)
        return node(op, (atom(self.task(task).name), *concepts))

    def check(self, formula: Formula) -> Formula:
        """A formula that was built in Python, once all its atoms are known to exist.

        Its comparisons are made anew, since they may have been read with other cuts.
        """
        anew = {
            part: self.compared(part.label.number, part.label.sign, Decimal(part.label.constant))
            for part in parts([formula])
            if isinstance(part.label, Comparison)
        }
        for part in parts([substitute(formula, dict.fromkeys(anew, TRUE)) if anew else formula]):
            if part.op == "name":
                self.formula(part.label)
            elif part.op in ("selected", "fires"):
                self.rule(*part.label)
        return substitute(formula, anew) if anew else formula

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
        if any(group.name == name for group in self.rulebook.groups):
            return f"that is a group; its concepts are group({format_name(name)})"
        nearest = did_you_mean(name, [*self.rulebook.position, *map(str, self.known)])
        return nearest or _SHOW


def _unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    listed = f"the {what}s are {some_of(names)}" if names else f"the rulebook has no {what}s"
    return InputError(f"unknown {what} {format_name(name)}", did_you_mean(name, names) or listed)
