"""The plain clause encoding of certificates and exports. It is written to be read, not to be fast.

Stored certificates are proofs about exactly these clauses, in this order and with these variable
numbers. So this file is frozen, and shares no code with the engines: a change to what it produces
needs a new VERSION, with this one kept beside it.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import pairwise

from cmr_verify.errors import InputError
from cmr_verify.logic.formula import Formula
from cmr_verify.rulebook.model import Group, Rulebook, Task

VERSION = 1
MOST_CLAUSES = 20_000_000
_TRUE = 1


class PlainCnf:
    """Clauses for formulas, and for each task and group that they lead to."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.variables = _TRUE
        self.clauses: list[list[int]] = [[_TRUE]]
        # (name,) for a concept or a task, and ("selected" or "fires", task, id).
        self.atoms: dict[tuple[object, ...], int] = {}
        self._literals: dict[Formula, int] = {}

    def require_all(self, formulas: Iterable[Formula]) -> None:
        """Make each formula true."""
        for formula in formulas:
            self.clauses.append([self._literal(formula)])

    def require_one_false(self, formulas: Iterable[Formula]) -> None:
        """Make at least one of the formulas false."""
        self.clauses.append([-self._literal(formula) for formula in formulas])

    def declare(self, name: str) -> int:
        """The variable of a concept or a task. The first use brings its part of the theory."""
        if (name,) not in self.atoms:
            if name in self.rulebook.task_by_name:
                self._task(self.rulebook.task_by_name[name])
            elif name in self.rulebook.group_of:
                self._group(self.rulebook.group_of[name])
            else:
                self.atoms[name,] = self._variable()
        return self.atoms[name,]

    def dimacs(self, comments: Sequence[str] = ()) -> str:
        """The clauses, under comments that map variables to names in JSON."""
        lines = [f"c {comment}" for comment in comments]
        lines += [f"c var {var} {json.dumps(atom)}" for atom, var in self.atoms.items()]
        lines.append(f"p cnf {self.variables} {len(self.clauses)}")
        lines += [" ".join(map(str, [*clause, 0])) for clause in self.clauses]
        return "\n".join(lines) + "\n"

    # The theory

    def _group(self, group: Group) -> None:
        members = [self._variable() for _ in group.concepts]
        self.atoms |= {(concept,): v for concept, v in zip(group.concepts, members, strict=True)}
        if group.kind == "ordered":
            self.clauses += [[-later, earlier] for earlier, later in pairwise(members)]
            return
        self.clauses.append([-self._at_least(2, members)])
        if group.kind == "exactly_one":
            self.clauses.append(members)

    def _task(self, task: Task) -> None:
        picks, cases = [], []
        for rule in task.rules:
            body = [self.declare(concept) for concept in rule.positive]
            body += [-self.declare(concept) for concept in rule.negative]
            firing = self._and([-_TRUE] if rule.never else body)
            picks.append(self._variable())
            cases.append(self._and([picks[-1], firing]))
            self.atoms["fires", task.name, rule.id] = firing
            self.atoms["selected", task.name, rule.id] = picks[-1]
        self.clauses.append(picks)
        self.clauses.append([-self._at_least(2, picks)])
        output = self.atoms[task.name,] = self._variable()
        self.clauses.append([-output, *cases])
        self.clauses += [[output, -case] for case in cases]

    # Formulas

    def _literal(self, root: Formula) -> int:
        """Encode the parts not yet encoded, arguments first and from left to right."""
        stack = [(root, False)]
        while stack:
            formula, ready = stack.pop()
            if formula in self._literals:
                continue
            if ready:
                inputs = [self._literals[arg] for arg in formula.args]
                self._literals[formula] = self._gate(formula, inputs)
            else:
                stack += [(formula, True), *((arg, False) for arg in reversed(formula.args))]
        return self._literals[root]

    def _gate(self, formula: Formula, inputs: list[int]) -> int:
        op, label = formula.op, formula.label
        if op == "name":
            return self.declare(label)
        if op in ("selected", "fires"):
            self.declare(label[0])
            return self.atoms[op, *label]
        if op in ("true", "and"):
            return self._and(inputs)
        if op in ("false", "or"):
            return self._or(inputs)
        if op == "not":
            return -inputs[0]
        if op == "implies":
            return self._or([-inputs[0], inputs[1]])
        if op in ("xor", "iff"):
            odd = inputs[0]
            for other in inputs[1:]:
                odd = self._or([self._and([odd, -other]), self._and([-odd, other])])
            return odd if op == "xor" else -odd
        if op == "at_least":
            return self._at_least(label, inputs)
        if op == "at_most":
            return -self._at_least(label + 1, inputs)
        assert op == "exactly"
        return self._and([self._at_least(label, inputs), -self._at_least(label + 1, inputs)])

    def _at_least(self, bound: int, inputs: Sequence[int]) -> int:
        """A sequential counter: `reached[k]` says that at least k of the inputs so far are true."""
        if bound <= 0 or bound > len(inputs):
            return _TRUE if bound <= 0 else -_TRUE
        self._limit(6 * bound * len(inputs))
        reached = [_TRUE] + [-_TRUE] * bound
        for item in inputs:
            steps = (self._or([same, self._and([less, item])]) for less, same in pairwise(reached))
            reached = [_TRUE, *steps]
        return reached[bound]

    def _and(self, inputs: Sequence[int]) -> int:
        self._limit(len(inputs))
        gate = self._variable()
        self.clauses += [[-gate, literal] for literal in inputs]
        self.clauses.append([gate, *(-literal for literal in inputs)])
        return gate

    def _or(self, inputs: Sequence[int]) -> int:
        return -self._and([-literal for literal in inputs])

    def _variable(self) -> int:
        self.variables += 1
        return self.variables

    def _limit(self, more: int) -> None:
        if len(self.clauses) + more > MOST_CLAUSES:
            message = "the plain encoding would pass its limit of 20 million clauses"
            raise InputError(message, "split the statement")
