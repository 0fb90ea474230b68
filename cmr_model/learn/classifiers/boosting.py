"""Boosted trees over concepts. scikit-learn fits them, and the verifier reads them back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmr_model.core.arrays import Bools, Floats, Indices
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.model.rulebooks import Monotone
from cmr_verify.toolkit import Ensemble, Feature, Output, Tree, read_model

MOST_VALUES = 254  # of a feature, for scikit-learn
_ENOUGH_ROWS = 2000  # to set some aside, and stop when they no longer gain
_NO_CHANCE = -30.0  # the logit of a class that has no row


class _Variable(NamedTuple):
    """Concepts as one feature: how many of them a number reaches, or which of them is true."""

    concepts: tuple[str, ...]
    is_ordered: bool
    missing: str | None = None

    def values(self, column: Callable[[Sequence[str]], Bools]) -> Floats:
        true = column(self.concepts)
        if not self.is_ordered:
            return np.where(true.any(1), true.argmax(1), np.nan)
        absent = column([self.missing])[:, 0] if self.missing else False
        return np.where(absent, np.nan, true.sum(1))

    def meaning(self, feature: Feature) -> dict[str, list[str]]:
        """The concepts behind each concept of this variable's `feature`."""
        if feature.categories is not None:
            own = [self.concepts[int(code)] for code in feature.categories]
        else:
            counts = range(1, len(self.concepts) + 1)
            least = (next(n for n in counts if cut.reached(float(n))) for cut in feature.cuts)
            own = [self.concepts[count - 1] for count in least]
        found = {name: [each] for name, each in zip(feature.group.concepts, own, strict=False)}
        return found | {str(feature.missing): [self.missing] if self.missing else []}


def boosted(
    names: Vocabulary,
    units: Sequence[Sequence[str]],
    concepts: Bools,
    labels: Floats,
    weights: Floats | None,
    hidden: Collection[str],
    demands: Sequence[Monotone],
    seed: int,
) -> Ensemble:
    """Trees that score each of the `units`, which is a class set or a lone task.

    They read no `hidden` concept, and each of them keeps the `demands`. The arrays have the
    columns of `names`.
    """

    def column(wanted: Sequence[str]) -> Bools:
        return concepts[:, list(map(names.concept, wanted))]

    variables = list(_variables(names, concepts, hidden, demands))
    features = np.array([each.values(column) for each in variables]).reshape(-1, len(concepts)).T
    outputs, bases, trees = list[Output](), list[float](), list[Tree]()
    for unit in units:
        own = labels[:, list(map(names.task, unit))]
        known = ~np.isnan(own[:, 0]) if len(unit) == 1 else (own == 1).any(1)
        classes = own[known, 0].astype(int) if len(unit) == 1 else (own[known] == 1).argmax(1)
        fit = _Fit(variables, features[known], None if weights is None else weights[known], seed)
        is_free = all(each.task not in unit for each in demands)
        if len(unit) > 2 and is_free and len(np.unique(classes)) == len(unit):
            parts = [(unit, classes)]
        elif len(unit) > 2:  # A softmax of one model for each class can keep what its rivals ask.
            parts = [([task], classes == at) for at, task in enumerate(unit)]
        else:
            parts = [(unit[-1:], classes)]
        for tasks, wanted in parts:
            signs = [_sign(each, tasks[0], unit, demands) for each in variables]
            base, found = fit(wanted.astype(int), signs, len(outputs))
            outputs, bases, trees = outputs + list(map(Output, tasks)), bases + base, trees + found
    return Ensemble.of(trees or [Tree([()], [-1], [-1], [0.0])], outputs, bases)


def booster(classes: Indices, is_categorical: Sequence[bool], seed: int, **more: Any) -> Any:
    """scikit-learn's boosting, set for so many rows of these classes."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    stops_early = len(classes) >= _ENOUGH_ROWS and np.unique_counts(classes).counts.min() >= 10
    return HistGradientBoostingClassifier(
        max_iter=1000 if stops_early else 100,
        early_stopping=bool(stops_early),
        min_samples_leaf=int(np.clip(len(classes) // 20, 1, 20)),
        l2_regularization=1.0,
        max_features=0.5,
        categorical_features=list(is_categorical),
        random_state=seed,
        **more,
    )


class _Fit(NamedTuple):
    """Rows, for which it fits one model at a time."""

    variables: Sequence[_Variable]
    features: Floats
    weights: Floats | None
    seed: int

    def __call__(
        self, classes: Indices, signs: Sequence[int | None], first: int
    ) -> tuple[list[float], list[Tree]]:
        """Where its scores start, and its trees, whose outputs are counted from `first`."""
        counts = np.bincount(classes, self.weights, minlength=2)
        varies = [len(np.unique(values)) > 1 for values in self.features.T]
        used = [at for at, sign in enumerate(signs) if sign is not None and varies[at]]
        if not used or not counts.all():
            logits = np.log(counts, out=np.full(len(counts), _NO_CHANCE), where=counts > 0)
            return (np.diff(logits) if len(counts) == 2 else logits).tolist(), []
        is_categorical = [not self.variables[at].is_ordered for at in used]
        constraints = [signs[at] for at in used]
        more = {"monotonic_cst": constraints} if any(constraints) else {}
        model = booster(classes, is_categorical, self.seed, **more)
        read = read_model(model.fit(self.features[:, used], classes, self.weights), "y")
        meaning: dict[str, list[str]] = {}
        for at, feature in zip(used, read.features, strict=True):
            meaning |= self.variables[at].meaning(feature)
        return read.ensemble.base.tolist(), list(renamed(read.ensemble, meaning, first))


def _variables(
    names: Vocabulary, concepts: Bools, hidden: Collection[str], demands: Sequence[Monotone]
) -> Iterator[_Variable]:
    """A category that a demand is about stands alone, since a set of them has no order."""
    alone = {name for each in demands for name in each.concepts}
    counts, taken = dict(zip(names.concepts, concepts.sum(0), strict=True)), set(hidden)
    for group in (group for group in names.groups if taken.isdisjoint(group.concepts)):
        if group.kind == "ordered":
            missing = None if group.missing in hidden else group.missing
            yield _Variable(tuple(group.concepts), True, missing)
            taken.update(group.members)
        elif members := [name for name in group.concepts if name not in alone]:
            commonest = sorted(members, key=lambda name: -counts[name])[:MOST_VALUES]
            yield _Variable(tuple(commonest), False)
            taken.update(members)
    yield from (_Variable((name,), True) for name in names.concepts if name not in taken)


def _sign(
    variable: _Variable, task: str, unit: Sequence[str], demands: Sequence[Monotone]
) -> int | None:
    """1 if the task's score may only rise with the variable, -1 if only fall, None if neither."""
    signs = {
        1 if each.rises == (task in each.tasks) else -1
        for each in demands
        if each.task in unit and not set(each.concepts).isdisjoint(variable.concepts)
    }
    return None if len(signs) > 1 else sum(signs)


def renamed(
    ensemble: Ensemble, meaning: Mapping[str, Sequence[str]], first: int = 0
) -> Iterator[Tree]:
    """Its trees, with each concept replaced by its `meaning`, and outputs counted from `first`."""
    tests = [
        [own for at in test for own in meaning[ensemble.inputs[at]]] for test in ensemble.tests
    ]
    starts = ensemble.tree_starts.tolist()
    for start, end, output in zip(starts, starts[1:], ensemble.tree_outputs.tolist(), strict=False):
        asked = [tests[test] if test >= 0 else [] for test in ensemble.test[start:end].tolist()]
        no, yes = ((side[start:end] - start).tolist() for side in (ensemble.no, ensemble.yes))
        yield Tree(asked, no, yes, ensemble.values[start:end], first + output)
