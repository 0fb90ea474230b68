"""A classifier's scores in SQL: the sums of trees, or columns of the table."""

from collections.abc import Sequence

import numpy as np

from cmr_model.data.columns import Numeric
from cmr_model.data.lookup import lookup
from cmr_model.exports.sql.columns import read_number
from cmr_model.exports.sql.concepts import Concepts
from cmr_model.exports.sql.query import (
    FALSE,
    TRUE,
    Query,
    Step,
    When,
    case,
    in_groups,
)
from cmr_model.model.classifiers import Classifier, GivenScores, Trees
from cmr_verify import InputError
from cmr_verify.toolkit import Ensemble

_LARGEST_LOGIT = 1e38


class Scores:
    """Adds the steps that give a `selector`'s scores.

    Attributes:
        values: As `Classifier.class_scores` has them, in float64.
    """

    def __init__(
        self, query: Query, concepts: Concepts, selector: Classifier, missing: Sequence[str]
    ) -> None:
        self._dialect, self._columns = query.dialect, selector.rule_columns.tolist()
        if isinstance(selector, Trees):
            ensemble = selector.ensemble
            self.values = _Sums(query, concepts, ensemble).of_each_output()
            # Summed in the model's order and precision, they have its bits, and break ties alike.
            is_exact = ensemble.values.dtype == np.float64 or query.dialect.single_type
            self._errors = (ensemble.errors * (not is_exact)).tolist()
        else:
            assert isinstance(selector, GivenScores)
            self.values = _given(query, selector, missing)
            self._errors = [0.0] * (len(self.values) + 1)
        self.values.append(query.dialect.double(0))

    def is_no_lower(self, rule: int, other: int) -> str:
        """The condition that one rule's logit is at least another's. Both are given by number."""
        own, rival = self.values[self._columns[rule]], self.values[self._columns[other]]
        return TRUE if own == rival else f"{own} >= {rival}"

    def is_near(self, rule: int, other: int) -> str:
        """The condition that the model's own rounding may order those two logits otherwise."""
        own, rival = self._columns[rule], self._columns[other]
        if own == rival or not (error := self._errors[own] + self._errors[rival]):
            return FALSE
        gap = f"ABS({self.values[own]} - {self.values[rival]})"
        return f"{gap} <= {self._dialect.number(1.001 * error)}"


def _given(query: Query, selector: GivenScores, missing: Sequence[str]) -> list[str]:
    number, values = query.dialect.number, []
    for each in selector.columns:
        column = Numeric(each.name, "input", decimal=each.decimal)
        given = read_number(query, lookup(column, missing)).value
        low, high = (-_LARGEST_LOGIT, _LARGEST_LOGIT) if each.logit else (0, 1)
        within = When(f"{given} BETWEEN {number(low)} AND {number(high)}", given)
        values.append(query.define(Step.SCORES, f"score of {each.task}", case([within])))
        query.refuse(f"{values[-1]} IS NULL", f"the column {each.name} has a score out of range")
    return [*values, f"(1 - {values[0]})"] if selector.adds_the_rest else values


class _Sums:
    """Each runs from the base through the trees in their order, as `Ensemble.scores` has it."""

    def __init__(self, query: Query, concepts: Concepts, ensemble: Ensemble) -> None:
        self._query, self._ensemble = query, ensemble
        leaves = int((ensemble.test < 0).sum()) * ensemble.width
        trees = int(np.bincount(ensemble.tree_outputs).max())
        dialect = query.dialect
        if leaves > dialect.most_leaves or trees > dialect.most_trees:
            raise InputError(
                f"the model sums {trees:,} trees with {leaves:,} scores in their leaves, and a "
                f"query for {dialect.title} holds {dialect.most_trees:,} and "
                f"{dialect.most_leaves:,}",
                "export it as ONNX, or fit fewer or smaller trees",
            )
        names = [[ensemble.inputs[at] for at in test] for test in ensemble.tests]
        self._true = [concepts.some(each, True) for each in names]
        self._false = [concepts.some(each, False) for each in names]
        self._nodes = np.column_stack([ensemble.test, ensemble.no, ensemble.yes]).tolist()
        self._sizes = [1] * len(self._nodes)
        for node, (test, no, yes) in reversed(list(enumerate(self._nodes))):
            self._sizes[node] += self._sizes[no] + self._sizes[yes] if test >= 0 else 0

    def of_each_output(self) -> list[str]:
        """The scores, in float64."""
        return [self._sum(at) for at in range(len(self._ensemble.outputs))]

    def _sum(self, output: int) -> str:
        query, ensemble, dialect = self._query, self._ensemble, self._query.dialect
        single = dialect.single_type if ensemble.values.dtype == np.float32 else None
        place = output % ensemble.width
        roots = ensemble.tree_starts[:-1][ensemble.tree_outputs == output - place].tolist()
        terms = [dialect.double(ensemble.base[output]), *(self._tree(n, place) for n in roots)]
        if single:
            terms = [f"CAST({term} AS {single})" for term in terms]
        task, value = ensemble.outputs[output]
        name, so_far = f"score {'for' if value else 'against'} {task}", list[str]()
        for turn, group in enumerate(in_groups(terms)):
            so_far = list(map(dialect.computed_once, so_far))
            so_far = [query.define(Step.SCORES, name, "\n+ ".join([*so_far, *group]), turn)]
        return dialect.as_double(so_far[0]) if single else so_far[0]

    def _tree(self, node: int, place: int) -> str:
        """The larger side goes on in the same CASE, so that even a deep tree nests little."""
        lines = []
        while self._nodes[node][0] >= 0:
            test, no, yes = self._nodes[node]
            if self._sizes[yes] <= self._sizes[no]:
                condition, side, node = self._true[test], yes, no
            else:
                condition, side, node = self._false[test], no, yes
            lines.append(When(condition, self._tree(side, place)))
        return case(lines, self._query.dialect.double(self._ensemble.values[node, place]))
