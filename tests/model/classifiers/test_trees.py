"""Trees as the selector, fitted here or elsewhere, and probabilities that obey the policy."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from cmr_model import CMRClassifier, RequirementError, assure, compare, load, train
from cmr_verify import InputError, certify, check, decide, hazards, import_trees, repair, validate
from tests.model.classifiers.helpers import KNOCK_OUTS, YES, by_policy, require_the_same_graph, slow

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")


def swept(model, table, column, values):
    """`[values, rows, tasks]` of the decisions, the estimates and the probabilities."""
    said = [model.predict(table.assign(**{column: value})) for value in values]
    fields = ("tasks", "scores", "probabilities")
    return [np.array([getattr(each, name) for each in said], float) for name in fields]


@pytest.mark.parametrize("selector", ["rules", "trees"])
@pytest.mark.parametrize("target", ["one task", *slow("two classes", "three classes")])
def test_the_decision_and_the_probability_keep_the_policy(
    selector, target, past, new, prop, tmp_path
):
    table, ok, risk = past
    labels, task = (risk, "risk=low") if target == "three classes" else (ok, "ok=yes")
    policy = prop(
        f'property worse: decreasing("{task}", group(arrears))\n'
        f'property better: increasing("{task}", group(pay))\n'
        f'property blind: independent("{task}", male)\n'
        f'property late: arrears == 4 & age < 30 -> !"{task}"'
    )
    options = {"positive": "yes"} if target == "one task" else {}
    rows, run = table.assign(**{labels.name: labels}), tmp_path / "run"
    model = train(rows, labels.name, selector=selector, enforce=policy, out=run, **options)
    assert model.enforcement.probability_keeps == ("worse", "better", "blind")
    assert model.held_out.auc > 0.75
    assert check(run / "rulebook.json", policy, selector="exact").ok
    model, at = load(run, require=policy), model.vocabulary.task(task)
    for column, values in (("arrears", range(6, -1, -1)), ("pay", range(10, 95, 7))):
        for found in swept(model, new, column, values):
            assert np.diff(found[..., at], axis=0).min() >= -1e-6 and np.ptp(found) > 0.3
    assert all(np.array_equal(*found) for found in swept(model, new, "male", [False, True]))
    require_the_same_graph(model, new.fillna({"pay": 1}), tmp_path)


def test_a_list_that_passes_already_gets_probabilities_that_do_too(past, new, prop):
    table, ok, _ = past
    rows = table.assign(ok=ok)
    model = train(rows, "ok", positive="yes", rules=0, add=f'{YES} <- !"arrears>=4"')
    assert np.diff(swept(model, new, "arrears", range(6))[1], axis=0).max() > 0.1
    model.enforce(prop(f"decreasing({YES}, group(arrears))"), rows)
    assert np.diff(swept(model, new, "arrears", range(6))[1], axis=0).max() <= 1e-6


def fitted(kind, table, labels):
    """A classifier, and the table as it takes it."""
    if kind in ("lightgbm", "xgboost"):
        import lightgbm
        import xgboost

        if kind == "lightgbm":
            return lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(table, labels), table
        model = xgboost.XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1)
        return model.fit(table, np.unique(labels, return_inverse=True)[1]), table
    if kind == "histograms":
        return HistGradientBoostingClassifier(max_iter=20).fit(table, labels), table
    model = {
        "tree": DecisionTreeClassifier(min_samples_leaf=2, random_state=0),
        "forest": RandomForestClassifier(4, random_state=0),  # Both have many ties.
        "boosting": GradientBoostingClassifier(n_estimators=10, random_state=0),
    }[kind]
    return model.fit(numbers := as_numbers(table), labels), numbers


def as_numbers(table):
    return table.drop(columns="job").fillna({"pay": 0})


@pytest.mark.parametrize("target", ["yes", *slow("no", "two classes", "three classes")])
@pytest.mark.parametrize(
    "kind", ["lightgbm", "xgboost", "histograms", "tree", "forest", "boosting"]
)
def test_imported_trees_decide_as_their_library_does(kind, target, past, new, tmp_path):
    table, ok, risk = past
    labels = risk if target == "three classes" else ok
    source, table = theirs, _ = fitted(kind, table, labels)
    if kind in ("lightgbm", "xgboost"):  # A file has only the numbers of its classes.
        source = tmp_path / ("model.txt" if kind == "lightgbm" else "model.json")
        getattr(theirs, "booster_", theirs).save_model(source)
    options = {"positive": target} if target in ("yes", "no") else {}
    train(table.assign(y=labels), "y", selector_from=source, out=tmp_path / "run", **options)
    model, rows = load(tmp_path / "run"), new if "job" in table else as_numbers(new)
    if kind != "boosting":
        rows = rows.assign(age=rows.age.where(rows.index > 20))  # Training had no such blank.
    classes, chances = np.unique(labels), theirs.predict_proba(rows)
    expected = classes[theirs.predict(rows)] if kind == "xgboost" else theirs.predict(rows)
    said, names = model.predict(rows), [task[2:] for task in model.vocabulary.tasks]
    assert np.array_equal(said.tasks, expected[:, None] == np.array(names))
    assert np.allclose(said.scores, chances[:, classes.searchsorted(names)], atol=1e-5)
    if target != "no":
        require_the_same_graph(model, rows, tmp_path)


def test_guards_change_imported_trees_only_where_they_break_the_policy(
    command, past, new, prop, tmp_path
):
    table, ok, _ = past
    theirs, _ = fitted("lightgbm", table, ok)
    theirs.booster_.save_model(file := tmp_path / "model.txt")
    table.assign(ok=ok).to_csv(data := tmp_path / "past.csv", index=False)
    words = "train", data, "--target=ok", "--positive=yes", "--selector-from", file
    run, policy = tmp_path / "run", prop(KNOCK_OUTS)
    assert "20 trees" in command(*words, "--enforce", policy, "--out", run).out
    model, unguarded = load(run), theirs.predict(new)
    said, expected = model.predict(new), by_policy(new, unguarded)
    assert np.array_equal(said.tasks[:, 0], expected == "yes")
    assert np.array_equal(said.overruled[:, 0], expected != unguarded) and said.overruled.any()
    for (reason,), overruled in zip(model.explain(said), said.overruled[:, 0], strict=True):
        assert ("a guard overruled the classifier" in str(reason)) == overruled
        assert ("the classifier chose" in str(reason)) != (", for " in str(reason))
    proved = tmp_path / "proof", run / "rulebook.json", policy
    assert certify(*proved).ok and validate(*proved).ok
    assert "missing" in model.decide(new[:2].assign(age=None))["error"][0]
    minors, _ = assure(model, new.assign(ok=unguarded)).results
    assert (minors.failures, minors.unguarded_failures) == (
        0,
        sum((new.age < 18) & (unguarded == "yes")),
    )
    free = train(data, "ok", positive="yes", selector_from=file)
    assert compare(free, model, new).changed == said.overruled.sum()
    trend = prop(f"decreasing({YES}, group(arrears))", "trend.prop")
    refusal = command(*words, "--enforce", trend, "--out", tmp_path / "other", status=1)
    assert "monotone constraint" in refusal.err


def test_a_trend_of_imported_trees_is_proved_and_claimed_of_the_probability_only_if_it_holds(prop):
    table = pd.DataFrame({"x": np.repeat([0, 1, 2, 3], 10)})
    policy = prop('property up: increasing("y=1", group(x))')
    for yeses, kept in (([1, 2, 8, 9], ("up",)), ([2, 1, 8, 9], ())):
        labels = np.concatenate([np.arange(10) < count for count in yeses]).astype(int)
        tree = DecisionTreeClassifier().fit(table, labels)
        done = train(table.assign(y=labels), "y", selector_from=tree, enforce=policy).enforcement
        assert done.report.ok and done.probability_keeps == kept
        assert any("probability may not" in each for each in done.warnings) != bool(kept)


def test_what_does_not_fit_imported_trees_is_refused(past):
    table, ok, risk = past
    theirs, _ = fitted("histograms", table, ok)
    rows = table.assign(ok=ok)
    for changed, options, message in (
        (rows.drop(columns="age"), {}, 'no column "age", which the trees read'),
        (rows.assign(job=rows.job.cat.codes), {}, "values that the trees do not know"),
        (rows.assign(ok=risk), {}, "the trees have the classes"),
        (rows, {"ignore": "age"}, "cannot have the role ignore"),
        (rows, {"hide": "male"}, "fitted already"),
        (rows, {"epochs": 3}, "here trees decide"),
        (rows, {"selector": "rules"}, "each say what decides"),
        (rows, {"add": f"{YES} <- male"}, "--must"),
    ):
        with pytest.raises(InputError, match=message):
            train(changed, "ok", selector_from=theirs, **options)


def test_a_run_is_held_to_its_trees_and_its_trends(past, prop, tmp_path):
    table, ok, _ = past
    policy = prop(f"decreasing({YES}, group(arrears))")
    for seed in (1, 2):
        options = {"selector": "trees", "enforce": policy, "out": tmp_path / str(seed)}
        model = train(table.assign(ok=ok), "ok", positive="yes", seed=seed, **options)
    with pytest.raises(RequirementError, match="violated"):
        model.must(f'{YES} <- "arrears>=5"')
    assert model.fit(table.assign(ok=ok)).proof.ok
    (tmp_path / "1/trees.safetensors").replace(tmp_path / "2/trees.safetensors")
    with pytest.raises(InputError, match="not the one that its weights name"):
        load(tmp_path / "2")


def test_a_cost_moves_the_decisions_of_trees_and_not_their_estimate(past, new):
    table, ok, _ = past
    even = CMRClassifier("trees").fit(table, ok)
    wary = CMRClassifier("trees", class_weight={"no": 9, "yes": 1}).fit(table, ok)
    chances = even.estimate_label(new)
    assert np.allclose(wary.estimate_label(new), chances, atol=1e-6)
    assert np.array_equal(wary.predict(new) == "yes", chances[:, 1] > 0.9)


@pytest.mark.slow
def test_train_shows_the_plain_classifier_and_what_closes_the_gap(command, prop, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1500, 4)).round(2), columns=list("abcd"))
    table["ok"] = np.where(table.sum(axis=1) > 0, "yes", "no")
    table.to_csv(data := tmp_path / "sums.csv", index=False)
    policy = prop(f"property low: a < -1 -> !{YES}\nproperty odd: decreasing({YES}, group(d))")
    model = train(data, "ok", positive="yes", enforce=policy, baseline=True)
    low, odd = model.alternative.breaks
    assert low.ours == odd.ours == 0 < low.theirs < low.rows and odd.theirs > odd.rows / 2
    assert model.alternative.ours.accuracy == model.held_out.accuracy
    printed = command("train", data, "--target=ok", "--rules=2", "--out", tmp_path / "run").out
    assert "boosted trees" in printed and "log loss" in printed and "--selector trees" in printed
    words = "train", data, "--target=ok", "--selector=trees", "--out", tmp_path / "trees"
    assert "ahead" not in command(*words).out
    assert json.loads(command("evaluate", tmp_path / "trees", data, "--format=json").out)["ok"]


def test_a_blank_category_leaves_no_phantom_among_the_known_ones():
    random = np.random.default_rng(0)
    rows = np.column_stack([random.choice([0, np.nan], 300), random.integers(0, 3, 300)])
    labels = np.isnan(rows[:, 0]) ^ (rows[:, 1] == 2) ^ (random.random(300) < 0.2)
    theirs = HistGradientBoostingClassifier(categorical_features=[0, 1], max_iter=9).fit(
        rows, labels
    )
    assert import_trees(theirs, "y").groups[0].concepts == ("x0=0", "x0=missing")


@pytest.mark.parametrize("kind", [*slow("lightgbm"), "histograms"])
def test_a_float32_is_as_it_is_to_the_trees_and_as_it_is_written_to_the_policy(
    kind, prop, tmp_path
):
    table = pd.DataFrame({"ratio": np.float32(np.arange(400) % 20 / 100 + 0.6)})
    theirs, _ = fitted(kind, table, labels := pd.Series(np.arange(400) % 2 == 0, name="ok"))
    rows = pd.DataFrame({"ratio": np.arange(590, 800, 5) / 1000}).astype(np.float32)
    expected = theirs.predict(rows) & (rows.ratio < np.float32(0.7))
    policy = 'ratio >= 0.7 -> !"ok=True"'
    guarded = CMRClassifier(theirs, enforce=prop(policy)).fit(table, labels)
    assert guarded.model_.settings.selector == "trees"
    assert np.array_equal(guarded.predict(rows), expected)
    require_the_same_graph(guarded.model_, rows, tmp_path)
    gated = repair(import_trees(theirs, "ok=True"), text=policy, guards=True).rulebook
    assert np.array_equal(decide(gated, rows)["ok=True"], expected)


def test_the_class_1_of_a_model_need_not_be_the_tables_yes(past):
    table, ok, _ = past
    theirs, _ = fitted("histograms", table, (ok == "no").astype(int))
    assert train(table.assign(ok=ok), "ok", selector_from=theirs).held_out.accuracy > 0.8


def test_the_hazards_of_trees_are_those_of_their_guards(past, prop):
    table, ok, _ = past
    policy = prop(f"age < 18 -> !{YES}")
    model = train(table.assign(ok=ok), "ok", positive="yes", selector="trees", enforce=policy)
    (result,) = hazards(model.rulebook, policy).results
    assert len(model.rulebook.numbers["age"].cuts) > 20 and len(result.hazards) == 1
