"""Real rows as the price of an edit.

A row is lost when a task was true on it and none of its rules fires any more, or when the task was
false, with no rule firing, and now one does. Where the trace has no output for a task, it is taken
to be true where a rule fired. Guards do not count as rules, nor the rows that they settle.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from cmr_verify.logic.formula import conjunction, disjunction, parts
from cmr_verify.logic.scope import Scope, completed
from cmr_verify.logic.tables import Inputs, lowest_bit, pack
from cmr_verify.repairing.cubes import Cube
from cmr_verify.repairing.demands import Demands
from cmr_verify.repairing.selections import is_guard
from cmr_verify.repairing.sketch import constants
from cmr_verify.rulebook.model import Decision, Rule, Rulebook, Task
from cmr_verify.traces import Trace

_AT_ONCE = 32  # Rows that are priced after one candidate: a few teach nearly as much as all.


class Stakes(NamedTuple):
    """The rows that turn on one rule, one to a bit."""

    inputs: Inputs
    needed: int  # Lost unless it fires.
    barred: int  # Lost if it fires.

    def lost(self, cube: Cube) -> int:
        """How many of them a body loses."""
        firing = self._firing(cube)
        return (self.needed & ~firing | self.barred & firing).bit_count()

    def lost_with(self, stem: Cube, concepts: Sequence[str]) -> Iterator[int]:
        """How many it loses with one more literal: each concept positive, and then negative."""
        firing, if_never = self._firing(stem), self.needed.bit_count()
        needed, barred = self.needed & firing, self.barred & firing
        gain = needed.bit_count() - barred.bit_count()
        for table in map(self.inputs.concepts.__getitem__, concepts):
            gain_if_true = (needed & table).bit_count() - (barred & table).bit_count()
            yield from (if_never - gain_if_true, if_never - (gain - gain_if_true))

    def _firing(self, cube: Cube) -> int:
        return self.inputs.body(*([c for c, v in cube if v == side] for side in (True, False)))


class RowPrices:
    """Tells the sketch the price of a row only once a candidate has lost it. Rows are bits."""

    def __init__(self, trace: Trace, demands: Demands) -> None:
        self._demands = demands
        self._original = original = demands.sketch.rulebook
        self._inputs = inputs = trace.inputs(original)
        tasks = [task for task in original.tasks if task.name in demands.tasks]
        self._fired = {task.name: self._any_fires(task.rules) for task in tasks}
        # A task matters on the valid rows where its output was the value of its rules together.
        valid = inputs.valid()
        self._matters = {task.name: valid & ~self._settled(task) for task in tasks}
        for name in self._fired.keys() & trace.outputs.keys():
            self._matters[name] &= ~(pack(trace.outputs[name]) ^ self._fired[name])
        self._doomed = self._beyond_saving()
        self._unpriced = inputs.ones & ~self._doomed
        # One row outweighs all edits together.
        self._weight = 1 + sum(len(t.rules) for t in original.tasks) * (len(original.concepts) + 1)

    def lost(self, candidate: Rulebook, but: Task | None = None) -> int:
        """The rows that a candidate loses, or loses through its other tasks."""
        edited = (t for t in candidate.tasks if t is not but and t != self._original.task(t.name))
        changed = (
            self._matters[t.name] & (self._fired[t.name] ^ self._any_fires(t.rules)) for t in edited
        )
        return reduce(or_, changed, 0)

    def cost(self, lost: int) -> int:
        """What the sketch would charge for losing so many rows, if it knew them all."""
        return (lost - self._doomed.bit_count()) * self._weight

    def stakes(self, candidate: Rulebook, task: Task, rule: Rule) -> Stakes:
        others = self._any_fires([each for each in task.rules if each is not rule])
        open_rows = self._matters[task.name] & ~others & ~self.lost(candidate, task)
        fired = self._fired[task.name]
        return Stakes(self._inputs, open_rows & fired, open_rows & ~fired)

    def priced_in(self, candidate: Rulebook) -> bool:
        """Whether the sketch knew the full price of this candidate. If not, it learns more."""
        lost = self.lost(candidate)
        if not lost & self._unpriced:
            return True
        for _ in range(_AT_ONCE):
            if lost & self._unpriced:
                self._price(lowest_bit(lost & self._unpriced))
        return False

    def _price(self, row: int) -> None:
        """Tell the sketch of a row, and of all that are like it."""
        alike = self._unpriced
        for table in (*self._inputs.concepts.values(), *self._matters.values()):
            alike &= table if table >> row & 1 else ~table
        self._unpriced ^= alike
        true, sketch = frozenset(self._inputs.true_in(row)), self._demands.sketch
        kept = []
        for name in (name for name, rows in self._matters.items() if rows >> row & 1):
            rules = self._learned(self._original.task(name).rules)
            firing = disjunction(sketch.fires(name, rule, constants(true)) for rule in rules)
            kept.append(firing if self._fired[name] >> row & 1 else ~firing)
        sketch.prefer(conjunction(kept), alike.bit_count() * self._weight)
        self._try_failed_claims(true)

    def _beyond_saving(self) -> int:
        """Rows that every repair loses, as a claim about one task forbids what the rules did."""
        doomed, inputs = 0, self._inputs
        for claim, (question, _) in self._demands.failed.items():
            whole = conjunction(question.assumptions).implies(claim)
            tasks = Scope([whole], question.rulebook).tasks
            names_rules = any(part.op in ("fires", "selected") for part in parts([whole]))
            if len(tasks) == 1 and not (names_rules or question.copies or question.rulebook.added):
                (name,) = tasks
                kept = inputs.evaluate(whole, lambda task: self._fired[task.label])
                doomed |= self._matters[name] & ~kept
        return doomed

    def _try_failed_claims(self, true: frozenset[str]) -> None:
        """Require them on this row too, so that no search goes into saving a row they forbid."""
        for claim, (question, example) in self._demands.failed.items():
            if question.copies or not self._demands.sketch.speaks_for_all(question):
                continue
            row = completed(true, true, question.rulebook)  # With any added thresholds.
            for task in example.selected:
                for rule_id in self._original.task(task).rule_by_id:
                    decision = Decision(row, {**example.selected, task: rule_id}, {})
                    self._demands.sketch.require(self._demands.holds_at(claim, question, decision))

    def _any_fires(self, rules: Sequence[Rule]) -> int:
        return reduce(or_, map(self._inputs.fires, self._learned(rules)), 0)

    def _learned(self, rules: Sequence[Rule]) -> list[Rule]:
        return [rule for rule in rules if not is_guard(rule, self._original)]

    def _settled(self, task: Task) -> int:
        """Where a veto or a priority decides a task on the concepts alone."""
        musts = (r for r in task.rules if r.priority > 0 and is_guard(r, self._original))
        guards = (*task.vetoes, *musts)
        known = self._inputs.concepts.keys()
        plain = (guard for guard in guards if known >= {*guard.positive, *guard.negative})
        return reduce(or_, map(self._inputs.fires, plain), 0)
