"""The rules of a decision tree."""

from collections.abc import Iterator, Sequence
from typing import Any

from cmr_verify import InputError, Rule
from cmr_verify.toolkit import some_of


def tree_rules(tree: Any, concepts: Sequence[str], positive: Any = 1) -> Iterator[Rule]:
    """The paths to the leaves that predict `positive`, in a fitted scikit-learn tree."""
    if not hasattr(tree, "tree_") or not hasattr(tree, "classes_") or tree.n_outputs_ != 1:
        raise InputError("expected a fitted scikit-learn DecisionTreeClassifier with one output")
    features = list(getattr(tree, "feature_names_in_", concepts))
    if len(features) != tree.n_features_in_:
        raise InputError(f"the tree has {tree.n_features_in_} features, not one for each concept")
    if positive not in list(tree.classes_):
        raise InputError(f"the tree has no class {positive!r}, only {some_of(tree.classes_)}")
    nodes = tree.tree_
    paths: list[tuple[int, tuple[str, ...], tuple[str, ...]]] = [(0, (), ())]
    while paths:
        node, true, false = paths.pop()
        if nodes.children_left[node] < 0:
            if tree.classes_[nodes.value[node, 0].argmax()] == positive:
                yield Rule(1, true, false)
            continue
        name = features[nodes.feature[node]]
        if not 0 <= nodes.threshold[node] < 1:
            raise InputError(f'the tree does not treat "{name}" as 0 or 1')
        paths.append((nodes.children_left[node], true, (*false, name)))
        paths.append((nodes.children_right[node], (*true, name), false))
