"""z3 as the judge of arithmetic: its limits, the values that it picks, and their replay."""

from fractions import Fraction

import pytest

from cmr_verify import InternalError, PropertyError, Theory
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.engines import arithmetic, reals
from cmr_verify.engines.reals import Reals, plainer
from cmr_verify.errors import UnknownError
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.arithmetic import placed
from tests.verify.helpers import result
from tests.verify.selector.networks import bind, random_tensors

USE = parse_rulebook("""
group debt: ordered ["debt>0"] missing "debt=missing"
group limit: ordered ["limit>=0", "limit>0", "limit>1"] missing "limit=missing"
number use = debt / limit
decline <- use > 1 (priority 1)
""")


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("-debt - limit < 1", "debt + limit > -1"),
        ("0.5 * debt + limit < 1", "0.5 * debt + limit < 1"),
        ("0.5 * debt > 2 * limit", "0.5 * debt - 2 * limit > 0"),
        ("2 * limit > 3 * debt", "3 * debt - 2 * limit < 0"),
        ("3 * debt > 2 * limit", "3 * debt - 2 * limit > 0"),
    ],
)
def test_the_normal_form_of_a_comparison(text, read):
    assert str(Theory(USE).formula(text)) == read


def test_constants_have_up_to_30_digits():
    assert result("debt * 1e30 > limit | true", USE).verdict == "holds"
    for text in ("debt * 1e30 * 2 > limit", "debt * 2e30 > limit", "debt * 1e9999 > limit"):
        with pytest.raises(PropertyError, match="30 digits"):
            result(text, USE)


@pytest.mark.parametrize(("cut", "verdict"), [("1e400", "violated"), ("1e401", "unknown")])
def test_a_cut_with_too_many_digits_is_unknown(cut, verdict):
    assert result(f"debt > {cut} -> decline", USE).verdict == verdict


def test_z3_gives_up_rather_than_guess(monkeypatch):
    monkeypatch.setattr(reals, "_MOST_EFFORT", 1)
    found = result("debt > 0 -> decline", USE)
    assert found.verdict == "unknown" and "z3 gave up" in found.reason


def test_the_deadline_ends_the_arithmetic():
    with pytest.raises(UnknownError):
        Reals(USE.arithmetic).values([], Deadline(0))


def test_values_are_as_usual_as_the_facts_allow():
    found = Reals(USE.arithmetic).values([("limit>1", False)], NEVER)
    assert found["debt"] is not None and 0 < found["limit"] <= 1
    found = Reals(USE.arithmetic).values([("debt=missing", True), ("limit>1", False)], NEVER)
    assert found["debt"] is None and found["limit"] > 0


@pytest.mark.parametrize(
    ("value", "cuts", "plain"),
    [
        ("1234.5", "n > 1100 & n < 1250", "1200"),
        ("0.5", "n > 0.2", "1"),
        ("7.5", "n > 1", "7"),
        ("100", "n > 1", "100"),
        ("1/3", "n > 0.33 & n < 0.34", "0.333"),
    ],
)
def test_a_value_gets_as_few_digits_as_its_cuts_allow(value, cuts, plain):
    numbers, values = parse_rulebook(f"y <- {cuts}").numbers, {"n": Fraction(value)}
    true = placed(numbers.values(), values, frozenset())
    assert plainer(numbers, values, true) == {"n": Fraction(plain)}


@pytest.mark.parametrize("debt", [0, 5])
def test_wrong_values_from_z3_are_noticed(monkeypatch, debt):
    monkeypatch.setattr(Reals, "values", lambda *_: {"debt": Fraction(debt), "limit": Fraction(0)})
    with pytest.raises(InternalError, match="that z3 gave"):
        result("limit > 0 -> decline", USE)


def test_a_wrong_rounding_is_noticed(monkeypatch):
    monkeypatch.setattr(arithmetic, "plainer", lambda *_: {"debt": None, "limit": None})
    with pytest.raises(InternalError, match="values of a witness"):
        result("limit > 0 -> decline", USE)


def test_a_witness_keeps_a_task_that_another_one_reads():
    book = parse_rulebook("number d = a - b\ny <- d > 0 (priority 1)\nz <- y & a > 1 (priority 1)")
    values = result("!z", book).witness.values
    assert values["a"] > max(1, values["b"])


def test_a_cover_with_the_real_selector_has_real_values(write):
    book = parse_rulebook("number d = a - b\ny <- d > 0\ny <- a > 1 & b > 1")
    tensors = {name: 0 * each for name, each in random_tensors(0, 1, 2).items()}
    tensors["output.bias"][0] = 1
    book, data = bind(book, ["d>0"], tensors)
    write("selector.safetensors", data)
    found = result("cover: y & b > 1", write("rulebook.json", book.dumps()), selector="exact")
    assert found.verdict == "holds" and found.witness.values["a"] > found.witness.values["b"] > 1
