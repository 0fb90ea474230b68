"""Formulas to clauses.

Each gate is defined in both directions, so its literal can be used with either sign, and a
definition alone rules out no assignment of the atoms.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

from cmr_verify.deadline import NEVER
from cmr_verify.errors import InternalError
from cmr_verify.logic.formula import ATOMS, COUNTS, Formula, fold

_TRUE = 1
_PAIRWISE = 12  # Up to this many, "at most one" is a clause for each pair.


def conjuncts(formula: Formula) -> list[tuple[Formula, bool]]:
    """The parts, each with the value it must have, that together make a formula true."""
    found, waiting, opened = [], [(formula, True)], set()
    for item in waiting:
        part, value = item
        op = part.op
        if op == "not":
            waiting.append((part.args[0], not value))
        elif op == "implies" and not value:
            waiting += (part.args[0], True), (part.args[1], False)
        elif op != ("and" if value else "or"):
            found.append(item)
        elif part not in opened:
            opened.add(part)
            waiting += [(arg, value) for arg in part.args]
    return found


class Clauses:
    """Encodes formulas, each part once, and hands the clauses to `add`."""

    def __init__(self, add: Callable[[list[int]], object]) -> None:
        self.add = add
        self.deadline = NEVER
        self.literals: dict[Formula, int] = {}
        self.variables = _TRUE
        self.size = 0  # About the number of clauses so far.
        add([_TRUE])

    def atom(self, formula: Formula) -> int:
        """The literal of an atom that is met for the first time."""
        return self.fresh()

    def literal(self, formula: Formula) -> int:
        """A literal that is equivalent to the formula."""
        return self.literals.get(formula) or fold(formula, self._gate, self.literals)

    def cube(self, formula: Formula) -> list[int]:
        """Literals whose conjunction is equivalent to the formula."""
        if known := self.literals.get(formula):
            return [known]
        return [self.literal(p) if value else -self.literal(p) for p, value in conjuncts(formula)]

    def require(self, formula: Formula) -> None:
        """Add clauses that make the formula true."""
        for part, value in conjuncts(formula):
            at_most_one = part.op in ("at_most", "exactly") and part.label == 1
            if value and at_most_one and len(part.args) <= _PAIRWISE:
                items = list(map(self.literal, part.args))
                for one, other in combinations(items, 2):
                    self.add([-one, -other])
                if part.op == "exactly":
                    self.add(items or [-_TRUE])
            else:
                self.add([self.literal(part) if value else -self.literal(part)])

    def fresh(self) -> int:
        """A new variable."""
        self.variables += 1
        self.size += 1
        if self.variables % 256 == 0:
            self.deadline.check()
        return self.variables

    def _gate(self, formula: Formula, inputs: list[int]) -> int:
        op = formula.op
        if op == "not":
            return -inputs[0]
        if op in ATOMS:
            return self.atom(formula)
        if op in COUNTS:
            return self._count(op, formula.label, inputs)
        match op:
            case "and" | "true":
                return self._and(inputs)
            case "or" | "false":
                return self._or(inputs)
            case "implies":
                return self._or([-inputs[0], inputs[1]])
            case "xor":
                return self._parity(inputs)
            case "iff":
                return -self._parity(inputs)
        raise InternalError(f"cannot encode a {op}")

    def _and(self, inputs: Sequence[int]) -> int:
        if len(inputs) <= 1:
            return inputs[0] if inputs else _TRUE
        gate, add = self.fresh(), self.add
        for literal in inputs:
            add([-gate, literal])
        add([gate, *[-literal for literal in inputs]])
        self.size += len(inputs)
        return gate

    def _or(self, inputs: Sequence[int]) -> int:
        return -self._and([-literal for literal in inputs])

    def _parity(self, inputs: Sequence[int]) -> int:
        so_far = inputs[0]
        for literal in inputs[1:]:
            gate = self.fresh()
            self.add([-gate, so_far, literal])
            self.add([-gate, -so_far, -literal])
            self.add([gate, -so_far, literal])
            self.add([gate, so_far, -literal])
            so_far = gate
        return so_far

    def _count(self, op: str, bound: int, inputs: list[int]) -> int:
        if 2 * bound > len(inputs):  # Counting the false ones takes a smaller network.
            op = {"at_most": "at_least", "at_least": "at_most"}.get(op, op)
            bound, inputs = len(inputs) - bound, [-literal for literal in inputs]
        if bound < 0:
            return _TRUE if op == "at_least" else -_TRUE
        at_least = [_TRUE, *self._sorted(inputs, bound + 1), -_TRUE]
        reached, not_passed = at_least[bound], -at_least[bound + 1]
        if op == "exactly":
            return self._and([reached, not_passed])
        return reached if op == "at_least" else not_passed

    def _sorted(self, inputs: list[int], most: int) -> list[int]:
        """The first `most` outputs of a sorting network: output `i` is "more than `i` hold"."""
        if len(inputs) <= 1:
            return inputs
        half = len(inputs) // 2
        left, right = self._sorted(inputs[:half], most), self._sorted(inputs[half:], most)
        return self._merged(left, right)[:most]

    def _merged(self, left: list[int], right: list[int]) -> list[int]:
        """Batcher's odd-even merge of two sorted lists of any lengths."""
        if not left or not right:
            return left or right
        if len(left) == len(right) == 1:
            return [self._or(left + right), self._and(left + right)]
        even, odd = self._merged(left[::2], right[::2]), self._merged(left[1::2], right[1::2])
        merged = even[:1]
        for i in range(max(len(even) - 1, len(odd))):
            merged += self._merged(even[i + 1 : i + 2], odd[i : i + 1])
        return merged
