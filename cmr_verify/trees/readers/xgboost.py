"""XGBoost's models, by way of their JSON form."""

import json
import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from cmr_verify import flags
from cmr_verify.errors import InputError
from cmr_verify.trees.readers import ubjson
from cmr_verify.trees.readers.foreign import (
    Foreign,
    loaded,
    require_fitted,
    require_rounds,
    require_tree,
)

_OBJECTIVES = ("binary:logistic", "multi:softprob", "multi:softmax")
_LEAST_PRIOR = 1e-6  # Releases differ in what they make of a base score nearer to 0 or 1.


def from_object(model: Any, rounds: int | None) -> Foreign:
    """A Booster predicts with all its trees, and an XGBClassifier up to its best round."""
    if hasattr(model, "save_raw"):
        return from_file(bytes(model.save_raw("json")), rounds or model.num_boosted_rounds())
    if not hasattr(model, "get_booster") or not model.__sklearn_is_fitted__():
        raise InputError(f"this {type(model).__name__} is no fitted classifier")
    require_fitted(model)
    if model.missing is not None and not math.isnan(model.missing):
        hint = "give it blanks in place of that value, and leave missing at NaN"
        raise InputError(f"it treats {model.missing} as missing", hint)
    booster = model.get_booster()
    if rounds is None and booster.attr("best_iteration") is not None:
        rounds = booster.best_iteration + 1
    return replace(from_object(booster, rounds), classes=list(model.classes_))


def from_file(data: bytes, rounds: int | None) -> Foreign:
    """The content of a .json or .ubj file that `save_model` wrote."""
    from treelite.frontend import from_xgboost_json

    is_text = data.lstrip(b"{ \t\r\n").startswith(b'"')
    document = json.loads(data) if is_text else ubjson.decode(data)
    learner = document["learner"]
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    if (objective := learner["objective"]["name"]) not in _OBJECTIVES:
        hint = f"only these decide by the highest score: {', '.join(_OBJECTIVES)}"
        raise InputError(f"its objective is {objective}", hint)
    if booster["name"] != "gbtree" or booster.get("weight_drop"):
        raise InputError("its booster is dart or linear", "only gbtree is read exactly")
    forest, count = booster["model"], int(shape["num_feature"])
    if int(shape.get("num_target", 1)) != 1:
        raise InputError("it has several targets", "train a model for each")
    for tree in forest["trees"]:
        _require_readable(tree, count)
    classes = max(int(shape["num_class"]), 1)
    if len(forest["tree_info"]) != len(forest["trees"]) or max(forest["tree_info"]) >= classes:
        raise ValueError("tree_info")
    per_round = classes * int(forest["gbtree_model_param"].get("num_parallel_tree", 1))
    rounds = _rounds(rounds, len(forest["trees"]) // per_round, learner["attributes"])
    encodings = forest.pop("cats", {}).get("enc")  # treelite refuses a model that has them.
    categories, doubt = _categories(learner, forest["trees"], encodings)
    return Foreign(
        "XGBoost",
        loaded(from_xgboost_json, json.dumps(document)),
        learner.get("feature_names") or [f"f{place}" for place in range(count)],
        "float32",
        categories,
        doubt,
        base=[_logit(shape["base_score"])] if objective == "binary:logistic" else None,
        dtype=np.float32,
        trees=rounds * per_round,
    )


def _require_readable(tree: dict[str, Any], features: int) -> None:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise InputError("its leaves are vectors", "train it with one_output_per_tree")
    nodes = int(tree["tree_param"]["num_nodes"])
    inner = [node for node, child in enumerate(tree["left_children"]) if child != -1]
    require_tree(
        [tree[side][n] for side in ("left_children", "right_children") for n in inner], nodes
    )
    listed = len(tree.get("categories", ()))
    sets = zip(tree.get("categories_segments", ()), tree.get("categories_sizes", ()), strict=True)
    stretches = [(start, start + size) for start, size in sets]
    splits = [node for node, kind in enumerate(tree.get("split_type", ())) if kind]
    if (
        not all(0 <= tree["split_indices"][node] < features for node in inner)
        or not all(0 <= start <= stop <= listed for start, stop in stretches)
        or len(stretches) != len(tree.get("categories_nodes", ()))
        or not set(splits).intersection(inner) <= set(tree.get("categories_nodes", ()))
    ):
        raise ValueError("splits")


def _rounds(asked: int | None, available: int, attributes: dict[str, str]) -> int:
    best = int(attributes.get("best_iteration", available - 1)) + 1
    if asked is None and best != available:
        raise InputError(
            f"it stopped early: an XGBClassifier predicts with {best} rounds, "
            f"and a Booster with all {available}",
            f"say which you run, with {flags.rounds(best)} or {flags.rounds(available)}",
        )
    require_rounds(asked or available, available)
    return asked or available


def _logit(base_score: str) -> float:
    """In float32, step by step as XGBoost computes it. Near 1, the rounding matters."""
    prior, one = np.float32(base_score.strip("[]")), np.float32(1)
    if not _LEAST_PRIOR <= prior <= 1 - _LEAST_PRIOR:
        raise InputError(f"its base score of {prior} is too near 0 or 1")
    return -math.log(one / prior - one)


def _categories(
    learner: dict[str, Any], trees: list[dict[str, Any]], encodings: list[dict[str, Any]] | None
) -> tuple[dict[int, dict[int, object]], str | None]:
    """The categories by code, and why their names are not known, if they are not."""
    kinds = learner.get("feature_types", ())
    found: dict[int, dict[int, object]] = {at: {} for at, kind in enumerate(kinds) if kind == "c"}
    for tree in trees:
        for node in tree.get("categories_nodes", ()):
            if tree["left_children"][node] != -1:
                found.setdefault(tree["split_indices"][node], {})
    if not encodings:
        return found, None
    doubt = None
    for place in found:
        values = encodings[place]["values"]
        if "offsets" not in encodings[place]:
            found[place] = dict(enumerate(values))
        elif all(0 <= value < 128 for value in values):
            bounds = pairwise(encodings[place]["offsets"])
            found[place] = dict(enumerate(bytes(values[a:b]).decode() for a, b in bounds))
        else:
            doubt = "XGBoost may have cut short the names of categories that are not ASCII"
    return found, doubt
