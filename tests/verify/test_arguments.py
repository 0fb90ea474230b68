"""Python does what the commands do, with the values that Python programs have at hand."""

import copy
import pickle

import numpy as np
import pytest

from cmr_verify import (
    InputError,
    Theory,
    certify,
    check,
    conform,
    diff,
    entails,
    lint,
    simplify,
    validate,
)
from tests.verify.helpers import FRUIT, FRUIT_JSON, FRUIT_PROP, PLAIN, ROOT


@pytest.fixture
def pd(require):
    require("pandas", module=True)
    import pandas

    return pandas


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
def test_a_theory_and_results_can_be_pickled(clone):
    theory = Theory(FRUIT, groups=False)
    assert entails(theory, "apple -> round")
    assert entails(clone(theory), "apple -> round") and not entails(clone(theory), "!(red & green)")
    exact = clone(Theory(ROOT / "examples/mnist_add/rulebook.json", selector="exact"))
    assert entails(exact, "d0_3 & d1_4 -> sum_7")
    for result in (check(FRUIT, FRUIT_PROP), lint(PLAIN), diff(FRUIT, PLAIN)):
        assert clone(result) == result


def test_pandas(pd):
    theory = Theory(FRUIT)
    row = pd.Series({"green": False, "round": True})
    for assume in (row, row[::-1], row.astype(int), row.astype("boolean"), dict(row)):
        assert entails(theory, "apple -> red", assume) and not entails(theory, "yellow", assume)
    for kind in (pd.Index, np.array, lambda items: pd.Series(items, index=[7, 3])):
        assert entails(theory, "apple -> red", kind(["!green", "round"]))
        assert len(check(FRUIT, kind([str(FRUIT_PROP)] * 2)).results) == 8
    for assume in (pd.DataFrame([row]), pd.Series({"red": pd.NA}), pd.Series([True])):
        with pytest.raises(InputError):
            entails(theory, "red", assume)
    rows = pd.DataFrame([dict.fromkeys(FRUIT.concepts, False)] * 2, index=[9, 4]).assign(
        green=True, round=True, **{"task:apple": [0, 1], "task:for_sale": 1}
    )
    assert conform(FRUIT, rows)
    assert conform(FRUIT, rows, text="apple -> red").deviations[0].lines == [3]
    assert check(FRUIT, text="apple -> red", data=rows).results[0].impact.actual == 1


def test_numpy_options(tmp_path):
    options = {"text": "apple -> round", "strict": np.True_, "groups": np.False_}
    assert check(FRUIT, timeout=np.float32(60), counterexamples=np.int64(2), **options)
    assert certify(tmp_path, FRUIT, timeout=np.int64(60), **options)
    assert validate(tmp_path, FRUIT, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: check(FRUIT, text=["red"]),
        lambda: check(FRUIT, text="red", groups="false"),
        lambda: check(FRUIT, text="red", timeout="1"),
        lambda: check(FRUIT, {"a": FRUIT_PROP}),
        lambda: conform(FRUIT, None),
        lambda: validate(FRUIT, FRUIT_PROP),
        lambda: certify(FRUIT_JSON, FRUIT_JSON, FRUIT_PROP),
        lambda: lint(FRUIT, ignore="unused"),
        lambda: simplify(FRUIT, "aple"),
        lambda: diff(FRUIT, Theory(FRUIT)),
    ],
)
def test_what_cannot_be_meant_is_refused(call):
    with pytest.raises(InputError):
        call()


def test_a_result_is_true_only_if_it_is_ok(tmp_path):
    assert lint(FRUIT_JSON) and not lint(PLAIN) and lint(PLAIN, ignore="unused-concept")
    assert diff(FRUIT, FRUIT_JSON) and not diff(FRUIT, FRUIT.without_groups())
    certificate = certify(tmp_path, FRUIT_JSON, FRUIT_PROP)
    validation = validate(certificate.folder, FRUIT_JSON, FRUIT_PROP)
    assert not certificate and not validation and len(certificate.uncertified) == 2
    assert certificate.uncertified == tuple(s.name for s, fault in validation.statements if fault)
    assert validate(tmp_path, FRUIT_JSON, text="red").changes


def test_a_lone_name_is_one_task(require):
    require("pyeda", module=True)
    (only,) = simplify(FRUIT, "apple").tasks
    assert (only.task, str(only.can_be_true)) == ("apple", "!yellow & round")
