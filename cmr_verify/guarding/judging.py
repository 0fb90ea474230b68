"""Which decisions are right, and the widest and plainest condition under which one is wrong."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from cmr_verify.deadline import Deadline
from cmr_verify.engines.solver import Fact, FactSolver
from cmr_verify.errors import InternalError
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.logic.formula import names_in
from cmr_verify.rulebook.model import Group, Rulebook


class Judge(FactSolver):
    """Has a switch for each statement. Whatever is not assumed may take any value."""

    def __init__(
        self,
        rulebook: Rulebook,
        requirements: Sequence[Requirement],
        also: Iterable[str],
        deadline: Deadline,
    ) -> None:
        super().__init__(
            rulebook, names_in(*(r.formula for r in requirements)).union(also), deadline
        )
        self.rulebook = rulebook
        self.switch = {name: self.fresh() for name in dict.fromkeys(r.name for r in requirements)}
        for each in requirements:
            self.add([-self.switch[each.name], self.literal(each.formula)])
        self.statement = {switch: name for name, switch in self.switch.items()}
        self._name = {variable: name for name, variable in self.variable.items()}

    def input_of(self, true: set[str]) -> list[Fact]:
        """The values of the concepts that it knows, the true ones first."""
        concepts = (name for name in self.variable if name not in self.rulebook.task_by_name)
        return sorted(((name, name in true) for name in concepts), key=lambda fact: not fact[1])

    def condition(
        self, wrong: list[int], facts: Sequence[Fact], more: Sequence[int] = ()
    ) -> list[Fact]:
        """Where something is impossible: a few of these facts, each as weak as it can be.

        `more` switches may shorten it, but do not change its words, which stay the statement's.
        """
        cube, reworded = self._needed(wrong, facts), False
        for fact in list(cube):
            group = self.rulebook.group_of.get(fact[0])
            if group and group.kind != "ordered" and fact[1]:
                cube.remove(fact)
                excepted = self._excepted([*wrong, *self.of(cube)], fact, group)
                if excepted and not (reworded and excepted[1:]):
                    cube, reworded = cube + excepted, True
                else:
                    cube.append(fact)
        wrong = [*wrong, *more]
        cube = self._needed(wrong, cube) if more else cube
        for fact in list(cube):
            group = self.rulebook.group_of.get(fact[0])
            if group and group.kind == "ordered":
                cube.remove(fact)
                cube.append(self._furthest([*wrong, *self.of(cube)], fact, group))
        return sorted(cube, key=lambda fact: self.rulebook.position[fact[0]])

    def _needed(self, wrong: list[int], facts: Sequence[Fact]) -> list[Fact]:
        kept = self.needed(wrong, self.of(facts))
        if kept is None:
            raise InternalError("a decision that was found wrong is right")
        return self._facts(kept)

    def _furthest(self, wrong: list[int], fact: Fact, group: Group) -> Fact:
        """The furthest threshold that would do."""
        rising = [(name, True) for name in group.concepts]
        rising = [(group.missing, False), *rising] if group.missing else rising
        chain = rising if fact in rising else [(name, not value) for name, value in rising[::-1]]
        weaker = chain[: chain.index(fact)]
        enough = bisect_left(weaker, True, key=lambda f: not self.allows(wrong + self.of([f])))
        return chain[enough]

    def _excepted(self, wrong: list[int], fact: Fact, group: Group) -> list[Fact]:
        """The values that are excepted, if those are no more than the values that are meant."""
        others = [(name, False) for name in group.concepts if name != fact[0]]
        excepted = self.needed(wrong, self.of(others))
        if excepted is None:
            return []
        meant = len(group.concepts) + (group.kind == "at_most_one") - len(excepted)
        return self._facts(excepted) if meant > 1 and len(excepted) <= meant else []

    def _facts(self, literals: Iterable[int]) -> list[Fact]:
        return [(self._name[abs(literal)], literal > 0) for literal in literals]
