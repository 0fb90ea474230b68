"""LightGBM's models, by way of their text form."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cmr_verify.errors import InputError
from cmr_verify.trees.readers.foreign import (
    Foreign,
    loaded,
    require_fitted,
    require_rounds,
    require_tree,
)

_CATEGORICAL, _MISSING_BITS, _ZERO_IS_MISSING = 1, 12, 4  # In a node's decision_type.
_Fields = dict[str, str]


def from_object(model: Any, rounds: int | None) -> Foreign:
    """A Booster or an LGBMClassifier. As in `predict`, trees past the best round are left out."""
    classes = None
    if not hasattr(model, "model_to_string"):
        require_fitted(model)
        if model.get_params().get("pred_early_stop"):
            raise InputError("with pred_early_stop, its decisions do not rest on all the trees")
        model, classes = model.booster_, list(model.classes_)
    text = model.model_to_string(num_iteration=rounds)
    return replace(from_file(text.encode(), rounds), classes=classes)


def from_file(data: bytes, rounds: int | None) -> Foreign:
    """The content of a file that `save_model` wrote."""
    from treelite.frontend import load_lightgbm_model

    text = data.decode().replace("\r\n", "\n")
    body, ending = text.split("\nend of trees\n", 1)
    header, *trees = map(_fields, body.split("\nTree="))
    objective, *settings = header.get("objective", "custom").split(" ")
    if objective not in ("binary", "multiclass"):
        hint = "only the objectives binary and multiclass decide by the highest score"
        raise InputError(f"its objective is {objective}", hint)
    features = header["feature_names"].split(" ")
    per_round = int(header["num_tree_per_iteration"])
    if len(trees) != len(header["tree_sizes"].split()) or len(trees) % per_round or not trees:
        raise ValueError("trees are missing")
    for tree in trees:
        _require_readable(tree, len(features))
    if rounds is not None:
        require_rounds(rounds, len(trees) // per_round)
        trees = trees[: rounds * per_round]
    scale = float(dict(each.split(":") for each in settings).get("sigmoid", 1))
    if "average_output" in header:
        scale /= len(trees) // per_round
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.txt")
        path.write_bytes(text.encode())
        model = loaded(load_lightgbm_model, path)
    categories, doubt = _categories(header, ending)
    return Foreign(
        "LightGBM",
        model,
        features,
        "tiny is zero",
        categories,
        doubt,
        scale=scale,
        trees=len(trees),
    )


def _fields(block: str) -> _Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _require_readable(tree: _Fields, features: int) -> None:
    def integers(key: str) -> list[int]:
        return [int(word) for word in tree.get(key, "").split()]

    if tree.get("is_linear", "0") != "0":
        raise InputError("its leaves are linear models", "train it without linear_tree")
    kinds, inner = integers("decision_type"), int(tree["num_leaves"]) - 1
    if any(kind & (_CATEGORICAL | _MISSING_BITS) == _ZERO_IS_MISSING for kind in kinds):
        hint = "train it without zero_as_missing, on data with blanks in place of those zeros"
        raise InputError("it treats zero as missing, which treelite does not read exactly", hint)
    for key in ("decision_type", "split_feature", "threshold", "left_child", "right_child"):
        if len(tree.get(key, "").split()) != inner:
            raise ValueError(key)
    # A leaf is written as the complement of its number.
    links = integers("left_child") + integers("right_child")
    if any(link >= inner for link in links) or len(tree["leaf_value"].split()) != inner + 1:
        raise ValueError("nodes")
    require_tree([link if link >= 0 else inner + ~link for link in links], 2 * inner + 1)
    bounds, sets = integers("cat_boundaries") or [0], int(tree["num_cat"])
    thresholds = zip(kinds, tree.get("threshold", "").split(), strict=True)
    if (
        not all(0 <= feature < features for feature in integers("split_feature"))
        or not all(0 <= int(place) < sets for kind, place in thresholds if kind & _CATEGORICAL)
        or (len(bounds), bounds[0], bounds[-1]) != (sets + 1, 0, len(integers("cat_threshold")))
        or any(start > stop for start, stop in pairwise(bounds))
    ):
        raise ValueError("splits")


def _categories(header: _Fields, ending: str) -> tuple[Mapping[int, dict[int, object]], str | None]:
    """The categories by code, and why their names are not known, if they are not.

    The file lists the names of each pandas column of categories, but not which columns those were.
    """
    declared = ending.partition("[categorical_feature: ")[2].partition("]")[0].split(",")
    codes: dict[int, dict[int, object]] = {}
    for place, info in enumerate(header["feature_infos"].split(" ")):
        if info == "none":  # Of no use in training.
            if str(place) in declared:
                codes[place] = {}
        elif not info.startswith("["):
            codes[place] = {code: code for code in sorted(map(int, info.split(":"))) if code >= 0}
    _, found, listed = ending.rpartition("\npandas_categorical:")
    if not found and "\nend of parameters" not in ending:
        raise ValueError("the end is missing")
    names = json.loads(listed) if found else None
    if not names:
        return codes, None
    pairs = list(zip(codes, names, strict=False))
    if len(names) != len(codes) or any(max(codes[at], default=0) >= len(own) for at, own in pairs):
        return codes, "its pandas columns of categories are not just its categorical features"
    return {place: dict(enumerate(own)) for place, own in pairs}, None
