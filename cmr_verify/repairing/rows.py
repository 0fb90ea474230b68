"""Real rows as the price of an edit.

A row is lost when a task was true on it and none of its rules fires any more, or when the task was
false, with no rule firing, and now one does. Where the trace has no output for a task, it is taken
to be true where a rule fired.
"""

from collections import Counter
from functools import reduce
from itertools import compress, islice
from operator import or_

from cmr_verify.logic.formula import Formula, conjunction, disjunction
from cmr_verify.logic.tables import pack, unpack
from cmr_verify.repairing.demands import Demands
from cmr_verify.repairing.sketch import constants
from cmr_verify.rulebook.model import Decision, Rulebook, Task
from cmr_verify.traces import Trace

_AT_ONCE = 32  # Rows that are priced after one candidate: a few teach nearly as much as all.

_Row = tuple[frozenset[str], tuple[bool, ...]]  # Its concepts, and whether each task matters.


class Rows:
    """Tells the sketch the price of a row only once a candidate has lost it."""

    def __init__(self, trace: Trace, demands: Demands) -> None:
        self._demands = demands
        self._original = original = demands.sketch.rulebook
        self._inputs = inputs = trace.inputs(original)
        self._fired = {task.name: self._any_fires(task) for task in original.tasks}
        # A task matters on the valid rows where its output was the value of its rules together.
        self._matters = dict.fromkeys(self._fired, inputs.valid())
        for name, outputs in trace.outputs.items():
            self._matters[name] &= ~(pack(outputs) ^ self._fired[name])
        mattering = zip(*(unpack(rows, len(trace)) for rows in self._matters.values()), strict=True)
        self._rows: list[_Row] = list(zip(trace.rows, mattering, strict=True))
        self._unpriced = Counter(self._rows)
        # One row outweighs all edits together.
        self._weight = 1 + sum(len(t.rules) for t in original.tasks) * (len(original.concepts) + 1)

    def lost(self, candidate: Rulebook) -> int:
        """The rows that a candidate loses, one to a bit."""
        edited = (task for task in candidate.tasks if task != self._original.task(task.name))
        changed = (
            self._matters[t.name] & (self._fired[t.name] ^ self._any_fires(t)) for t in edited
        )
        return reduce(or_, changed, 0)

    def priced_in(self, candidate: Rulebook) -> bool:
        """Whether the sketch knew the full price of this candidate. If not, it learns more."""
        lost = compress(self._rows, unpack(self.lost(candidate), len(self._rows)))
        news = list(islice(dict.fromkeys(row for row in lost if row in self._unpriced), _AT_ONCE))
        for row in news:
            self._demands.sketch.prefer(self._kept(row), self._unpriced.pop(row) * self._weight)
            self._try_failed_claims(row[0])
        return not news

    def _kept(self, row: _Row) -> Formula:
        true, sketch = row[0], self._demands.sketch
        kept = []
        for task in compress(self._original.tasks, row[1]):
            if task.name in self._demands.tasks:
                firing = disjunction(
                    sketch.fires(task.name, r, constants(true)) for r in task.rules
                )
                kept.append(firing if any(rule.fires(true) for rule in task.rules) else ~firing)
        return conjunction(kept)

    def _try_failed_claims(self, true: frozenset[str]) -> None:
        """Require them on this row too, so that no search goes into saving a row they forbid."""
        for claim, (question, example) in self._demands.failed.items():
            for task in () if question.copies else example.selected:
                for rule_id in self._original.task(task).rule_by_id:
                    decision = Decision(true, {**example.selected, task: rule_id}, {})
                    self._demands.sketch.require(self._demands.holds_at(claim, question, decision))

    def _any_fires(self, task: Task) -> int:
        return reduce(or_, map(self._inputs.fires, task.rules))
