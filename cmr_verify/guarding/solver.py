"""A SAT solver that is asked in literals, as synthesis asks very many small questions."""

from collections.abc import Iterable, Sequence

from pysat.solvers import Minisat22

from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import group_constraint, groups_of
from cmr_verify.engines.solver import search
from cmr_verify.logic.cnf import Clauses
from cmr_verify.logic.formula import atom
from cmr_verify.rulebook.model import Rulebook

Fact = tuple[str, bool]  # A concept or a task, and its value.


class Sat(Clauses):
    """Knows the groups of some names."""

    def __init__(self, rulebook: Rulebook, names: Iterable[str], deadline: Deadline) -> None:
        self._solver = Minisat22()
        super().__init__(self._solver.add_clause)
        self.deadline = deadline
        self.variable: dict[str, int] = {}
        names = set(names)
        groups = groups_of(names, rulebook)
        for name in rulebook.in_order(names.union(*(group.members for group in groups))):
            variable = self.variable[name] = self.literal(atom(name))
            self.add([variable, 1])  # So that every model gives it a value.
        for group in groups:
            self.require(group_constraint(group))

    def of(self, facts: Iterable[Fact]) -> list[int]:
        """The literal of each fact."""
        return [self.variable[name] if value else -self.variable[name] for name, value in facts]

    def possible(self, assumed: list[int]) -> bool:
        self.deadline.check()
        return search(self._solver, assumed, self.deadline)

    def true_names(self) -> set[str]:
        """After a yes: the names that are true."""
        model = self._solver.get_model()
        return {name for name, variable in self.variable.items() if model[variable - 1] > 0}

    def core(self) -> set[int]:
        """After a no: assumed literals that are enough for it."""
        return set(self._solver.get_core() or ())

    def needed(self, fixed: list[int], literals: Sequence[int]) -> list[int] | None:
        """Literals that are impossible with the fixed ones, none to spare. The last go first."""
        if self.possible([*fixed, *literals]):
            return None
        core = self.core()
        rest = [literal for literal in literals if literal in core]
        kept: list[int] = []
        while rest:
            on_trial = rest.pop()
            if self.possible([*fixed, *rest, *kept]):
                kept.append(on_trial)
            else:
                rest = list(filter(self.core().__contains__, rest))
        return kept[::-1]
