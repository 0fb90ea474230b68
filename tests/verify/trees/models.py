"""Small tables, and classifiers of each library fitted on them."""

import numpy as np
import pandas as pd
import pytest

from cmr_verify import decide

JOBS = ["clerk", "cook", "missing", "pilot"]
KINDS = ["lightgbm", "xgboost", "histograms", "boosting", "forest", "extra", "tree"]
WITH_CATEGORIES = KINDS[:3]


def table(seed, kind, classes=2, rows=300, levels=None):
    """Rows and labels, with blanks and categories where the kind of model takes them."""
    chance = np.random.default_rng(seed)
    a, b = chance.integers(-1, levels, (2, rows)) if levels else chance.normal(size=(2, rows))
    job = chance.integers(len(JOBS), size=rows)
    score = a * chance.normal() + np.sin(2 * b) + chance.normal(size=len(JOBS))[job]
    score += chance.normal(size=rows) * 0.7
    frame = pd.DataFrame({"a": a * 1.0, "job": job * 1.0, "b": b * 0.1})
    if kind in WITH_CATEGORIES:
        frame["job"] = pd.Categorical.from_codes(job, JOBS)
    if kind != "boosting":
        for name in ("a", "job"):
            blank = chance.random(rows) < 0.15
            frame.loc[blank, name] = np.nan
            score[blank] += chance.normal() * 2
    return frame, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def classifier(kind, trees=5, depth=3, **settings):
    """Skips the test if a library is not installed."""
    pytest.importorskip("treelite")
    ensemble = pytest.importorskip("sklearn.ensemble")
    settings = {"random_state": 0, "max_depth": depth} | settings
    if kind == "lightgbm":
        settings = {"min_data_per_group": 5, "cat_smooth": 1, "learning_rate": 0.5} | settings
        library = pytest.importorskip("lightgbm")
        return library.LGBMClassifier(n_estimators=trees, verbose=-1, n_jobs=1, **settings)
    if kind == "xgboost":
        library = pytest.importorskip("xgboost")
        return library.XGBClassifier(
            n_estimators=trees, enable_categorical=True, n_jobs=1, **settings
        )
    if kind == "histograms":
        return ensemble.HistGradientBoostingClassifier(
            max_iter=trees, learning_rate=0.5, **settings
        )
    if kind == "boosting":
        return ensemble.GradientBoostingClassifier(
            n_estimators=trees, learning_rate=0.5, **settings
        )
    if kind == "tree":
        return pytest.importorskip("sklearn.tree").DecisionTreeClassifier(**settings)
    make = ensemble.RandomForestClassifier if kind == "forest" else ensemble.ExtraTreesClassifier
    return make(n_estimators=trees, **settings)


def decided(rulebook, frame):
    """The number of the class of each row."""
    tasks = list(decide(rulebook, frame).values())
    assert len(tasks) == 1 or (np.sum(tasks, 0) == 1).all()
    return tasks[0].astype(int) if len(tasks) == 1 else np.argmax(tasks, 0)


def beside(value):
    """A number, its neighbours in float64 and in float32, and the borders between the latter."""
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    near = [float(np.nextafter(narrow, np.float32(end))) for end in (-np.inf, np.inf)]
    points = [value, float(narrow), *near, *((float(narrow) + each) / 2 for each in near)]
    found = [x for p in points for x in (np.nextafter(p, -np.inf), p, np.nextafter(p, np.inf))]
    return [float(x) for x in found if abs(x) < 1e38]


def thresholds(model):
    """Every threshold, as the library itself lists them."""
    if hasattr(model, "booster_"):
        listed = model.booster_.trees_to_dataframe()["threshold"]
    elif hasattr(model, "get_booster"):
        listed = model.get_booster().trees_to_dataframe()["Split"]
    elif hasattr(model, "_predictors"):
        trees = (tree for round_ in model._predictors for tree in round_)
        listed = np.concatenate([tree.nodes["num_threshold"] for tree in trees])
    else:
        trees = np.ravel(np.array(getattr(model, "estimators_", [model]), dtype=object))
        listed = np.concatenate([tree.tree_.threshold for tree in trees])
    return sorted({x for x in listed if isinstance(x, float) and np.isfinite(x)})
