"""scikit-learn's trees, forests and boosting."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from cmr_verify.errors import InputError
from cmr_verify.trees.readers.foreign import Foreign, loaded, require_fitted

_TREES = ("DecisionTreeClassifier", "ExtraTreeClassifier")
_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier")
_BOOSTING, _HISTOGRAMS = "GradientBoostingClassifier", "HistGradientBoostingClassifier"


def from_object(model: Any, rounds: int | None) -> Foreign:
    """A fitted classifier."""
    from sklearn.utils import get_tags
    from treelite.sklearn import import_model

    kind, known = type(model).__name__, (*_TREES, *_FORESTS, _BOOSTING, _HISTOGRAMS)
    if kind not in known:
        raise InputError(
            f"cannot read a {kind}", f"of scikit-learn, pass one of {', '.join(known)}"
        )
    require_fitted(model)
    if rounds is not None:
        raise InputError("rounds is for LightGBM and XGBoost")
    if getattr(model, "n_outputs_", 1) != 1:
        raise InputError("it has several targets", "train a model for each")
    unnamed = [f"x{place}" for place in range(model.n_features_in_)]
    foreign = Foreign(
        "scikit-learn",
        loaded(import_model, _for_treelite(model, kind)),
        list(getattr(model, "feature_names_in_", unnamed)),
        "float32",
        classes=list(model.classes_),
        takes_blanks=get_tags(model).input_tags.allow_nan,
    )
    if kind == _HISTOGRAMS:
        return _with_categories(replace(foreign, reading="float64"), model)
    if kind == _BOOSTING:
        scale = 2.0 if model.loss == "exponential" else 1.0
        return replace(foreign, scale=scale, second_wins_ties=True)
    return replace(foreign, link="share")


def _for_treelite(model: Any, kind: str) -> Any:
    """A stand-in with the same trees, which treelite reads whole."""
    from sklearn.ensemble import RandomForestClassifier

    stand_in = copy(model)
    if kind in _TREES:
        stand_in = RandomForestClassifier()
        stand_in.estimators_, stand_in.n_outputs_ = [model], 1
        stand_in.n_classes_, stand_in.n_features_in_ = model.n_classes_, model.n_features_in_
    if kind == _HISTOGRAMS:
        stand_in._preprocessor = None  # It takes no names of categories, so it gets their codes.
    else:
        stand_in.n_estimators = len(stand_in.estimators_)  # Boosting may have stopped early.
    return stand_in


def _with_categories(foreign: Foreign, model: Any) -> Foreign:
    """The trees see the categorical features first, as codes."""
    if model._preprocessor is None:
        return foreign
    columns = np.argsort(~model.is_categorical_, kind="stable").tolist()
    listed = model._preprocessor.named_transformers_["encoder"].categories_
    categories = {}
    for place, values in zip(columns, listed, strict=False):
        if any(value is None for value in values):
            hint = "write blanks as NaN, and fit it again"
            raise InputError(f"it has None as a category of {foreign.features[place]}", hint)
        categories[place] = {code: value for code, value in enumerate(values) if value == value}
    return replace(foreign, categories=categories, columns=columns, unknown_is_blank=True)
