"""`let`, `number` and `values`, what reports keep of them, and the edges of comparisons."""

import pytest

from cmr_verify import PropertyError, Theory, atom, check, entails
from cmr_verify.language.parser import Parser
from cmr_verify.language.properties import as_assumption, parse_formula, parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.language.source import Source
from cmr_verify.language.tokens import tokenize
from cmr_verify.rulebook.numbers import words_in
from cmr_verify.specifying.needs import Lacking, Provisional
from tests.verify.helpers import result

BOOK = parse_rulebook("""
group a: ordered ["a>=1"] missing "a=missing"
group b: ordered ["b>=1"] missing "b=missing"
group "a + b": ordered ["a + b>=1"]
group job: at_most_one ["job=paid", "job=free", "job=missing"]
number n = 2 * b - 2 * a + 1
y <- a >= 1 & b >= 1 & n > 0 & job == paid
""")


def test_a_result_has_the_names_that_it_rests_on():
    text = """
let unused = y
let "is paid" = job == paid  # on a payroll
number gap = a -  # the first
    b
let good = "is paid"  &  gap < 1
property unused: y -> good"""
    kept = [(each.name, each.text, each.line) for each in result(text, BOOK).shorthands]
    assert kept == [
        ("is paid", "job == paid", 3),
        ("gap", "a - b", 4),
        ("good", '"is paid"  &  gap < 1', 6),
    ]


@pytest.mark.parametrize("statement", ["good -> y", "property p: good -> y"])
def test_a_name_at_the_start_of_a_statement_is_kept(statement):
    report = check(BOOK, text=f"let good = y\n{statement}")
    (kept,) = report.results[0].shorthands
    assert kept.name == "good" and report.files[0].shorthands == (kept,)


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ("number m a / b\ny", "expected '='", "number NAME = a / b"),
        ("values job [paid]\ny", "expected '='", "values NAME = [a, b]"),
        ("values job = paid\ny", "expected '['", "values NAME = [a, b]"),
        ("job in [paid free]", "expected ']'", ""),
        ("job == self-1", "only numbers can be computed with", "double quotes"),
        ("job == paid == free", "job is not a number", ""),
        ("a + b > 1", 'a column that is called "a + b"', "rename it"),
    ],
)
def test_refusals(text, message, hint):
    with pytest.raises(PropertyError) as raised:
        result(text, BOOK)
    assert message in raised.value.message and hint in (raised.value.hint or "")


def test_a_minus_that_touches_a_less_than_has_its_own_place():
    chain = Parser(source := Source("t", "a<-1*b"), tokenize(source), {}).formula()
    assert [chain.operators[0].at, chain.operands[1].at] == [1, 2]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("y -> 1 / 3 < 1 / 2 <= a", "holds"),
        ("y -> 1 / 2 < 1 / 3 <= a", "violated"),
        ("y -> job in [paid, free,]", "holds"),
    ],
)
def test_meaning(text, verdict):
    assert result(text, BOOK).verdict == verdict


@pytest.mark.parametrize(
    ("text", "read"),
    [("n > 2", "n > 2"), ("n > 1 / 3", "6 * b - 6 * a > -2"), ("b - a + 1 > 2", "b - a > 1")],
)
def test_a_comparison_is_of_the_models_own_number_where_it_can_be(text, read):
    assert str(Theory(BOOK).formula(text)) == read


@pytest.mark.parametrize(
    ("text", "columns"),
    [("missing(n) -> y", {"a", "b"}), ('"job=missing" -> y', {"job"}), ("a > 1 -> y", set())],
)
def test_a_file_knows_whose_blanks_it_speaks_of(text, columns):
    assert parse_properties(text, BOOK).blanks_named == columns


def test_training_adds_a_value_that_a_set_lists_but_not_one_that_is_only_compared():
    lacking = Lacking()
    parse_formula("job in [retired]", Provisional(BOOK, lacking))
    assert lacking.values == {"job": ["retired"]}
    with pytest.raises(PropertyError, match="has no value student"):
        parse_formula("job == student", Provisional(BOOK, lacking))


def test_a_formula_from_python_keeps_the_name_of_a_derived_number():
    theory = Theory(BOOK)
    assert entails(theory, theory.formula("y -> n > 0"))


def test_the_words_of_a_name():
    assert words_in("job=paid") == {"job=paid", "job", "paid"}
    assert words_in("owns") == {"owns"}


def test_a_name_with_a_space_is_printed_in_quotes():
    book = parse_rulebook("""
        group "my score": ordered ["my score>=1"] missing "my score=missing"
        other concepts: ["my score=-9"]
        number "net worth" = a - b
        y <- "net worth" > 0""")
    for text in ('"my score" == -9', '"net worth" > 0'):
        assert str(Theory(book).formula(text)) == text


def test_an_assumption_from_python_keeps_its_whole_text():
    statement = as_assumption(atom("abc"), "first")
    assert statement.text == statement.source.text[statement.at :] == "abc"
