"""The calibrated `safe` flag as steps of a graph. `Calibration.safe` is its plain twin.

A decision is safe if no plausible values of the concepts break a requirement. A graph has no
solver, so it lists the combinations of values, after splitting each formula into unrelated parts.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from cmr_model.assurance.calibration import Calibration, used
from cmr_model.core.arrays import Bools
from cmr_model.core.errors import note
from cmr_model.exports.assumptions import by_count, decision
from cmr_model.exports.graph import Graph
from cmr_model.exports.logic import CONCEPT_LOGITS, SAFE, TASKS
from cmr_model.model.rule_model import STALE, RuleModel
from cmr_verify import Formula, Rulebook
from cmr_verify.toolkit import Factor, Requirement, factors_of, fold, truth_table

MOST_COMBINATIONS = 20_000
_Signed = tuple[Formula, bool]  # a formula, and the value that it is to have


class _TooMany(Exception):
    """A part of a formula has too many combinations of values to list."""


def add_safe(graph: Graph, model: RuleModel, rulebook: Rulebook) -> None:
    """From `CONCEPT_LOGITS` and the decisions to `SAFE`, if the `model` flags its decisions."""
    proof, calibration = model.current_proof(), model.calibration
    if proof is None or calibration is None:
        return
    if not model.is_calibrated():
        note(f'{STALE}. The file has no output "safe"')
        return
    before = len(graph.nodes), len(graph.constants)
    plausible = {
        factor: _plausible(graph, factor, calibration, rulebook)
        for factor in used(proof.requirements, rulebook)
    }
    needs = [_Search.always(graph), *map(graph.any, plausible.values())]
    for each in proof.requirements:
        search = _Search(graph, rulebook, each, plausible)
        try:
            needs += [search.can(each.assumed), graph("Not", search.can(each.fails))]
        except _TooMany:
            del graph.nodes[before[0] :], graph.constants[before[1] :]
            note(
                f'the file has no output "safe": {each.statement.name} ties together more than '
                f"{MOST_COMBINATIONS:,} combinations of concept values. Split it, or use `predict`"
            )
            return
    graph("Squeeze", _joined(graph, "And", needs), [1], name=SAFE)


def _plausible(graph: Graph, factor: Factor, calibration: Calibration, rulebook: Rulebook) -> str:
    """`[batch, values]`."""
    logits = graph("Gather", CONCEPT_LOGITS, [rulebook.position[c] for c in factor.members], axis=1)
    scores = graph("MatMul", logits, truth_table(factor).T.astype(np.float32))
    floors = [each.probability for each in calibration.floors[factor.members[0]]]
    return graph("GreaterOrEqual", graph("Softmax", scores, axis=1), np.array(floors, np.float32))


def _joined(graph: Graph, operator: str, values: Sequence[str]) -> str:
    return reduce(lambda first, second: graph(operator, first, second), values)


class _Search:
    """For the formulas of one requirement. Each factor is taken to have some plausible value."""

    def __init__(
        self, graph: Graph, rulebook: Rulebook, required: Requirement, plausible: dict[Factor, str]
    ) -> None:
        self.graph, self.rulebook, self.plausible = graph, rulebook, plausible
        self.theory = required.theory  # It may have thresholds between the model's own.
        self._names: dict[Formula, frozenset[str]] = {}

    @staticmethod
    def always(graph: Graph) -> str:
        """`[batch, 1]`, all true."""
        some = graph.any(TASKS)
        return graph("Or", some, graph("Not", some))

    def can(self, formula: Formula, value: bool = True) -> str:
        """`[batch or 1, 1]`: where some plausible values give the `formula` this `value`."""
        if formula.op == "not":
            return self.can(formula.args[0], not value)
        if not self._concepts([(formula, value)]):
            return self._listed([(formula, value)])
        if formula.op in ("and", "or", "implies") and (formula.op == "and") != value:
            return _joined(self.graph, "Or", [self.can(*each) for each in _signed(formula, value)])
        apart = self._apart(list(_conjuncts(formula, value)))
        found = [
            self.can(*some[0]) if len(some) == 1 and len(apart) > 1 else self._listed(some)
            for some in apart
        ]
        return _joined(self.graph, "And", found)

    def _concepts(self, goals: Sequence[_Signed]) -> frozenset[str]:
        def named(part: Formula, below: list[frozenset[str]]) -> frozenset[str]:
            is_concept = part.op == "name" and part.label not in self.rulebook.task_by_name
            return frozenset([part.label] if is_concept else ()).union(*below)

        return frozenset[str]().union(*(fold(each, named, self._names) for each, _ in goals))

    def _apart(self, goals: list[_Signed]) -> list[list[_Signed]]:
        """In sets that share no factor."""
        sets: list[tuple[set[Factor], list[_Signed]]] = []
        for goal in goals:
            factors, members = set(factors_of(self._concepts([goal]), self.theory)), [goal]
            for other in [each for each in sets if each[0] & factors]:
                sets.remove(other)
                factors, members = factors | other[0], other[1] + members
            sets.append((factors, members))
        return [members for _, members in sets]

    def _listed(self, goals: Sequence[_Signed]) -> str:
        """Where some plausible combination meets all the `goals`. Each is a column of the steps."""
        graph, named = self.graph, self._concepts(goals)
        kinds = [self._kinds(factor, named) for factor in factors_of(named, self.theory)]
        sizes = [len(table) for _, table, _ in kinds]
        if math.prod(sizes) > MOST_COMBINATIONS:
            raise _TooMany
        needs, truths = [], dict[str, Bools]()
        for (names, table, plausible), picks in zip(kinds, np.indices(sizes), strict=True):
            needs.append(graph("Gather", plausible, picks.ravel(), axis=1))
            truths |= dict(zip(names, table[picks.ravel()].T, strict=True))

        def step(part: Formula, args: list[str]) -> str:
            if part.op == "name" and part.label in truths:
                return graph.constant(truths[part.label][None])
            if part.op in ("name", "selected"):
                return decision(graph, part, self.rulebook)
            if not args:
                return graph.constant(np.array([by_count(part, 0)]))
            if part.op == "not":
                return graph("Not", args[0])
            if part.op == "implies":
                return graph("Or", graph("Not", args[0]), args[1])
            count = _joined(graph, "Add", [graph.cast(each, np.int64) for each in args])
            return graph("Gather", np.array(by_count(part, len(args))), count)

        done: dict[Formula, str] = {}
        for formula, value in goals:
            true = fold(formula, step, done)
            needs.append(true if value else graph("Not", true))
        return graph.any(_joined(graph, "And", needs))

    def _kinds(self, factor: Factor, named: frozenset[str]) -> tuple[list[str], Bools, str]:
        """A factor's `named` concepts, the ways they can be, and where each way is plausible."""
        added = self.theory.added.intersection(factor.members)
        (own,) = factors_of(set(factor.members) - added, self.rulebook)
        is_named = [name in named for name in factor.members]
        table, kind = np.unique(truth_table(factor)[:, is_named], axis=0, return_inverse=True)
        leads_to = np.zeros((len(own.values), len(table)), np.float32)
        leads_to[[own.values.index(value - added) for value in factor.values], kind.ravel()] = 1
        counts = self.graph("MatMul", self.graph.cast(self.plausible[own], np.float32), leads_to)
        names = [name for name in factor.members if name in named]
        return names, table, self.graph("Greater", counts, np.float32(0))


def _signed(formula: Formula, value: bool) -> list[_Signed]:
    """The arguments of an `and`, an `or` or an `implies`, with the values that tend to `value`."""
    flipped = [formula.op == "implies" and at == 0 for at in range(len(formula.args))]
    return [(each, value != flip) for each, flip in zip(formula.args, flipped, strict=True)]


def _conjuncts(formula: Formula, value: bool) -> Iterator[_Signed]:
    """What must all be so for the `formula` to have this `value`."""
    if formula.op == "not":
        yield from _conjuncts(formula.args[0], not value)
    elif formula.op in ("and", "or", "implies") and (formula.op == "and") == value:
        for each in _signed(formula, value):
            yield from _conjuncts(*each)
    else:
        yield formula, value
