"""Arithmetic, sets and blanks as a policy writes them: their meaning, messages and evidence."""

import json
import random
import subprocess
import sys
from fractions import Fraction

import pytest

from cmr_verify import (
    InputError,
    NoRepairError,
    PropertyError,
    Rulebook,
    RulebookError,
    Theory,
    certify,
    check,
    counterexample,
    diff,
    entails,
    hazards,
    lint,
    repair,
    validate,
)
from cmr_verify.deadline import NEVER
from cmr_verify.engines.reals import Reals
from cmr_verify.language.rules import format_rulebook, parse_rulebook
from cmr_verify.logic.arithmetic import is_lemma
from cmr_verify.reports.listing_text import listing_text
from cmr_verify.rulebook.definitions import Definition

LEASES = parse_rulebook("""
group rent: ordered ["rent>=500"]
group pay: ordered ["pay>0", "pay>=2000"] missing "pay=missing"
group region: at_most_one ["region=IR", "region=KP", "region=in", "region=missing"]
number share = (rent + bills) / pay
veto lease <- share > 0.35
veto lease <- region in [IR, KP]
lease <- true
""")
FOLLOWS = "assume bills >= 0 & pay > 0\nrent > 0.5 * pay -> !lease"


def result(text, book=LEASES, **options):
    (found,) = check(book, text=text, **options).results
    return found


@pytest.mark.parametrize(
    "text",
    [
        FOLLOWS,
        "(rent + bills) / pay > 0.35 -> !lease",
        "number s = 100 * (bills + rent) / pay\ns > 35 -> !lease",
        "rent == 0.1 & bills == 0.2 -> rent + bills == 0.3 & !(rent + bills > 0.3)",
        "rent == 350 & bills == 0 & pay == 1000 -> share == 0.35",
        "rent == 1 & bills == 0 & pay == 0 -> share > 1e20 & !lease",
        "rent == -1 & bills == 0 & pay == 0 -> share < -1e20",
        "rent == -6 & bills == 0 & pay == -2 -> share == 3",
        "!(rent + bills == 0 & pay == 0)",
        "missing(pay) <-> missing(share)",
        "missing(pay) -> !(share <= 1) & !(rent < pay) & rent != pay",
        "rent < bills < pay -> rent < pay",
        "rent / 3 > 1 <-> rent > 3",
        "rent == 1 & pay == 3 -> rent / pay == 1 / 3 & -(rent / pay) < 0 & 1 - rent / pay > 0.66",
        "2 * rent > 1e-3 * bills + 1 <-> 1000 + bills < 2e3 * rent",
        "forall x in [rent, bills], i in 2..3: x > 0 -> i * x > x - i // 1",
        "region in [IR, KP] -> !lease",
        'region not in [IR, KP, in] <-> !any("region=IR", "region=KP", "region=in")',
        "rent in [1, 2.5] -> 1 <= rent <= 2.5",
        'missing(region) <-> "region=missing"',
        "assume pay > 0\ndecreasing(lease, group(rent))",
    ],
)
@pytest.mark.parametrize("engine", ["sat", "all"])
def test_true_statements(text, engine):
    book = LEASES if "creasing" not in text else as_a_list(LEASES)
    found = result(text, book, engine=engine)
    assert (found.verdict, found.vacuous) == ("holds", False)


def as_a_list(book):
    return parse_rulebook(
        format_rulebook(book)
        .partition("\n")[2]
        .replace("lease <- true", "lease <- true (priority 1)")
    )


def test_a_witness_has_real_values(cli, write):
    text = "rent > 0.5 * pay & pay > 0 -> !lease"
    rent, bills, pay = map(result(text).witness.values.get, ("rent", "bills", "pay"))
    assert rent > pay / 2 > 0 and (rent + bills) / pay <= Fraction("0.35")
    LEASES.save(path := write("r.json", ""))
    assert "; so share = " in cli("check", path, "-e", text).out
    report = json.loads(cli("check", path, "-e", text, "--format", "json").out)
    assert Fraction(report["results"][0]["witness"]["values"]["rent"]) == rent


def test_zero_over_zero_counts_where_the_model_still_decides_on_it():
    book = parse_rulebook("y <- a > 0 & b >= 0 (priority 1)")
    assert result("assume b > 0\na / b > 1 -> y", book).verdict == "holds"
    found = result("assume b >= 0\na / b > 1 -> y", book)
    assert (found.verdict, found.witness.values) == ("violated", {"a": 0, "b": 0})
    assert found.warnings[0].endswith("negative or 0; if it cannot be, add: assume b > 0")


def test_the_hint_gives_the_assumption_that_settles_it():
    book, text = as_a_list(LEASES), "decreasing(lease, group(rent))"
    (hint,) = result(text, book).warnings
    assert hint.endswith("is negative; if it cannot be, add: assume !(pay < 0)")
    assert result(f"{hint.partition('add: ')[2]}\n{text}", book).verdict == "holds"
    found = result("increasing(lease, group(rent))", book)
    assert not found.warnings and found.witness.values["pay"] > 0


def test_a_derived_number_moves_with_its_column():
    """It declines a balance of 0 and approves a greater one, by a cut of the balance itself."""
    lines = "number use = balance / limit\ndecline <- use > 1.2 (priority 1)\n"
    text = "assume limit > 0\nincreasing(decline, group(balance))"
    assert result(text, parse_rulebook(lines)).verdict == "holds"
    for more in ("balance <= 0", "use < 0.1"):
        found = result(text, parse_rulebook(f"{lines}decline <- {more} (priority 1)"))
        one, other = found.witness.values, found.witness.other.values
        assert one["limit"] == other["limit"] and one["balance"] < other["balance"]
    assert result("independent(decline, group(limit))", parse_rulebook(lines)).verdict == "violated"


def test_a_threshold_compares_every_value_on_its_two_sides():
    book = parse_rulebook('group age: ordered ["age>=21", "age>=62"]\nno <- age >= 50 (priority 1)')
    for item in ('"age>=62"', "age >= 62", "age > 70"):
        assert result(f"decreasing(no, {item})", book).verdict == "violated"
        assert result(f"independent(no, {item})", book).verdict == "violated"
        assert result(f"increasing(no, {item})", book).verdict == "holds"
    assert result("property given age >= 50: decreasing(no, age >= 62)", book).verdict == "holds"


def test_a_trend_of_several_classes():
    book = parse_rulebook("""
        g == C <- late >= 3 (priority 3)
        g == D <- late >= 2 (priority 2)
        g == A <- true (priority 1)""")
    assert result("increasing(g in [C, D], group(late))", book).verdict == "holds"
    assert result("decreasing(!(g != A), group(late))", book).verdict == "holds"
    assert result("increasing(g in [D], group(late))", book).verdict == "violated"


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ("rent * bills > 1", "a product of two numbers", "arithmetic is a sum"),
        ("rent / pay + bills / pay > 1", "a ratio within", "arithmetic is a sum"),
        ("rent / pay / bills > 1", "a ratio within", "arithmetic is a sum"),
        ("rent / pay > bills", "other than a constant", "arithmetic is a sum"),
        ("share > rent / pay", "other than a constant", "arithmetic is a sum"),
        ("abs(rent) > 1", "no functions", "arithmetic is a sum"),
        ("rent > max(pay, 1)", "no functions", "arithmetic is a sum"),
        ("rent ** 2 > 1", "expected a number", "arithmetic is a sum"),
        ("share > 35% -> lease", "expected a number", "0.35"),
        ("rent // 2 > 1", "for integers", "divide with /"),
        ("rent / 0 > 1", "division by zero", ""),
        ("0 * share > 1", "multiplied by 0", ""),
        ("rent + 1 > rent", "cancel", ""),
        ("rent - rent > 1", "rent cancels", ""),
        ("rent * 1e40 > pay", "30 digits", ""),
        ("rnt / pay > 1", "unknown number", 'did you mean "rent"'),
        ("region / pay > 1", "not a number", ""),
        ("forall i in 0..4 where i / 2 > 1: lease", "an integer is needed", "//"),
        ("number share = rent / pay\nlease", "defines share otherwise", ""),
        ("number rent = bills / pay\nlease", "is taken", "`ignore`"),
        ("number region = bills / pay\nlease", "is taken", ""),
        ("number n = 5\nlease", "names no number", ""),
        ("number n = rent\nlet n = lease\nlease", "is taken", ""),
        ("number n = rent / pay\nn -> lease", "unknown name", "compare it"),
        ("increasing(lease, group(share))", "is derived", "group(bills)"),
        ("increasing(lease, rent - pay > 0)", "is derived", "group(rent)"),
        ("number n = rent / pay\nincreasing(lease, group(n))", "is derived", "group(rent)"),
        ("increasing(lease, rent < 5)", "not a concept", "age >= 62"),
        ("missing(rent) -> lease", "no concept for a blank", "`enforce`"),
        ("missing(rnt) -> lease", "unknown column", 'did you mean "rent"'),
        ("region in [IR, SY]", "has no value SY", ""),
        ("values region = [SY]\nlease", "has no value SY", ""),
        ("region in []", "expected a number or a name", ""),
        ("rent in 1..3", "expected '['", "1 <= n <= 3"),
    ],
)
def test_refusals(text, message, hint):
    with pytest.raises(PropertyError) as raised:
        check(LEASES, text=text)
    assert message in raised.value.message and hint in (raised.value.hint or "")


def test_the_new_words_are_still_names():
    book = parse_rulebook("y <- number & values & missing")
    assert check(book, text="number & values -> number\ny -> missing\nvalues | !y").ok


def test_a_rulebook_keeps_its_definitions():
    book = parse_rulebook("""
        number "a - 5 \\* b" = a - 5 * b
        number n = (1 - "c d" / 3) / (2 * "group" + "5th")
        y <- n <= 1 & "a - 5 \\* b" > 0""")
    assert book.version == 3
    assert str(book.definitions["n"]) == '(1 - 1/3 * "c d") / ("5th" + 2 * "group")'
    assert Rulebook.loads(book.dumps()) == book
    assert parse_rulebook(format_rulebook(book)) == book
    assert parse_rulebook(listing_text(book)).definitions == book.definitions


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 2', "unknown key 'definitions'"),
        ("(bills + rent) / pay", "bills + rent / pay", "defines no number"),
        ("(bills + rent) / pay", "rent / (pay - pay)", "defines no number"),
        ("(bills + rent) / pay", "5", "defines no number"),
        ("(bills + rent) / pay", "rent / region", 'cannot read "region"'),
        ("(bills + rent) / pay", "rent / share", 'cannot read "share"'),
        ('{"share":', '{"region":', "is no number"),
        ('{"share":', '{"pay":', "is no number"),
    ],
)
def test_a_damaged_definition_is_refused(old, new, message):
    with pytest.raises(RulebookError, match=message):
        Rulebook.loads(LEASES.dumps().replace(old, new))


def test_a_typed_rule_on_a_derived_number_is_false_of_a_blank():
    for body in ("n <= 1", "n != 1", "missing(n)", "!(n < 1)", "n > 1"):
        book = parse_rulebook(
            f"number n = a / b\nz <- missing(a)\nz <- missing(b)\ny <- {body} (priority 1)"
        )
        assert result(f"y <-> {body}", book).verdict == "holds"


def test_from_python():
    theory = Theory(LEASES)
    formula = theory.formula("rent > 0.5 * pay -> !lease")
    assert str(formula) == "rent - 0.5 * pay > 0 -> !lease"
    assert entails(theory, formula, ["bills >= 0", "pay > 0"])
    assert counterexample(theory, formula, "pay > 0").values["bills"] < 0


def test_other_tools_agree(cli, write):
    from pysat.formula import CNF
    from pysat.solvers import Minisat22

    LEASES.save(path := write("r.json", ""))
    for text, can_fail in ((FOLLOWS, False), (FOLLOWS.partition("\n")[2], True)):
        clauses = CNF(from_string=cli("export", path, "-e", text, "--to", "dimacs").out)
        assert Minisat22(bootstrap_with=clauses).solve() == can_fail
    assert result(FOLLOWS, explain=True).explanation.assumptions == ("line 1",)
    assert hazards(LEASES, text="share > 0.35 -> !lease").results[0].hazards
    impossible = parse_rulebook("number n = a - b\ny <- n > 0 & a < 0 & b > 0\ny <- a > 0")
    assert [each.code for each in lint(impossible).findings] == ["never-fires"]
    with pytest.raises(InputError, match="cannot be compared by that name"):
        diff(LEASES, Rulebook.loads(LEASES.dumps().replace("(bills + rent)", "rent")))


def test_guards_pass_over_clashes_that_no_values_give():
    book = parse_rulebook("number d = a - b\ny <- d > 0 & a > 1 & b > 1")
    text = "d > 0 -> !y\na <= 1 & b > 1 -> y"
    repaired = repair(book, text=text, guards=True)
    assert check(repaired.rulebook, text=text).ok and not repaired.warnings
    with pytest.raises(NoRepairError, match="cannot be met"):
        repair(book, text="d > 0 -> !y\nb > 1 -> y", guards=True)
    with pytest.raises(NoRepairError, match="does not compute"):
        repair(book, text="a / b > 2 -> !y", guards=True)


def test_a_tampered_certificate_is_refused(tmp_path):
    certify(tmp_path, LEASES, text=FOLLOWS)
    path = tmp_path / "certificate.json"
    original = path.read_text()

    def fault(change):
        manifest = json.loads(original)
        change(manifest)
        path.write_text(json.dumps(manifest))
        return validate(tmp_path, LEASES, text=FOLLOWS).statements[0].fault

    def lemma(manifest):
        return manifest["lemmas"]["1-1-1"][0]

    assert fault(lambda manifest: None) is None
    for at, (name, value) in enumerate(lemma(json.loads(original))):
        assert "lemma 1" in fault(lambda m: lemma(m).pop(at))  # noqa: B023
        assert "lemma 1" in fault(lambda m: lemma(m).__setitem__(at, [name, not value]))  # noqa: B023
    assert "lemma 1" in fault(lambda m: lemma(m).append(["lease", True]))
    assert "clauses" in fault(lambda m: m["lemmas"].clear())
    for value in ("-7", None, "1e999999999"):
        assert "witness" in fault(
            lambda m, pay=value: m["statements"][0]["witnesses"][0][0]["values"].update(pay=pay)
        )


@pytest.mark.parametrize("seed", range(3))
def test_lemmas_are_judged_as_z3_judges_them(seed):
    draw, answers = random.Random(seed), []
    added = ["pay - rent>0", "pay - rent>=0", "rent / bills>=1", "rent / bills>1", "share>=0"]
    book = LEASES.with_thresholds([*added, "pay>=0", "bills>0", "rent>0", "rent>=0"])
    reals = Reals(book.arithmetic)
    names = [name for number in book.arithmetic.values() for name in number.members]
    for _ in range(250):
        facts = tuple((n, draw.random() < 0.5) for n in draw.sample(names, draw.randint(1, 7)))
        answers.append(is_lemma(book, facts))
        assert answers[-1] == (reals.values(facts, NEVER) is None), facts
    assert 30 < sum(answers) < 220


@pytest.mark.parametrize(
    "text", ["a", "-a", "2 - a", "a - 1/3 * b + 0.5", "-2 * a / b", "1 / (a - b)"]
)
def test_a_definition_reads_back(text):
    assert str(Definition.parse(text)) == text


def test_z3_is_imported_only_for_arithmetic(tmp_path):
    certify(tmp_path / "proof", LEASES, text=FOLLOWS)
    LEASES.save(tmp_path / "r.json")
    code = f"""
import sys
from cmr_verify import check, validate
from cmr_verify.language.rules import parse_rulebook
book = parse_rulebook("y <- a > 1 & job in [x, z] (priority 1)")
assert check(book, text="2 * a > 4 & job in [x] -> y\\nincreasing(y, group(a))").ok
assert validate("proof", "r.json", text={FOLLOWS!r}).ok
assert "z3" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


@pytest.mark.parametrize("sign", ["-1000 <", "- 1000 <", "+5 <"])
def test_a_line_that_begins_with_a_sign_never_joins_the_one_above_unasked(sign):
    with pytest.raises(InputError, match="may continue the line above"):
        result(f"lease -> pay >= 21\n{sign} rent - bills -> lease")
    assert result("rent > 5 -> rent + 1 > 5\n  - 1").verdict == "holds"


@pytest.mark.parametrize("text", ["rent + pay - pay > 1", "rent + 0 * pay > 1", "rent + pay > pay"])
def test_a_column_cannot_cancel_and_lose_its_blank(text):
    with pytest.raises(InputError, match="pay cancels"):
        result(text)


def test_a_threshold_that_is_the_only_cut_is_still_crossed():
    book = as_a_list(
        parse_rulebook("""
number net = savings - debt
ok <- net >= 0 & savings < 1000 & net < 100 (priority 1)
ok <- savings >= 1000 (priority 1)
ok <- false
""")
    )
    assert result("increasing(ok, savings >= 1000)", book).verdict == "holds"
    assert result("increasing(ok, group(savings))", book).verdict == "violated"


def test_a_concept_has_the_values_yes_and_no():
    book = parse_rulebook("y <- owns\nz <- missing(owns)")
    text = "(owns == yes <-> owns) & (owns == no <-> !owns & !missing(owns))"
    assert result(text, book).verdict == "holds"


def test_a_sign_within_brackets_or_after_a_quantifiers_range_continues():
    assert result("(rent > 5 -> rent + 1 > 5\n- 1)").verdict == "holds"
    assert result("exists i in 0..1: forall j in 0..2\n- 1: lease | !lease").verdict == "holds"
    with pytest.raises(InputError, match="may continue the line above"):
        result("forall j in 0..2: rent > j\n- 1 < rent")
