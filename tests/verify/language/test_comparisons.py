"""Comparisons, against their meaning on real numbers."""

import operator
import re
from dataclasses import replace
from fractions import Fraction
from math import nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import Group, PropertyError, Rule, Rulebook, Selector, Task, Theory, check
from cmr_verify.checking.questions import theory_for
from cmr_verify.errors import UnknownError
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic import ranges
from cmr_verify.logic.tables import Inputs, pack, unpack
from tests.verify.helpers import CASES, result

NUMBERS = Rulebook.load(CASES / "numbers/rulebook.json")
LOANS = Rulebook.load(CASES / "loans/rulebook.json")
WORDS = parse_rulebook("""
    concepts: ["n=1", "n=01", "n=-1.5", "n=true", "n=a b", "n=v",
        1e6, "x>=1", "x>=2", "x>=1.5", "x>1"]
    group x: ordered ["x>=1", "x>=2"]
    "y=>5K" <- 1e6 & "x>=2"
""")
SIGNS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
CONSTANTS = ["-1", "0", "0.5", "1.0", "2e0"]
POINTS = [Fraction(quarters, 4) for quarters in range(-5, 10)]


def compares(value, sign, constant):
    return sign == "!=" if value is None else SIGNS[sign](value, Fraction(constant))


@st.composite
def number_books(draw):
    """A task that is true in one range of x, and the true concepts for each value of x."""
    cut = st.tuples(st.sampled_from(CONSTANTS), st.sampled_from([">=", ">"]))
    cuts = sorted(
        draw(st.sets(cut, min_size=1, max_size=3)), key=lambda c: (float(c[0]), -len(c[1]))
    )
    names = [f"x{sign}{constant}" for constant, sign in cuts]
    missing = draw(st.sampled_from([None, "x=missing", "no_x"]))
    low = draw(st.integers(0, len(names)))
    rule = Rule(1, names[:low][-1:], names[draw(st.integers(low, len(names))) :][:1])
    concepts = names + [missing] * bool(missing)
    book = Rulebook(concepts, [Task("y", [rule])], [Group("x", "ordered", names, missing)])
    rows = {
        value: {name for name, cut in zip(names, cuts, strict=True) if compares(value, *cut[::-1])}
        for value in POINTS
    }
    return book, rows | ({None: {missing}} if missing else {})


comparisons = st.tuples(st.sampled_from(list(SIGNS)), st.sampled_from(CONSTANTS), st.booleans())


def written(sign, constant, flipped):
    mirrored = sign.translate(str.maketrans("<>", "><"))
    return f"{constant} {mirrored} x" if flipped else f"x{sign}{constant}"


@settings(max_examples=150)
@given(number_books(), comparisons, comparisons, st.sampled_from(["", "!"]))
def test_a_comparison_ranges_over_all_numbers(drawn, one, other, negated):
    book, rows = drawn
    premise = [v for v in rows if compares(v, *one[:2]) and not compares(v, *other[:2])]
    failing = [v for v in premise if book.tasks[0].rules[0].fires(rows[v]) == bool(negated)]
    text = f"property {written(*one)} & !{written(*other)} -> {negated}y"
    found = result(text, book, engine="all")
    assert (found.verdict, found.vacuous) == ("violated" if failing else "holds", not premise)
    if failing:
        assert set(found.witness.concepts) in [rows[value] for value in failing]
        assert set(found.witness.thresholds).isdisjoint(book.concepts)


@settings(max_examples=150)
@given(number_books(), comparisons, comparisons, comparisons, st.booleans())
def test_a_row_is_sure_only_of_what_holds_throughout_its_range(drawn, one, two, three, knows):
    book, rows = drawn
    text = f"property {written(*one)} & {written(*two)} | {written(*three)}"
    (statement,) = parse_properties(text, book).checks
    tables = {concept: pack(concept in true for true in rows.values()) for concept in book.concepts}
    inputs = Inputs(theory_for([statement], book), tables, len(rows))
    known = [knows and value is not None and place % 3 > 0 for place, value in enumerate(rows)]
    raw = [float(value) if sure else nan for value, sure in zip(rows, known, strict=True)]
    found = ranges.somewhere(statement.formula, inputs, None, {"x": raw} if knows else None)

    def true(v):
        return (compares(v, *one[:2]) and compares(v, *two[:2])) or compares(v, *three[:2])

    assert unpack(found, len(rows)) == [
        true(value) if sure else any(true(v) for v in rows if rows[v] == rows[value])
        for value, sure in zip(rows, known, strict=True)
    ]


def test_a_float_is_the_decimal_that_it_was_written_as(monkeypatch):
    (statement,) = parse_properties("rate > -0.1 & rate <= 0.05", NUMBERS).checks
    inputs = Inputs(theory_for([statement], NUMBERS), {"rate>=-0.5": 7, "rate>0.1": 0}, 3)
    monkeypatch.setattr(ranges, "MOST_PLACINGS", 2)
    assert ranges.somewhere(statement.formula, inputs, None, {"rate": [-0.1, 0.05, 0.06]}) == 0b010
    with pytest.raises(UnknownError, match="split a row"):
        ranges.somewhere(statement.formula, inputs, None)
    monkeypatch.setattr(ranges, "MOST_PLACINGS", 3)
    assert ranges.somewhere(statement.formula, inputs, None) == 0b111


def test_open_rows_of_a_trace_may_be_broken_and_are_not_said_to_be(write):
    rows = ["1,0,0,1,0,1,0,1", "1,1,0,1,0,1,0,0", "0,0,0,1,0,1,0,0"]
    trace = write("t.csv", "\n".join([",".join([*NUMBERS.concepts, "task:loan=yes"]), *rows]))
    impact = result("age < 30 -> loan != yes", NUMBERS, data=trace).impact
    assert (impact.possible, impact.actual) == (1, None)
    lines = zip(trace.read_text().split("\n"), ["number:age", "30", "50", "20"], strict=True)
    exact = write("n.csv", "\n".join(map(",".join, lines)))
    assert result("age < 30 -> loan != yes", NUMBERS, data=exact).impact.actual == 0


def test_a_witness_lies_between_the_cut_and_the_constant():
    witness = result("age < 30 -> loan != yes", NUMBERS).witness
    assert (witness.thresholds, witness.essential["age>=25"]) == ({"age>=30": False}, True)
    assert witness.essential["age>=30"] is False


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("n == 1", '"n=1"'),
        ("n == 01", '"n=01"'),
        ("n == -1.5", '"n=-1.5"'),
        ("n != true", '!"n=true"'),
        ('"n" == "a b"', '"n=a b"'),
        ('y == ">5K" -> 1e6', '"y=>5K" -> 1e6'),
        ('forall v in ["a b"]: n == v & n == "v"', 'all("n=a b" & "n=v")'),
        ("forall i in 0..0, c in [n]: c == i + 1", 'all("n=1")'),
        ("forall 1e6 in [2]: x < 1e6", "all(x < 2)"),
        ("x<-1", "x < -1"),
        ("x<-1.5e-1", "x < -0.15"),
        ("x >= 1e-1", "x >= 0.1"),
        ("x >= +1E+2", "x >= 100"),
        ("!x < 2 & 1e6", "!(x < 2) & 1e6"),
        ("(1 + 1) * 2 <= x", "x >= 4"),
        ("-(2) < x", "x > -2"),
        ("((x) == 3 - 1)", "x == 2"),
        ("1 <= x < 2.5", "x >= 1 & x < 2.5"),
        ("2 < 1 < x", "false & x > 1"),
        ("1 < 2 != x", "true & x != 2"),
        ("any(x < 1, n == 1)", 'any(x < 1, "n=1")'),
        ("x <\n  2", "x < 2"),
    ],
)
def test_spellings(text, same):
    theory = Theory(WORDS)
    formula = theory.formula(text)
    assert formula is theory.formula(same)
    assert theory.formula(str(formula)) is formula


def test_constants_are_compared_exactly():
    assert result('x >= 2.00000000000000000000000000000000001 -> "x>=2"', WORDS).verdict == "holds"
    assert result('x >= 1.99999999999999999999999999999999999 -> "x>=2"', WORDS).witness


def test_a_concept_outside_the_group_is_not_taken_for_a_threshold():
    assert result('x >= 1.5 -> "x>=1.5"', WORDS).verdict == "violated"
    assert result('x > 1 -> "x>1"', WORDS).verdict == "violated"
    assert result('x >= 1.5 -> x > 1 & "x>=1"', WORDS).verdict == "holds"


def test_added_thresholds_have_no_name_and_belong_to_no_set():
    assert check(
        NUMBERS, text='let a = age < 30\nforall c in "age>*": c | a | age >= 30 | "age=missing"'
    )
    assert result("let a = age < 30\nforall c in group(age): c | a", NUMBERS).instances == 2
    with pytest.raises(PropertyError, match="unknown name"):
        check(NUMBERS, text='age < 30\n"age>=30"')


def test_assumptions_and_givens_may_compare():
    text = "assume age < 24.5\nproperty a: loan != yes\nproperty b given age > 3: age >= 2"
    assert check(NUMBERS, text=text, engine="all", explain=True).ok
    with pytest.raises(PropertyError, match="contradict"):
        check(NUMBERS, text="assume age < 3\nassume age > 4\nloan == yes")


def test_a_formula_keeps_its_comparison_under_other_cuts():
    formula = Theory(NUMBERS).formula("age < 18") & Theory(NUMBERS).formula("age > 3")
    assert Theory(LOANS).formula(formula) is Theory(LOANS).formula("age < 18 & age > 3")


def test_without_groups_only_the_cuts_can_be_compared():
    assert result("age < 25 -> loan != yes", NUMBERS, groups=False).verdict == "holds"
    with pytest.raises(PropertyError, match=r"<text>:2:1: age>25 is no cut"):
        check(NUMBERS, text="age < 25\nage <= 25 -> loan != yes", groups=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job == pad", 'no value pad\nhint: did you mean "paid"\\?; its values are paid, none'),
        ("jobs == paid", 'no name begins with jobs=.*\nhint: did you mean "job"'),
        ('"job=paid" == paid', "use <->"),
        ("job < 3", "job is not a number"),
        ("agee < 3", 'unknown number agee\nhint: did you mean "age"'),
        ("1 < 2", "names no number"),
        ("age < rate", "whose blank is not declared"),
        ("age == missing", r"write missing\(age\)"),
        ("job == self-employed", "goes in double quotes"),
        ("age < .5", "digits on both sides"),
        ("age < 5.", "digits on both sides"),
        ("age < 1.5x", "a decimal is compared with a number"),
        ("age < 1.0e99999", "a decimal is compared with a number"),
        ("age < 1,000", "expected an operator"),
        ("age ≤ 5", "type <="),
        ("forall i in 0..3 where i < 1.5: age < i", "a decimal is compared with a number"),
        ('"loan=yes" <- "job=paid"', "writes a rule"),
        ("age ← 1", "writes a rule"),
        ('age < "1*"', "a pattern is a set"),
        ("1.5", "expected a formula"),
        ("age <", "a number or a name"),
    ],
)
def test_errors(text, message):
    with pytest.raises(PropertyError) as caught:
        check(NUMBERS, text=text)
    assert re.search(message, f"{caught.value.message}\nhint: {caught.value.hint}")


BAND = parse_rulebook("""
    concepts: ["age>=25", "age>=45", "age=missing", job]
    group age: ordered ["age>=25", "age>=45"]
    loan <- !"age>=45"
    odd <- job & !"age=missing"
""")
DECLARED = replace(BAND, groups=[replace(BAND.groups[0], missing="age=missing")])


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("property given age < 44: independent(loan, group(age))", "holds"),
        ("property given age < 46: independent(loan, group(age))", "violated"),
        ("property given age < 30 | age > 50: independent(loan, group(age))", "violated"),
        ('property given age < 30 | age > 50: increasing(loan, "age>=45")', "violated"),
        ('property given !(age < 10): increasing(odd, "age=missing")', "violated"),
        ("increasing(odd, group(age))", "holds"),
        ("independent(odd, group(age))", "violated"),
        ("rules_ignore(odd, group(age))", "violated"),
    ],
)
def test_two_inputs_may_differ_between_the_cuts(text, verdict):
    assert result(text, DECLARED, engine="all").verdict == verdict


def test_a_missing_flag_under_any_name_is_pointed_out():
    book = parse_rulebook('group x: ordered ["x>=1"] missing absent\ny <- absent')
    assert "the rules read absent" in result('independent(y, "x>=1")', book).warnings[0]


def test_a_missing_number_has_no_order():
    with pytest.raises(PropertyError, match="no order"):
        check(DECLARED, text='increasing(odd, group(age), "age=missing")')


@pytest.mark.parametrize(
    ("text", "book", "reader"),
    [
        ("independent(odd, group(age))", BAND, "the rules read"),
        ("rules_ignore(odd, group(age))", BAND, "the rules read"),
        ('independent(odd, "age>=*")', DECLARED, "the rules read"),
        ('independent(odd, "age>=*")', BAND.without_groups(), "the rules read"),
        (
            "independent(y, group(age))",
            replace(
                BAND,
                tasks=[Task("y", [Rule(1), Rule(2, never=True)])],
                selector=Selector(["age=missing"]),
            ),
            "the selector reads",
        ),
        ('independent(odd, "age>=45")', BAND, None),
        ("increasing(odd, group(age))", BAND, None),
        ("independent(loan, job)", BAND, None),
        ("property given age < 45: independent(loan, group(age))", BAND, None),
    ],
)
def test_a_concept_of_the_column_that_is_left_out_is_pointed_out(text, book, reader):
    report = check(book, text=text, strict=True)
    (found,) = report.results
    assert (found.verdict, report.ok) == ("holds", reader is None)
    assert not reader or f'{reader} "age=missing"' in " ".join(found.warnings)
