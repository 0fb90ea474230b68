"""Training to policies with arithmetic, sets, blanks and ordered grades."""

import itertools
import random
import runpy
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from cmr_model import CMRClassifier, NoDecisionError, RequirementError, export, load, train
from cmr_model.data.columns import Numeric, as_cuts
from cmr_model.data.derived import Derived
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_table
from cmr_verify import InputError, certify, check, decide, import_trees, repair, validate
from tests.verify.helpers import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
USE = "let no = ok != yes\nnumber use = balance / limit\n"


@pytest.fixture(scope="module")
def cards():
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "balance": draw.integers(0, 900, 600),
            "limit": draw.integers(100, 1000, 600),
            "age": np.where(draw.random(600) < 0.05, np.nan, draw.integers(18, 80, 600)),
            "region": draw.choice(["France", "Spain", "Italy"], 600),
        }
    )
    return frame.assign(ok=np.where(frame["balance"] / frame["limit"] < 0.6, "yes", "no"))


@pytest.fixture
def enforced(cards, tmp_path):
    def enforced(text, table=cards, **options):
        (tmp_path / "p.prop").write_text(USE + text)
        return train(table, "ok", positive="yes", enforce=tmp_path / "p.prop", **options)

    return enforced


def says_yes(model, **changes):
    row = {"balance": 0, "limit": 500, "age": 30, "region": "Spain", **changes}
    return bool(model.predict(row).tasks.item())


@pytest.mark.parametrize("selector", ["rules", pytest.param("trees", marks=pytest.mark.slow)])
def test_what_is_learned_may_use_a_named_number(enforced, selector, tmp_path):
    text = "assume limit >= 0\nuse > 1.2 -> no\nincreasing(no, group(balance))"
    enforced(text, selector=selector, out=tmp_path / "run")
    model = load(tmp_path / "run")
    assert str(model.rulebook.definitions["use"]) == "balance / limit"
    for limit in (100, 300, 900):
        assert says_yes(model, balance=0.55 * limit, limit=limit)
        assert not says_yes(model, balance=0.65 * limit, limit=limit)
    assert not says_yes(model, balance=1, limit=0)


def test_zero_over_zero_gets_no_decision_even_without_the_specification(enforced, cards):
    table = cards.copy()
    table.loc[:29, ["balance", "limit"]] = 0
    model = enforced("use > 1.2 -> no", table)
    assert model.evaluate(table).accuracy <= 570 / 600
    model.drop_specification()
    with pytest.raises(NoDecisionError, match="use is 0 over 0"):
        says_yes(model, limit=0)


def test_concepts_cannot_be_given_or_set_against_the_arithmetic(enforced, cards):
    model = enforced("use > 1.2 -> no")
    with pytest.raises(InputError, match="not an array of concepts"):
        model.predict(model.predict(cards).concepts)
    with pytest.raises(InputError, match="cannot be set"):
        model.predict(cards, {"use>1.2": False})
    assert len(model.predict(cards, {"region=Spain": True})) == len(cards)
    with pytest.raises(InputError, match='no column "limit"'):
        model.predict(cards.drop(columns="limit").assign(use=0.1))


def test_a_negative_denominator_gets_its_hint(enforced):
    with pytest.raises(RequirementError, match="add: assume limit >= 0"):
        enforced("use > 1.2 -> no\nincreasing(no, group(balance))")


@pytest.mark.parametrize("how", [{"hide": "limit"}, {"forbid": "limit"}, {}])
def test_hiding_a_column_hides_what_is_derived_from_it(enforced, how):
    model = enforced("age < 20 -> no\n" + "independent(no, group(limit))" * (not how), **how)
    assert not [name for name in model.rulebook.tasks[0].concepts if name.startswith("use")]
    assert check(model.rulebook, text='independent("ok=yes", group(limit))').ok


def test_values_and_blanks_that_training_never_met(enforced, tmp_path):
    model = enforced("region in [IR, KP] | missing(limit) | missing(region) -> no")
    assert says_yes(model)
    for change in ({"region": "IR"}, {"region": " kp"}, {"limit": None}, {"region": None}):
        assert not says_yes(model, **change)
    for change in ({"region": "SY"}, {"balance": None}):
        with pytest.raises(NoDecisionError):
            says_yes(model, **change)
    assert export(model, tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region in [Frence] -> no", r"much like it[\s\S]*values region = \[Frence\]"),
        ("values region = [spain]\nregion == spain -> no", 'is read as "Spain"'),
        ("region in [NA] -> no", "stands for no value"),
        ("region == IR -> no", "has no value IR"),
        ("ok in [maybe] -> no", "has no value maybe"),
        ("number age = balance / 2\nage > 1 -> no", "is taken"),
    ],
)
def test_a_likely_slip_is_refused(enforced, text, message):
    with pytest.raises(InputError, match=message):
        enforced(text)


def test_one_can_insist_on_a_value(enforced):
    model = enforced("values region = [Frence]\nregion == Frence -> no")
    assert says_yes(model, region="France") and not says_yes(model, region="Frence")


def test_requirements_that_pass_over_blanks_are_named(enforced, cards):
    text = "property minors: age < 21 -> no\nproperty high: use > 2 -> no\n"
    (told,) = enforced(text, test_fraction=0).enforcement.warnings
    assert f"as in {cards['age'].isna().sum()} of 600" in told and "in minors:" in told
    assert not enforced(text + "missing(age) -> no").enforcement.warnings


def test_the_schema_and_typed_rules_know_a_derived_number(enforced, cards, tmp_path):
    enforced("use > 1.2 -> no", veto="ok == yes <- use > 0.123", out=tmp_path / "run")
    assert not says_yes(load(tmp_path / "run"), balance=62)
    again = train(cards, "ok", schema=tmp_path / "run/schema.json")
    assert again.vocabulary == load(tmp_path / "run").vocabulary


def test_an_assumption_that_the_model_cannot_test_is_refused(enforced, tmp_path):
    model = enforced("use > 1.2 -> no")
    (tmp_path / "q.prop").write_text("assume balance > 2 * limit & limit > 0\nok != yes")
    with pytest.raises(InputError, match="does not compute"):
        model.require(tmp_path / "q.prop")
    (tmp_path / "q.prop").write_text("balance > 2 * limit & limit > 0 -> ok != yes")
    assert model.require(tmp_path / "q.prop").ok and says_yes(model)


def test_guards_around_any_classifier(cards, tmp_path):
    from sklearn.linear_model import LogisticRegression

    (tmp_path / "p.prop").write_text(f"{USE}use > 0.3 -> no")
    rows = cards[["balance", "limit"]]
    guarded = CMRClassifier(LogisticRegression(), enforce=tmp_path / "p.prop").fit(
        rows, cards["ok"]
    )
    asked = pd.DataFrame({"balance": [150, 151], "limit": [500, 500]})
    assert guarded.predict(asked).tolist() == ["yes", "no"]


def test_imported_trees_are_checked_and_guarded(cards):
    from sklearn.tree import DecisionTreeClassifier

    rows, text = cards[["balance", "limit"]], "assume limit > 0\nbalance / limit > 0.3 -> !ok"
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(rows, cards["ok"] == "yes")
    book = import_trees(tree, "ok")
    row = check(book, text=text, selector="exact").results[0].witness.row
    assert row["balance"] / row["limit"] > 0.3 and tree.predict(pd.DataFrame([row]))[0]
    guarded = repair(book, text=text, guards=True).rulebook
    asked = {"balance": [150, 151], "limit": [500, 500]}
    assert decide(guarded, asked)["ok"].tolist() == [True, False]
    with pytest.raises(InputError, match="0 over 0"):
        decide(guarded, {"balance": [0], "limit": [0]})


@pytest.mark.parametrize("seed", range(3))
def test_floats_settle_a_row_only_as_fractions_would(seed, tmp_path):
    draw = random.Random(seed)
    cells = ["0", "0.1", "0.2", "0.3", "-0.3", "1", "3", "1e-320", "1e308", "-1e308", "0.35", ""]
    cells += ["0.1000000000000000000001", "1000000000000000.1", "-1000000000000000", "1e-400"]
    rows = [[draw.choice(cells) for _ in range(3)] for _ in range(1500)]
    (tmp_path / "t.csv").write_text(
        "\n".join(",".join([*row, "k"]) for row in [["a", "b", "c"], *rows])
    )
    cuts = as_cuts([-1, 0, ">0", 0.1, 0.35, ">0.35", 1, ">1", 3])
    derived = Derived("n", "concept", cuts=cuts, definition="(a + b) / c")
    columns = (Numeric(name, "concept", True, cuts) for name in "abc")
    (derived,) = Schema((*columns, derived)).derived
    for row, reached, undefined in zip(
        rows, *derived.compute(read_table(tmp_path / "t.csv")), strict=True
    ):
        expected = [False] * len(cuts)
        if all(row):
            a, b, c = (Fraction(cell) for cell in row)
            value = (a + b) / c if c else ((a + b > 0) - (a + b < 0)) * float("inf")
            expected = [
                value > c.value if c.strict else value >= c.value for c in cuts if value == value
            ]
        assert undefined == (not expected) and reached.tolist() == (
            expected or [False] * len(cuts)
        ), row


# Trends beside guards on several classes


def graded(draw, size=400):
    late, other = (np.array([draw.randrange(5) for _ in range(size)]) for _ in range(2))
    grades = [draw.choice("ABCD") if draw.random() < 0.1 else "ABCCD"[each] for each in late]
    return pd.DataFrame({"late": late, "other": other, "g": grades})


def test_every_grade_of_a_list_may_read_the_number(tmp_path):
    sets = ("B, C, D", "C, D", "D")
    lines = [f"increasing(g in [{each}], group(late))" for each in sets]
    (tmp_path / "p.prop").write_text("\n".join([*lines, "other >= 4 -> g != A"]))
    model = train(graded(random.Random(0)), "g", enforce=tmp_path / "p.prop")
    said = model.predict(pd.DataFrame({"late": range(5), "other": 0})).classes()
    assert said == [f"g={grade}" for grade in "ABCCD"]


def drawn_ban(draw):
    """Where `late` is in a range and `other` is great enough, some grades are ruled out."""
    return (
        *sorted(draw.sample(range(7), 2)),
        draw.randrange(3),
        draw.sample("ABCD", draw.randint(1, 3)),
    )


def grades_left(bans, late, other):
    ruled_out = (
        grades for low, high, least, grades in bans if low <= late < high and other >= least
    )
    return set("ABCD").difference(*ruled_out)


def can_rise(bans, side):
    """Whether, for each value of `other`, some choice of grades never leaves the side again."""
    for other in range(-1, 3):
        choices = [{g in side for g in grades_left(bans, late, other)} for late in range(-1, 8)]
        if not any(list(way) == sorted(way) for way in itertools.product(*choices)):
            return False
    return True


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 8))]
)
def test_a_trend_trains_whenever_it_can_be_met(seed, tmp_path):
    draw, trained = random.Random(seed), 0
    table = graded(draw, 120)
    for turn in range(8):
        side, rises = draw.sample("ABCD", draw.randint(1, 3)), draw.random() < 0.5
        bans = [drawn_ban(draw) for _ in range(3)]
        while not all(grades_left(bans, late, 2) for late in range(7)):
            bans.pop()
        lines = [
            f"{low} <= late < {high} & other >= {least} -> g not in [{', '.join(banned)}]"
            for low, high, least, banned in bans
        ]
        lines.append(f"{'in' if rises else 'de'}creasing(g in [{', '.join(side)}], group(late))")
        (tmp_path / "p.prop").write_text("\n".join(lines))
        can_be_met = can_rise(bans, side if rises else set("ABCD").difference(side))
        options = {"enforce": tmp_path / "p.prop", "selector": ["rules", "trees"][turn % 2]}
        try:
            train(table, "g", test_fraction=0, **options)
        except RequirementError as error:
            assert not can_be_met, (lines, options, error)
        else:
            assert can_be_met, lines
            trained += 1
    assert trained


@pytest.mark.slow
@pytest.mark.parametrize("selector", ["rules", "trees"])
def test_the_credit_policy(selector, shared, command, tmp_path):
    folder, run = ROOT / "examples/credit", tmp_path / "run"
    table = pd.read_csv(shared / "data/tables-2/taiwan-credit.csv.gz")
    table = runpy.run_path(folder / "add_columns.py")["with_columns"](table)
    table.to_csv(data := tmp_path / "credit.csv", index=False)
    policy = folder / "policy.prop"
    model = train(data, ["default", "grade"], enforce=policy, selector=selector, out=run)
    report = check(run / "rulebook.json", policy, selector="exact")
    assert report.ok and len(report.results) == 18
    certificate = certify(tmp_path / "proof", run / "rulebook.json", policy)
    outcomes = validate(tmp_path / "proof", run / "rulebook.json", policy).statements
    certified = [each.fault is None for each in outcomes]
    assert all(certified if selector == "rules" else certified[:9]), certificate.uncertified
    declined = model.predict(table).tasks[:, model.vocabulary.task("default=yes")]
    out = (10 * table["bill_amt1"] > 12 * table["limit_bal"]) | ~(
        table["limit_bal"] <= 5 * table["income"]
    )
    assert declined[out | ((table["applied"] - table["opened"]).dt.days < 180)].all()
    command("evaluate", run, data, "--by", "sex", "--min-ratio", "default=no=0.8")
    assert export(model, tmp_path / "m.onnx", data=table[:3000])
