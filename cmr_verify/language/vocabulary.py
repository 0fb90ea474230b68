"""The names that formulas may use: the rulebook's, and those given by `let`."""

import re
from collections.abc import Iterable

from cmr_verify.errors import InputError, did_you_mean, some_of
from cmr_verify.logic.formula import Formula, Op, atom, node, parts
from cmr_verify.logic.printing import format_formula, format_name
from cmr_verify.rulebook.model import Group, Rulebook, Task

_THRESHOLD = re.compile(r"(.+?)\s*[<>=]+\s*[-+.\d][^<>=]*")


class Vocabulary:
    """Looks names up. Its errors have no place; the caller adds that."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.known: dict[object, Formula] = {}  # The names that were defined or looked up.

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
            group, *others = {rulebook.group_of.get(item.label) for item in concepts}
            if others or group is None or group.kind != "ordered":
                hint = "give one concept, or the thresholds of one ordered group"
                raise InputError("these concepts have no order", hint)
        return node(op, (atom(self.task(task).name), *concepts))

    def check(self, formula: Formula) -> Formula:
        """A formula that was built in Python, once all its atoms are known to exist."""
        for part in parts([formula]):
            if part.op == "name":
                self.formula(part.label)
            elif part.op in ("selected", "fires"):
                self.rule(*part.label)
        return formula

    def _hint(self, name: str) -> str:
        if match := _THRESHOLD.fullmatch(name):
            cuts = [c for c in self.rulebook.concepts if c.startswith(match[1] + ">=")]
            if cuts:
                return f"the model's cuts of {match[1]} are {some_of(map(format_name, cuts), 50)}"
        if any(group.name == name for group in self.rulebook.groups):
            return f"that is a group; its concepts are group({format_name(name)})"
        nearest = did_you_mean(name, [*self.rulebook.position, *map(str, self.known)])
        return nearest or "cmr-verify show RULEBOOK --full lists the concepts and tasks"


def _unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    listed = f"the {what}s are {some_of(names)}" if names else f"the rulebook has no {what}s"
    return InputError(f"unknown {what} {format_name(name)}", did_you_mean(name, names) or listed)
