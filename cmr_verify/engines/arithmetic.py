"""Any engine, made to know how derived numbers are related to their columns.

The engine takes each threshold for a concept like any other. z3 then looks for values of the
columns that give the thresholds of its model. If there are none, the few facts that clash become a
lemma, and the engine is asked again.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Engine, Search
from cmr_verify.engines.batching import first_in_batches
from cmr_verify.engines.reals import Reals, plainer
from cmr_verify.errors import InternalError
from cmr_verify.logic.arithmetic import Fact, Lemma, has_real_values, lemma_formula, placed
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula, conjunction
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.model import Decision


class ArithmeticEngine(Engine):
    """Its models have real values. `lemmas` has all that it has told the `inner` engine.

    `read` holds the concepts that the inner engine's selector reads, if that is the real one.
    """

    def __init__(self, inner: Engine, read: Iterable[str] = ()) -> None:
        super().__init__(inner.rulebook, inner.assumptions)
        self.inner, self._read = inner, frozenset(read)
        self.selector_is_real = inner.selector_is_real
        self._numbers = inner.rulebook.arithmetic
        self._reals = Reals(self._numbers)
        self._learned: dict[Lemma, Formula] = {}

    @property
    def lemmas(self) -> Sequence[Lemma]:
        return list(self._learned)

    def choices(self, task: str, decision: Decision) -> Collection[int] | None:
        return self.inner.choices(task, decision)

    def first(self, family: Family, deadline: Deadline) -> Search:
        return first_in_batches(self, family, deadline)

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        while True:
            known = [conjunction(self._learned.values())] if self._learned else []
            answer = self.inner.solve([*goals, *known], deadline)
            if not isinstance(answer, Decision):
                return answer
            if found := self.with_values(goals, answer, deadline):
                return found

    def with_values(
        self, goals: Sequence[Formula], model: Decision, deadline: Deadline
    ) -> Decision | None:
        """A model of the inner engine with real values, or None and a new lemma if it has none."""
        scope = self.scope(goals)
        matter = scope.concepts | self._read if scope.tasks else scope.concepts
        chains = list(self._chains(matter, model.concepts))
        values = self._reals.values([chain[-1] for chain in chains], deadline)
        if values is None:
            lemma = self._reals.lemma(chains, deadline)
            self._learned[lemma] = lemma_formula(lemma)
            return None
        true = placed(self._numbers.values(), values, model.concepts)
        if true is None or true & matter != model.concepts & matter:
            raise InternalError("the values that z3 gave do not replay in fractions")
        values = plainer(self._numbers, values, true)
        found = Decision(true, model.selected, self._outputs(model, true, scope), values)
        if not has_real_values(self.rulebook, found):
            raise InternalError("the values of a witness do not replay in fractions")
        return found

    def _chains(self, matter: AbstractSet[str], true: AbstractSet[str]) -> Iterator[list[Fact]]:
        """What a model says of each number, from the weakest fact to the strongest.

        Columns come first, since a lemma that does without their ranges rules out far more.
        """
        for number in sorted(self._numbers.values(), key=lambda n: n.definition is not None):
            named = [name for name in number.cuts if name in matter]
            reached = [(name, True) for name in named if name in true]
            missed = [(name, False) for name in reversed(named) if name not in true]
            yield from filter(None, (reached, missed))
            if number.missing and number.missing in matter:
                yield [(number.missing, number.missing in true)]

    def _outputs(self, model: Decision, true: frozenset[str], scope: Scope) -> dict[str, bool]:
        """A task whose value does not matter may read concepts that the values have changed."""
        tasks = self.rulebook.task_by_name
        return {
            name: model.tasks[name]
            if name in scope.outputs
            else tasks[name].rule_by_id[rule_id].fires(true)
            for name, rule_id in model.selected.items()
        }
