"""Guards around a classifier that we cannot see into."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from cmr_model import CMRClassifier, RequirementError, assure, calibrate, export, load, train
from cmr_verify import InputError, check
from tests.model.classifiers.helpers import KNOCK_OUTS, YES, by_policy, require_the_same_graph, slow

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")


def pipeline(last):
    columns = (OneHotEncoder(), ["job"]), (StandardScaler(), ["age", "arrears", "male"])
    return make_pipeline(make_column_transformer(*columns), last)


def estimator(kind):
    import lightgbm
    import xgboost

    return {
        "logistic": pipeline(LogisticRegression()),
        "margins": pipeline(LinearSVC()),
        "own cut-off": FixedThresholdClassifier(pipeline(LogisticRegression()), threshold=0.8),
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=10, verbose=-1),
        "linear trees": lightgbm.LGBMClassifier(n_estimators=5, linear_tree=True, verbose=-1),
        "xgboost": xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1),
    }[kind]


@pytest.mark.parametrize("positive", [None, *slow("yes")])
@pytest.mark.parametrize(
    "kind", ["logistic", "margins", "own cut-off", "lightgbm", "linear trees", "xgboost"]
)
def test_its_decisions_change_only_where_they_would_break_the_policy(
    kind, positive, past, new, prop, tmp_path
):
    table, ok, _ = past
    guarded = CMRClassifier(estimator(kind), enforce=prop(KNOCK_OUTS), positive=positive).fit(
        table, ok
    )
    own = guarded.estimator_.predict(new)
    expected = by_policy(new, np.array(["no", "yes"])[own] if kind == "xgboost" else own)
    assert np.array_equal(guarded.predict(new[new.columns[::-1]]), expected)
    chances = guarded.predict_proba(new)
    assert (
        np.array_equal(chances.argmax(1), expected == "yes") and not chances[new.age < 18, 1].any()
    )
    assert np.array_equal(pickle.loads(pickle.dumps(guarded)).predict(new), expected)
    guarded.save(tmp_path / "run")
    is_stored = kind in ("lightgbm", "xgboost")
    model = load(tmp_path / "run", None if is_stored else guarded.estimator_)
    new.to_csv(tmp_path / "new.csv", index=False)
    for rows in (new, tmp_path / "new.csv"):
        assert np.array_equal(
            model.predict(rows).tasks[:, model.vocabulary.task("ok=yes")], expected == "yes"
        )
    assert export(model, tmp_path / "model.onnx", data=new).rows == len(new)


def test_a_fitted_classifier_is_kept_as_it_is_and_pinned(past, new, tmp_path):
    table, _, risk = past
    theirs = pipeline(LogisticRegression()).fit(table[:100], risk[:100])
    expected, few = theirs.predict_proba(new), risk != "mid"
    guarded = CMRClassifier(theirs).fit(table[few], risk[few])
    assert np.allclose(guarded.predict_proba(new), expected, atol=1e-6)
    guarded.save(tmp_path)
    with pytest.raises(InputError, match="pass it again"):
        load(tmp_path)
    errors = load(tmp_path, theirs).decide(new[:3].assign(job=["cook", "spy", "cook"]))["error"]
    assert errors.isna().tolist() == [True, False, True]
    theirs.fit(table[:101], risk[:101])
    with pytest.raises(InputError, match="its scores differ"):
        load(tmp_path, theirs)
    assert np.allclose(guarded.predict_proba(new), expected, atol=1e-6)


def test_arrays_texts_and_cross_validation(past, prop, tmp_path):
    table, ok, _ = past
    array = table[["age", "arrears"]].to_numpy(float)
    guarded = CMRClassifier(LogisticRegression(), enforce=prop(f"x0 < 18 -> !{YES}"))
    assert cross_val_score(guarded, array, ok, cv=2).min() > 0.6
    notes = table[["age"]].assign(note=[f"case {at} looks {y}" for at, y in enumerate(ok)])
    reader = make_pipeline(make_column_transformer((TfidfVectorizer(), "note")), LinearSVC())
    guarded = CMRClassifier(reader, enforce=prop(f"age < 18 -> !{YES}")).fit(notes, ok)
    assert np.array_equal(guarded.predict(notes), ok.where(table.age >= 18, "no"))
    guarded.save(tmp_path / "run")
    assert "looks" not in (tmp_path / "run/manifest.json").read_text()
    with pytest.raises(ValueError, match="rules="):
        CMRClassifier(5).fit(array, ok)


@pytest.fixture
def scored(past):
    table, ok, _ = past
    chances = pipeline(LogisticRegression()).fit(table, ok).predict_proba(table)[:, 1]
    return table.assign(ok=ok, p=chances)


@pytest.mark.parametrize("positive", [None, "yes"])
@pytest.mark.parametrize(
    ("columns", "option"),
    [
        (lambda p: {"p": p}, "p=yes"),
        (lambda p: {"P(no)": 1 - p}, "P(no)"),
        (lambda p: {"margin": np.log(p / (1 - p))}, "margin=yes"),
        (lambda p: {"p_yes": p, "p_no": 1 - p}, "p_*"),
    ],
)
def test_scores_in_any_usual_form_decide_alike(columns, option, positive, scored, prop, tmp_path):
    table, policy = scored.drop(columns="p").assign(**columns(scored.p)), prop(KNOCK_OUTS)
    train(table, "ok", positive=positive, scores=option, enforce=policy, out=tmp_path / "run")
    model = load(tmp_path / "run")
    said, at = model.predict(table), model.vocabulary.task("ok=yes")
    expected = by_policy(table, np.where(scored.p > 0.5, "yes", "no"))
    assert np.array_equal(said.tasks[:, at], expected == "yes")
    assert np.allclose(said.scores[:, at], scored.p, atol=1e-6)
    require_the_same_graph(model, table, tmp_path)


def test_a_score_that_is_in_doubt_is_refused(scored, tmp_path):
    for table, option, message in (
        (scored, "p", "nothing says which"),
        (scored.assign(p=300 + 500 * scored.p), "p=yes", "no probability or logit"),
        (scored.rename(columns={"p": "not_yes"}), "not_yes", "or against it"),
        (scored.assign(q=scored.p), "p=yes,q=yes", "for the same class"),
    ):
        with pytest.raises(InputError, match=message):
            train(table, "ok", scores=option)
    model = train(scored, "ok", positive="yes", scores="p", veto=f"{YES} <- male")
    odd = scored[:4].assign(male=False, p=[np.nan, 73, np.nextafter(0.5, 1), 0.5])
    assert model.decide(odd)["task:ok=yes"].tolist() == [pd.NA, pd.NA, True, False]
    assert export(model, tmp_path / "model.onnx", data=odd).rows == 2


@pytest.mark.parametrize("statement", ["independent({}, male)", "decreasing({}, group(arrears))"])
def test_nothing_about_two_inputs_is_proved_of_a_score(statement, scored, prop):
    path = prop(statement.format(YES))
    model = train(scored, "ok", positive="yes", scores="p")
    assert check(model.rulebook, path).results[0].verdict == "violated"
    with pytest.raises(InputError):
        check(model.rulebook, path, selector="exact")
    for file in (path, prop(f"rules_ignore({YES}, male)", "rules.prop")):
        with pytest.raises(RequirementError, match="cannot be proved of this classifier"):
            train(scored, "ok", positive="yes", scores="p", enforce=file)


def test_scores_beside_predicted_concepts(command, prop, tmp_path):
    random = np.random.default_rng(0)
    rude = random.random(900) < 0.3
    table = pd.DataFrame({"tone": rude + random.normal(0, 0.3, 900), "rude": rude})
    table["p"] = random.random(900).round(3)
    table["ok"] = np.where((table.p > 0.5) & ~rude, "yes", "no")
    for name, rows in zip("abc", np.split(np.arange(900), 3), strict=True):
        table.iloc[rows].to_csv(tmp_path / f"{name}.csv", index=False)
    run, policy = tmp_path / "run", prop(f"rude -> !{YES}")
    words = "--target=ok", "--positive=yes", "--concepts=rude", "--scores=p", "--epochs=20"
    command("train", tmp_path / "a.csv", *words, "--enforce", policy, "--out", run)
    calibrate(run, tmp_path / "b.csv", level=0.1)
    model = load(run)
    said = model.predict(table)
    assert np.array_equal(said.tasks[:, 0], (table.p > 0.5) & ~said.concepts[:, 0])
    assert said.safe.any() and model.evaluate(table).concept_accuracy > 0.9
    (rate,) = assure(run, tmp_path / "c.csv").results
    assert rate.failures < rate.unguarded_failures == (rude & (table.p > 0.5))[600:].sum()
    printed = command("predict", run, tmp_path / "c.csv", "--format=json").out
    assert any(each["overruled"] for each in json.loads(printed)["decisions"])
    assert export(run, tmp_path / "model.onnx", data=tmp_path / "c.csv").rows == 300
    model.set_threshold("rude", 1e-9)
    assert not model.predict(table).tasks.any()
