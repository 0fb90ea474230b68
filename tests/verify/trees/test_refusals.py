"""Arguments and files that the readers refuse, and some that come close."""

import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from cmr_verify import InputError
from cmr_verify.trees import readers
from cmr_verify.trees.readers import lightgbm, read_model, ubjson, xgboost
from cmr_verify.trees.readers.conversion import convert
from tests.verify.trees.models import JOBS, classifier, table


@cache
def fitted(kind, classes=2, trees=2):
    return classifier(kind, trees, depth=2).fit(*table(0, kind, classes))


def refused(message):
    return pytest.raises(InputError, match=message)


@pytest.mark.parametrize(
    ("kind", "classes", "options", "message"),
    [
        ("tree", 2, {"target": ""}, "the target must be a name"),
        ("tree", 2, {"rounds": 1}, "rounds is for LightGBM and XGBoost"),
        ("tree", 2, {"positive": 2}, "for which of 0 and 1"),
        ("tree", 3, {"positive": 1}, "no positive one"),
        ("tree", 1, {}, "fitted on 1 class"),
        ("lightgbm", 2, {"rounds": 0}, "must be a positive integer"),
        ("lightgbm", 2, {"rounds": 1.0}, "must be a positive integer"),
        ("lightgbm", 2, {"categories": JOBS}, "must map features to lists"),
        ("lightgbm", 2, {"categories": {"job": "abcd"}}, "needs a list of at least"),
    ],
)
def test_bad_arguments(kind, classes, options, message):
    with refused(message):
        read_model(fitted(kind, classes), **{"target": "y"} | options)


def test_without_treelite(monkeypatch):
    monkeypatch.setattr(readers, "find_spec", lambda name: None)
    with refused("needs treelite"):
        read_model(b"", "y")


def test_one_round_of_boosting_keeps_its_leaves_as_they_are():
    model = fitted("lightgbm")
    leaves = model.booster_.trees_to_dataframe().query("tree_index == 0 and left_child.isna()")
    assert set(read_model(model, "y", rounds=1).ensemble.values.ravel()) == {0, *leaves["value"]}


@pytest.mark.parametrize(("classes", "ids"), [(2, [[2, 1]]), (3, [[1, 2]] * 3)])
def test_a_lone_tree_has_exact_votes_and_rule_1_says_yes(classes, ids):
    found = read_model(fitted("tree", classes), "y")
    assert not found.ensemble.errors.any()
    assert [[rule.id for rule in task.rules] for task in found.rulebook.tasks] == ids


def test_a_number_that_no_tree_reads_is_cut_at_zero():
    model = classifier("tree").fit([[0, 5], [1, 5]], [0, 1])
    assert read_model(model, "y").rulebook.groups[1].concepts == ("x1>0",)


def test_names_of_categories_must_cover_the_codes_that_are_used():
    rows = pd.DataFrame({"job": pd.Categorical([0, 1, 2] * 40), "spare": pd.Categorical([0] * 120)})
    model = classifier("histograms", 1).fit(rows, rows["job"] == 1)
    assert read_model(model, "y", categories={"job": list("abc"), "spare": ["a"]})
    with refused(r"at least 3 categories"):
        read_model(model, "y", categories={"job": ["a", "b"]})
    with refused("no categorical feature") as caught:
        read_model(model, "y", categories={"colour": ["a"]})
    assert caught.value.hint.startswith("those are: ")


def test_a_categorical_feature_that_no_split_reads_needs_one_name():
    foreign = lightgbm.from_object(classifier("lightgbm", 1).fit([[0], [1]], [0, 1]), None)
    found = convert(replace(foreign, categories={0: {}}), "y", None, None, {"Column_0": ["a"]})
    assert found.features[0].categories == ("a",)


def test_features_that_do_not_fit_the_trees():
    foreign = lightgbm.from_object(fitted("lightgbm"), None)
    with refused("one name for each feature"):
        convert(replace(foreign, features=["a"]), "y", None, None, None)
    with refused("as a number and as a category"):
        convert(replace(foreign, categories={0: {}, 1: {}, 2: {}}), "y", None, None, None)


def test_models_of_scikit_learn_that_are_not_read():
    with refused("several targets"):
        read_model(classifier("tree").fit([[0], [1]], [[0, 1], [1, 0]]), "y")
    with refused("cannot read a DummyClassifier"):
        read_model(pytest.importorskip("sklearn.dummy").DummyClassifier().fit([[0]], [0]), "y")
    rows = np.array([["a"], [None]] * 20, object)
    with refused("None as a category"):
        read_model(
            classifier("histograms", 1, categorical_features=[0]).fit(rows, [0, 1] * 20), "y"
        )


# LightGBM


def lightgbm_text(**fields):
    """With these values on the first line that has each key."""
    text = fitted("lightgbm").booster_.model_to_string()
    for key, value in fields.items():
        text = re.sub(rf"^{key}=.*", f"{key}={value}", text, count=1, flags=re.M)
    return text


def test_a_lightgbm_file_that_lacks_a_tree():
    with refused("damaged"):
        read_model(lightgbm_text(tree_sizes="1 2 3").encode(), "y")


TREE = {
    "num_leaves": "3", "num_cat": "0", "decision_type": "2 2", "split_feature": "0 0",
    "threshold": "1 2", "left_child": "1 -1", "right_child": "-2 -3", "leaf_value": "0 0 0",
}  # fmt: skip


@pytest.mark.parametrize(
    "change",
    [
        {"left_child": "1 2"},  # There is no inner node 2.
        {"left_child": "0 -1"},  # The root is no child.
        {"right_child": "-2 -4"},  # There is no leaf 3.
        {"leaf_value": "0 0"},
    ],
)
def test_links_that_make_no_lightgbm_tree(change):
    lightgbm._require_readable(TREE, 1)
    with pytest.raises(ValueError, match=r"nodes|no tree"):
        lightgbm._require_readable(TREE | change, 1)


def test_a_lightgbm_tree_may_have_an_empty_set_of_categories():
    lightgbm._require_readable(TREE | {"num_cat": "1", "cat_boundaries": "0 0"}, 1)


@pytest.mark.parametrize(
    ("infos", "names", "codes", "is_in_doubt"),
    [
        ("-1:0:2", None, [[0, 2]], False),
        ("0:1 none", [["a", "b"], ["c"]], [["a", "b"], ["c"]], False),
        ("0:2 none", [["a", "b"], ["c"]], [[0, 2], []], True),
    ],
)
def test_names_go_with_lightgbm_s_codes_only_if_each_code_has_one(infos, names, codes, is_in_doubt):
    ending = "[categorical_feature: 0,1]\nend of parameters"
    ending += f"\npandas_categorical:{json.dumps(names)}" * bool(names)
    found, doubt = lightgbm._categories({"feature_infos": infos}, ending)
    assert ([list(own.values()) for own in found.values()], bool(doubt)) == (codes, is_in_doubt)


def test_whatever_follows_lightgbm_s_trees_is_not_taken_for_one():
    text = lightgbm_text().replace("\nend of trees\n", "\nend of trees\n" * 2)
    assert len(read_model(text.encode(), "y").ensemble.tree_outputs) == 2


# XGBoost

SHAPE, FOREST = "learner_model_param/", "gradient_booster/model/"


def xgboost_file(path, value):
    """With one value changed, or taken out if it is None."""
    document = json.loads(fitted("xgboost").get_booster().save_raw("json"))
    part, (*keys, last) = (
        document["learner"],
        (int(k) if k.isdigit() else k for k in path.split("/")),
    )
    for key in keys:
        part = part[key]
    if value is None:
        del part[last]
    else:
        part[last] = value
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("gradient_booster/name", "gblinear", "dart or linear"),
        (SHAPE + "num_target", "2", "several targets"),
        (SHAPE + "base_score", "[9.999999E-1]", "too near 0 or 1"),
        (FOREST + "tree_info", [0, 1], "damaged"),
        (FOREST + "trees/0/tree_param/size_leaf_vector", "2", "leaves are vectors"),
        (FOREST + "trees/0/left_children/0", 2, "damaged"),
    ],
)
def test_xgboost_files_that_are_refused(path, value, message):
    with refused(message):
        read_model(xgboost_file(path, value), "y")


@pytest.mark.parametrize(
    "path", [SHAPE + "num_target", FOREST + "gbtree_model_param/num_parallel_tree"]
)
def test_an_older_xgboost_file_has_one_target_and_one_tree_a_round(path):
    assert len(read_model(xgboost_file(path, None), "y", rounds=1).ensemble.tree_outputs) == 1


def test_objects_of_xgboost_that_are_no_fitted_classifier():
    with refused("is no fitted classifier"):
        read_model(classifier("xgboost"), "y")
    regressor = pytest.importorskip("xgboost").XGBRegressor(n_estimators=1, n_jobs=1)
    with refused("has no classes"):
        read_model(regressor.fit([[0], [1]], [0, 1]), "y")


def test_a_feature_is_categorical_if_an_inner_node_of_xgboost_says_so():
    tree = {"categories_nodes": [0, 1], "left_children": [1, -1, -1], "split_indices": [2, 0, 0]}
    assert xgboost._categories({}, [tree], None) == ({2: {}}, None)


@pytest.mark.parametrize(("byte", "is_in_doubt"), [(0, False), (127, False), (128, True)])
def test_xgboost_s_names_of_categories_are_trusted_only_in_ascii(byte, is_in_doubt):
    encodings = [{"values": [byte], "offsets": [0, 1]}]
    assert bool(xgboost._categories({"feature_types": ["c"]}, [], encodings)[1]) == is_in_doubt


def test_binary_json():
    assert ubjson.decode(b"[i\x01TSi\x02ab]") == [1, True, "ab"]
    for data, message in ((b"Si\x03ab", "ends early"), (b"?", "unknown mark")):
        with pytest.raises(ValueError, match=message):
            ubjson.decode(data)
