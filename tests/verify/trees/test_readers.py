"""Imported models decide as their libraries do, and the rest are refused."""

import json
import pickle
import random
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from cmr_verify import InputError, decide, import_trees
from cmr_verify.trees.readers import read_model
from cmr_verify.trees.selector import TreeSelector
from cmr_verify.trees.values import concepts_of
from tests.verify.trees.models import JOBS, KINDS, beside, classifier, decided, table, thresholds


def assert_alike(model, frame, rulebook=None):
    """The same class, and the same probabilities, which a wrong turn at any node would change."""
    rulebook = rulebook or import_trees(model, "y")
    ours = TreeSelector.load(rulebook).probabilities(concepts_of(rulebook, frame))
    theirs = model.predict_proba(frame)
    np.testing.assert_allclose(ours, theirs[:, -ours.shape[1] :], atol=2e-6, rtol=0)
    np.testing.assert_array_equal(decided(rulebook, frame), model.predict(frame))


def at_the_edges(model, frame, copies):
    """Rows in which each number in turn lies at or beside each threshold, or zero."""
    values = sorted({x for t in [*thresholds(model), 0.0, 1e-35, -1e-35] for x in beside(t)})
    blocks = []
    for name in frame.select_dtypes("number"):
        block = frame.sample(len(values) * copies, replace=True, random_state=0)
        blocks.append(block.assign(**{name: values * copies}))
    return pd.concat(blocks)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_at_and_beside_every_threshold(kind, classes):
    frame, labels = table(1, kind, classes)
    model = classifier(kind, trees=4).fit(frame, labels)
    assert_alike(model, pd.concat([frame, at_the_edges(model, frame, 4)]))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "boosting"])
def test_whole_numbers_and_blanks_that_training_never_saw(kind):
    frame, labels = table(2, kind, levels=3)
    model = classifier(kind).fit(frame, labels)
    assert_alike(model, pd.concat([frame.assign(b=np.nan), at_the_edges(model, frame, 6)]))


@pytest.mark.parametrize("kind", ["lightgbm", "histograms", "forest", "xgboost"])
def test_a_split_of_blanks_from_all_numbers(kind):
    frame = pd.DataFrame({"a": [1.0, 2.0, np.nan] * 40})
    model = classifier(kind).fit(frame, frame["a"].isna().astype(int))
    assert_alike(model, pd.DataFrame({"a": [np.nan, -1e30, 0, 1, 2, 3, 1e30]}))


@pytest.mark.parametrize("kind", ["lightgbm", "histograms"])
def test_categories_that_are_unseen_or_in_another_order(kind):
    frame, labels = table(3, kind)
    model = classifier(kind).fit(frame, labels)
    job = pd.Categorical(np.resize(["spy", *JOBS, None], len(frame)), ["spy", *JOBS[::-1]])
    assert_alike(model, frame.assign(job=job))


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "histograms"])
def test_codes_that_are_unseen_or_negative(kind):
    frame, labels = table(4, "forest")
    rows = frame.to_numpy() * [1, 3, 1]
    settings = {
        "xgboost": {"feature_types": list("qcq")},
        "histograms": {"categorical_features": [1]},
    }
    model = classifier(kind, **settings.get(kind, {}))
    model.fit(rows, labels, **({"categorical_feature": [1]} if kind == "lightgbm" else {}))
    rows[:, 1] = np.resize([-3, -1, 0, 1, 3, 6, 9, 10, 100, np.nan], len(rows))
    read = read_model(model, "y")
    columns = {feature.name: column for feature, column in zip(read.features, rows.T, strict=True)}
    ours = TreeSelector.load(read.rulebook).probabilities(concepts_of(read.rulebook, columns))
    assert read.features[1].categories
    np.testing.assert_allclose(ours[:, 0], model.predict_proba(rows)[:, 1], atol=2e-6)
    with pytest.raises(InputError, match='are codes, and "cook" is none'):
        decide(read.rulebook, columns | {read.features[1].name: ["cook"] * len(rows)})
    with pytest.raises(InputError, match="is a category, but has the value"):
        decide(read.rulebook, columns | {read.features[1].name: rows[:, 1] + 0.5})


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("lightgbm", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("lightgbm", {"boosting_type": "dart", "drop_rate": 0.5}),
        ("lightgbm", {"sigmoid": 2.5, "use_missing": False}),
        ("lightgbm", {"objective": "multiclass", "num_class": 2}),
        ("lightgbm", {"min_child_samples": 1000}),
        ("xgboost", {"num_parallel_tree": 3, "subsample": 0.6}),
        ("xgboost", {"base_score": 0.9999}),
        ("xgboost", {"tree_method": "approx", "gamma": 3, "max_cat_to_onehot": 10}),
        ("boosting", {"loss": "exponential"}),
        ("boosting", {"init": "zero"}),
        ("boosting", {"n_iter_no_change": 1, "tol": 0.1}),
        ("histograms", {"early_stopping": True, "n_iter_no_change": 1, "tol": 0.1}),
        ("forest", {"class_weight": "balanced"}),
    ],
)
def test_settings(kind, settings):
    frame, labels = table(5, kind)
    assert_alike(classifier(kind, trees=8, **settings).fit(frame, labels), frame)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tie_falls_as_in_the_library(kind):
    frame, labels = pd.DataFrame({"a": [0.0] * 64}), [0, 1] * 32
    settings = {"bootstrap": False} if kind == "forest" else {}
    model = classifier(kind, **settings).fit(frame, labels)
    assert (model.predict_proba(frame) == 0.5).all()
    assert_alike(model, frame)


@pytest.mark.parametrize(
    ("kind", "name"), [("lightgbm", "m.txt"), ("xgboost", "m.json"), ("xgboost", "m.ubj")]
)
def test_files_and_boosters(kind, name, tmp_path):
    frame, labels = table(6, kind, classes=3)
    model = classifier(kind).fit(frame, labels)
    booster = model.booster_ if kind == "lightgbm" else model.get_booster()
    booster.save_model(tmp_path / name)
    rulebook = import_trees(tmp_path / name, "y")
    assert rulebook == import_trees(booster, "y") == import_trees(model, "y")
    assert list(rulebook.task_by_name) == ["y=0", "y=1", "y=2"]
    assert {"job=cook", "job=missing", "job=(missing)"} < set(rulebook.concepts)
    shorter = classifier(kind, trees=2).fit(frame, labels)
    assert_alike(shorter, frame, import_trees(tmp_path / name, "y", rounds=2))
    with pytest.raises(InputError, match="has 5 rounds, not 6"):
        import_trees(tmp_path / name, "y", rounds=6)


def test_early_stopping(tmp_path):
    (frame, labels), held_out = table(7, "xgboost"), table(8, "xgboost")
    model = classifier("xgboost", trees=50, early_stopping_rounds=3)
    model.fit(frame, labels, eval_set=[held_out], verbose=False)
    assert_alike(model, frame)
    assert import_trees(model.get_booster(), "y") != import_trees(model, "y")
    model.save_model(tmp_path / "m.json")
    with pytest.raises(InputError, match="stopped early"):
        import_trees(tmp_path / "m.json", "y")
    library = pytest.importorskip("lightgbm")
    data = library.Dataset(frame, labels)
    booster = library.train(
        {"objective": "binary", "verbose": -1, "early_stopping_round": 3, "num_threads": 1},
        data,
        valid_sets=[data.create_valid(*held_out)],
        keep_training_booster=True,
    )
    assert len(read_model(booster, "y").ensemble.tree_outputs) == booster.best_iteration
    assert booster.best_iteration < booster.num_trees()


def test_which_class_the_target_is():
    frame, labels = table(9, "forest")
    model = classifier("forest").fit(frame, np.array(["approved", "denied"])[labels])
    with pytest.raises(InputError, match="for which of approved and denied"):
        import_trees(model, "approved")
    rulebook = import_trees(model, "approved", positive="approved")
    assert (decide(rulebook, frame)["approved"] == (model.predict(frame) == "approved")).all()
    boosted = classifier("lightgbm").fit(frame, labels)
    assert (decided(import_trees(boosted, "y", positive=0), frame) != boosted.predict(frame)).all()


def test_names_of_categories_that_a_file_does_not_settle():
    frame, labels = table(10, "lightgbm")
    ranked = frame.assign(b=pd.cut(frame["b"], 3, labels=["low", "mid", "high"]))
    with pytest.raises(InputError, match="names of its categories are not known"):
        import_trees(classifier("lightgbm").fit(ranked, labels), "y")
    names = ["café", "cook", "miner", "pilot"]
    frame["job"] = frame["job"].cat.rename_categories(names)
    model = classifier("xgboost").fit(frame, labels)
    with pytest.raises(InputError, match="not ASCII"):
        import_trees(model, "y")
    with pytest.raises(InputError, match="not ASCII"):
        import_trees(model, "y", categories={})
    assert_alike(model, frame, import_trees(model, "y", categories={"job": names}))


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("lightgbm", {"linear_tree": True}, "linear models"),
        ("lightgbm", {"zero_as_missing": True}, "zero as missing"),
        ("lightgbm", {"objective": "regression"}, "objective is regression"),
        ("lightgbm", {"pred_early_stop": True}, "pred_early_stop"),
        ("xgboost", {"booster": "dart"}, "dart"),
        ("xgboost", {"missing": 0}, "treats 0 as missing"),
        ("xgboost", {"objective": "binary:hinge"}, "objective is binary:hinge"),
    ],
)
def test_what_cannot_be_decided_exactly(kind, settings, message):
    model = classifier(kind, **settings).fit(*table(11, "forest"))
    with pytest.raises(InputError, match=message):
        import_trees(model, "y")


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_is_not_fitted(kind):
    with pytest.raises(InputError, match="fitted"):
        import_trees(classifier(kind), "y")


def test_other_things(write):
    model = classifier("tree").fit(*table(12, "tree"))
    with pytest.raises(InputError, match="pickle, which is never opened"):
        import_trees(write("m.pkl", pickle.dumps(model)), "y")
    with pytest.raises(InputError, match="no model file"):
        import_trees(write("m.json", json.dumps({"a": 1})), "y")
    with pytest.raises(InputError, match="cannot read a list"):
        import_trees([model], "y")
    with pytest.raises(InputError, match="has a blank"):
        decide(
            import_trees(classifier("boosting").fit(*table(12, "boosting")), "y"),
            table(1, "tree")[0],
        )


@pytest.mark.parametrize("form", ["text", "json", "ubj"])
def test_a_damaged_file_is_refused_or_read_and_never_crashes(form):
    kind = "lightgbm" if form == "text" else "xgboost"
    model = classifier(kind, trees=2).fit(*table(13, kind))
    if kind == "lightgbm":
        data = model.booster_.model_to_string().encode()
    else:
        data = bytes(model.get_booster().save_raw(form))
    for end in range(20, len(data) - 2, len(data) // 40):
        with pytest.raises(InputError):
            read_model(data[:end], "y")
    chance = random.Random(0)
    numbers = list(re.finditer(rb"-?\d+", data.partition(b"end of trees")[0]))
    for number in chance.sample(numbers, min(len(numbers), 150)):
        other = chance.choice([b"0", b"1", b"7", b"-1", b"-9", b"99999", b""])
        with suppress(InputError):
            read_model(data[: number.start()] + other + data[number.end() :], "y")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "histograms", "forest", "boosting"])
@pytest.mark.parametrize("name", ["adult", "bank-marketing", "car", "penguins", "telco-churn"])
def test_every_row_of_real_tables(name, kind, shared):
    frame = pd.read_csv(shared / f"data/tables/{name}.csv.gz")
    labels = (
        frame.pop("species" if name == "penguins" else frame.columns[-1])
        .astype("category")
        .cat.codes.to_numpy()
    )
    frame = frame[[c for c in frame if frame[c].dtype.kind in "if" or frame[c].nunique() < 100]]
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = frame[column].astype("category")
        if kind in ("forest", "boosting"):
            frame[column] = frame[column].cat.codes
    frame = frame.fillna(-1) if kind == "boosting" else frame
    sample = np.random.default_rng(0).permutation(len(frame))[:4000]
    model = classifier(kind, trees=20, depth=6).fit(frame.iloc[sample], labels[sample])
    assert_alike(model, frame)
    if len(frame.select_dtypes("number").columns):
        assert_alike(model, at_the_edges(model, frame, 1))
