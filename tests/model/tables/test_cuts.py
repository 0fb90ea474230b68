import math
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import cmr_model
from cmr_model.data.columns import Numeric
from cmr_model.data.sources import read_table
from cmr_verify.toolkit import Cut, read_threshold

CONSTANTS = ["0", "0.1", "600", "1e21", "-1e-25", "1e308", "5e-324", "1e-500", "9007199254740993"]
CUTS = [Cut(Decimal(text), strict) for text in CONSTANTS for strict in (False, True)]


@pytest.mark.parametrize("cut", CUTS, ids=str)
def test_a_cut_has_one_name_and_one_test_in_floats(cut):
    (name,) = Numeric("x", "concept", cuts=(cut,)).names
    assert name == cut.name("x") and read_threshold(name) == ("x", cut)
    threshold, strict = cut.as_float()
    for x in (math.nextafter(threshold, -math.inf), threshold, math.nextafter(threshold, math.inf)):
        written = Decimal(repr(x))
        exact = written > cut.value if cut.strict else written >= cut.value
        assert cut.reached(x) == exact == (x > threshold if strict else x >= threshold)


def test_large_cuts_keep_the_names_that_stored_models_and_certificates_have():
    assert Cut(Decimal("1e21")).name("x", short=True) == "x>=1e+21"
    assert Cut(Decimal("1e21")).name("x") == "x>=1" + "0" * 21


@pytest.mark.parametrize("strict", [False, True])
def test_the_float_of_a_long_number_is_on_its_side_of_the_cut(strict):
    cut = Cut(Decimal(2**53 + 1), strict)
    table = read_table([{"x": str(2**53 + step)} for step in (0, 1, 2)])
    reached, floats, _ = Numeric("x", "concept", cuts=(cut,)).numbers(table).compare([cut])
    assert reached[:, 0].tolist() == list(map(cut.reached, floats)) == [False, not strict, True]


@pytest.mark.parametrize("scale", [1e21, 1e-25, 1e300])
def test_numbers_of_any_size_train(scale):
    x = np.random.default_rng(0).uniform(1, 9, 200)
    frame = pd.DataFrame({"x": x * scale, "y": x > 4.37})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert cmr_model.train(frame, "y").evaluate(frame).accuracy > 0.97
