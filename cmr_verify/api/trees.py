"""Importing a model of trees, and deciding with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from cmr_verify.api.arguments import RulebookLike, rulebook_of, whole
from cmr_verify.rulebook.model import Rulebook


def import_trees(
    model: Any,
    target: str,
    *,
    positive: object = None,
    classes: Sequence[object] | None = None,
    categories: Mapping[str, Sequence[object]] | None = None,
    rounds: int | None = None,
) -> Rulebook:
    """A rulebook whose selector is a classifier's trees, as `cmr-verify import` makes it.

    Check it with `selector="exact"`. Its `save` writes the trees beside it.

    Args:
        model: the path of a LightGBM or XGBoost file, a Booster or a classifier of either, or a
            tree, a forest or gradient boosting of scikit-learn.
        target: the name of the one task of a model of two classes, or else of the class set.
        positive: of two classes, the one for which the task is true. By default 1 or True.
        classes: names for the classes, in the model's order. By default its own, or numbers.
        categories: for some categorical features, the names of their codes, from 0 up.
        rounds: use only so many rounds of LightGBM or XGBoost. By default as in `predict`.
    """
    from cmr_verify.trees.readers import read_model

    return read_model(
        model,
        target,
        positive=positive,
        classes=classes,
        categories=categories,
        rounds=whole(rounds),
    ).rulebook


def decide(rulebook: RulebookLike, table: Any) -> dict[str, Any]:
    """What imported trees decide within their guards: for each task, an array of Booleans.

    Args:
        rulebook: one that was imported from a model of trees and perhaps repaired, or its file.
        table: a DataFrame, or a dict of columns, with each of the model's features.
    """
    from cmr_verify.logic.selecting import choose
    from cmr_verify.trees.selector import TreeSelector
    from cmr_verify.trees.values import concepts_of

    loaded = rulebook_of(rulebook)
    trees = TreeSelector.load(loaded)
    guards = frozenset[str]().union(*(task.concepts for task in loaded.tasks))
    concepts = concepts_of(loaded, table, guards)
    decided = choose(loaded, concepts, trees.logits(concepts)).tasks
    return dict(zip(loaded.task_by_name, decided.T, strict=True))
