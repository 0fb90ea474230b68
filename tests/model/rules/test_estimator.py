"""`CMRClassifier`, as scikit-learn's users take it."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from cmr_model import CMRClassifier, load
from cmr_verify import check

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")


@pytest.mark.slow
def test_scikit_learns_own_checks():
    check_estimator(CMRClassifier())


def test_mixed_columns_and_values_that_go_missing_later(loans, tmp_path):
    y = loans.pop("loan")
    model = CMRClassifier().fit(loans.astype({"job": "category"}), y)
    assert model.score(loans, y) == 1
    assert (model.classes_[model.predict_proba(loans).argmax(1)] == y).all()
    assert (model.predict(loans.assign(income=np.nan, job=None)) == "yes").tolist() == [*loans.owns]
    model.save(tmp_path)
    assert load(tmp_path).predict(loans).classes() == [f"loan={label}" for label in y]


@pytest.mark.parametrize(
    "labels", [(-1, 1), (False, True), ("NA", "None"), (2.0, 10.0), ("b", "B")]
)
@pytest.mark.parametrize("positive", [False, True])
def test_labels_come_back_as_they_went_in(loans, labels, positive):
    y = np.array(labels)[loans.owns.astype(int)]
    model = CMRClassifier(positive=labels[0] if positive else None).fit(loans[["owns"]], y)
    assert np.array_equal(model.predict(loans[["owns"]]), y)
    assert np.array_equal(model.classes_[model.predict_proba(loans[["owns"]]).argmax(1)], y)


def test_in_a_pipeline_in_a_grid_search(loans):
    x, y = loans[["income", "owns"]].to_numpy(float), loans.owns | (loans.income > 80)
    pipeline = make_pipeline(SimpleImputer(), CMRClassifier())
    grid = GridSearchCV(pipeline, {"cmrclassifier__rules": [0, 3]}, cv=2, scoring="roc_auc")
    assert grid.fit(x, y).best_params_ == {"cmrclassifier__rules": 3} and grid.best_score_ > 0.98


def test_enforced_rules_pass_and_are_shown_as_text(loans, spec):
    y = loans.pop("loan").replace("no", "<b>no")
    path = spec('property young: income < 18.5 | defaulted -> !"loan=yes"')
    model = CMRClassifier(enforce=path)
    assert "<table>" not in model._repr_html_()
    assert check(model.fit(loans, y).rulebook_, path).ok
    shown = model._repr_mimebundle_()["text/html"]
    assert "<code>never loan == yes when " in shown and "training rows" in shown
    assert "&lt;b&gt;no" in shown and "<b>" not in shown


def test_class_and_row_weights_price_mistakes(loans):
    x, y = loans[["owns"]], loans.owns & (loans.income < 40)
    assert not CMRClassifier().fit(x, y).predict(x).any()
    for model in (
        CMRClassifier(class_weight={True: 5}).fit(x, y),
        CMRClassifier(class_weight="balanced").fit(x, y),
        CMRClassifier().fit(x, y, sample_weight=np.where(y, 0.005, 0.001)),
    ):
        assert (model.predict(x) == loans.owns).all()


def test_no_row_slips_past_a_requirement_in_silence(loans, spec):
    y, path = loans.pop("loan"), spec('assume adult: income >= 15\ndefaulted -> !"loan=yes"')
    model = CMRClassifier(enforce=path).fit(loans, y)
    with pytest.raises(ValueError, match="missing"):
        model.predict(loans.assign(defaulted=None))
    with pytest.raises(ValueError, match="row 1 gets no decision: the assumption adult"):
        model.predict(loans[:1].assign(income=3))
