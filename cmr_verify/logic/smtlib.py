"""Formulas to SMT-LIB text. Users' names never enter it: `symbol` names every atom."""

from collections.abc import Callable

from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.logic.formula import ATOMS, COUNTS, Formula, fold

_OPERATORS = {"implies": "=>", "iff": "="}
_COMPARISONS = {"at_most": "<=", "at_least": ">=", "exactly": "="}
_LONGEST_TERM = 300


class Script:
    """Declarations and assertions. Long terms get names that begin with `prefix`.

    The text is standard unless `z3_counts` asks for z3's own cardinality constraints.
    """

    def __init__(
        self,
        symbol: Callable[[Formula], str],
        prefix: str = "t",
        z3_counts: bool = False,
        deadline: Deadline = NEVER,
    ) -> None:
        self.lines: list[str] = []
        self._symbol = symbol
        self._prefix = prefix
        self._z3_counts = z3_counts
        self._deadline = deadline
        self._terms: dict[Formula, str] = {}

    def require(self, formula: Formula) -> None:
        """Assert a formula."""
        self.lines.append(f"(assert {self.term(formula)})")

    def term(self, formula: Formula) -> str:
        """The text of a formula, with what it needs declared."""
        return fold(formula, self._visit, self._terms)

    def _visit(self, formula: Formula, terms: list[str]) -> str:
        self._deadline.check()
        if formula.op in ATOMS:
            return self._declared(self._symbol(formula))
        if formula.op in COUNTS:
            term = self._count(formula.op, formula.label, terms)
        elif formula.op != "not" and len(terms) <= 1:
            term = terms[0] if terms else formula.op
        elif formula.op == "xor":
            while len(terms) > 1:  # In pairs, since solvers differ on longer forms.
                pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
                terms = [f"(xor {p[0]} {p[1]})" if len(p) == 2 else p[0] for p in pairs]
            term = terms[0]
        else:
            term = f"({_OPERATORS.get(formula.op, formula.op)} {' '.join(terms)})"
        if len(term) <= _LONGEST_TERM:
            return term
        name = self._declared(f"{self._prefix}{len(self.lines)}")
        self.lines.append(f"(assert (= {name} {term}))")
        return name

    def _declared(self, symbol: str) -> str:
        self.lines.append(f"(declare-const {symbol} Bool)")
        return symbol

    def _count(self, op: str, bound: int, terms: list[str]) -> str:
        if not terms or not 0 <= bound <= len(terms):  # Any count compares as 0 does.
            true = {"at_most": bound >= 0, "at_least": bound <= 0, "exactly": bound == 0}[op]
            return "true" if true else "false"
        if not self._z3_counts:
            ones = " ".join(f"(ite {term} 1 0)" for term in terms)
            return f"({_COMPARISONS[op]} (+ 0 {ones}) {bound})"
        at_most, at_least = (
            f"((_ at-{way} {bound}) {' '.join(terms)})" for way in ("most", "least")
        )
        return {"at_most": at_most, "at_least": at_least}.get(op) or f"(and {at_most} {at_least})"
