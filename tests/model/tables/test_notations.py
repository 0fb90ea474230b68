"""Money, percentages, dates, durations, special codes and rare categories."""

import re
from datetime import date
from itertools import compress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime import InferenceSession

from cmr_model import CMRClassifier, NoDecisionError, export, load, train
from cmr_model.core.errors import Note
from cmr_model.data.layout import Layout
from cmr_model.data.numbers import read_numbers, read_times
from cmr_model.data.schema import Schema
from cmr_model.data.sources import read_table
from cmr_model.data.spellings import BASIC_MISSING, bare, readings, unit_of
from cmr_verify import InputError, certify, check, validate
from cmr_verify.reports.text import text_report
from tests.model.tables.helpers import FAULTS, column, decide, learn, true

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")


def numbers(cells, **layout):
    found = read_numbers(read_table({"x": cells}, Layout(**layout)), "x")
    return found.values.tolist(), found.unit


def day(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["$1,050.25", "-$5", "$-5", "($7.50)", "12"], [1050.25, -5, -5, -7.5, 12], "$"),
        (["$1,050", "$12,000"], [1050, 12000], "$"),
        (["1.050,25 €", "7\xa0€", "€3"], [1050.25, 7, 3], "€"),
        (["USD 5", "6 USD"], [5, 6], "USD"),
        (["8.90%", "0", "12 %"], [8.9, 0, 12], "%"),
        (["700", "1,000", "1,234"], [700, 1000, 1234], ""),
        (["12,34,567", "1,000"], [1234567, 1000], ""),
        (["2 days", "1 days 12:00:00", "6:00:00", "P1DT12H"], [2, 1.5, 0.25, 1.5], "days"),
        (pd.to_timedelta([36, 6], "h"), [1.5, 0.25], "days"),
        (
            pd.period_range("2020-02", periods=2, freq="M"),
            [day(2020, 2, 1), day(2020, 3, 1)],
            "date",
        ),
    ],
)
def test_numbers_with_a_unit(cells, values, unit):
    assert numbers(cells) == (values, unit)


@settings(max_examples=60)
@given(st.lists(st.from_regex(r"[-(]?(\$|US\$)? ?-?[0-9]{1,4}(\.[0-9]{2})?\)?", fullmatch=True)))
def test_a_column_of_money_is_read_as_each_of_its_cells_would_be(cells):
    cells = ["$1", *(cell.strip() for cell in cells if unit_of(cell.strip()) in ("$", ""))]
    assert numbers(cells)[0] == [readings(bare(cell))["."] for cell in cells]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-07", "2024/3/7", "07.03.2024", "7 March 2024", "7-Mar-2024", "07MAR2024"),
        *("Thu, March 7th, 2024", "2024-03-07T23:59:59.999-05:00", "2024-03-07 1:30 PM"),
        pd.Timestamp("2024-03-07 23:30", tz="America/New_York"),
        date(2024, 3, 7),
    ],
)
def test_a_date_is_the_day_that_is_written(cell):
    assert numbers([cell]) == ([day(2024, 3, 7)], "date")


@pytest.mark.parametrize(
    ("cells", "option", "layout", "first"),
    [
        (["03/04/2024", "05/06/2024"], "--date-order", {"date_order": "mdy"}, (2024, 3, 4)),
        (["03/04/2024", "13/01/2024", "01/13/2024"], "--date-order", None, None),
        (["1-Mar-70"], "century(.|\n)*--first-year", {"first_year": 1930}, (1970, 3, 1)),
        (["2024-02-30", "2024-02-28"], "no date", None, None),
    ],
)
def test_a_date_in_doubt_is_refused_with_its_option(cells, option, layout, first):
    with pytest.raises(InputError, match=f'row 1, column "x"(.|\n)*{option}'):
        numbers(cells)
    if layout:
        assert numbers(cells, **layout)[0][0] == day(*first)


def test_the_order_of_training_settles_what_new_dates_leave_open():
    problem = learn(column(["13/01/2024", "03/04/2024"]), cuts=("x=2024-04-01",))
    assert true(problem, decide(problem, [{"x": "02/04/2024"}]).samples) == [{"x>=2024-04-01"}]
    american = decide(problem, {"x": ["02/04/2024", "02/14/2024", "02/15/2024"]})
    assert true(problem, american.samples) == [set()] * 3
    with pytest.raises(NoDecisionError, match="no date"):
        decide(problem, [{"x": 45000}])


@pytest.mark.parametrize(
    ("trained", "new", "message"),
    [
        ("$5", "€5", "is in €, and this column is in \\$"),
        ("5%", "0.05", "no percent sign"),
        ("5%", 0.05, "no percent sign"),
        ("5", "5%", "plain numbers in training"),
        ("5 days", 5, "no duration"),
    ],
)
def test_units_are_never_mixed(trained, new, message):
    table = column([trained, trained.replace("5", "7")] * 10)
    model = train(table, "y", test_fraction=0)
    with pytest.raises(NoDecisionError, match=message):
        model.predict({"x": new})
    if trained != "5":
        with pytest.raises(InputError, match=f'row 21, column "x".*{message}'):
            learn([*table, {"x": new, "y": 0}])


@pytest.mark.parametrize(
    "name", ["dollars", "percent", "thousands-commas-whole", "one-refusal-per-run"]
)
def test_amounts_train_as_they_are(name):
    problem = learn(FAULTS / f"{name}.csv", targets=("ok",))
    assert problem.vocabulary.groups[0].kind == "ordered"
    stored = problem.preprocessing["schema"]
    assert Schema.from_json(stored).to_json() == stored


def test_every_refused_column_is_named_at_once():
    amounts = [f"{n} kg" for n in range(30)]
    with pytest.raises(InputError, match=r'(?s)2 columns.*"a".*"b"'):
        learn({"a": amounts, "b": ["n.k.", *range(29)], "c": [0, 1] * 15, "y": [0, 1] * 15})
    problem = learn({"a": [0, 1], "b": [1, 0], "c": [1, 0], "y": [0, 1]})
    with pytest.raises(InputError, match=r'(?s)no column "a".*no column "c"'):
        decide(problem, {"b": [0]})


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n}-Mar-7{n}" for n in range(1, 5)] * 6,
        [f"{n}. März 2020" for n in range(1, 5)] * 6,
        ["Dec-11", "Jan-12", "Feb-12"] * 8,
        [20240101 + n for n in range(24)],
    ],
)
def test_a_date_is_neither_a_category_nor_learned_from(cells):
    problem = learn({"x": cells, "b": [0, 1] * 12, "y": [0, 1] * 12})
    assert problem.vocabulary.concepts == ("b",) and "it holds dates" in problem.notes[0]


def test_a_spreadsheet_s_day_numbers_are_pointed_out():
    assert "may hold dates" in learn({"opened": [44622, 45001], "y": [0, 1]}).notes[0]


@pytest.mark.parametrize(
    "values",
    [
        pd.to_timedelta([20, 36], "h"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.to_datetime(["2020-01-01 00:00", "2020-01-01 09:30"]),
        pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize("Europe/Paris"),
        pd.to_datetime(["2020-01-01", "2020-07-01"], utc=True),
    ],
)
def test_a_schema_that_has_times_as_categories_still_knows_them(values):
    problem = learn(column(list(map(str, values))), categorical=("x",))
    found = true(problem, decide(problem, pd.DataFrame({"x": values})).samples)
    assert found == [{f"x={value}"} for value in values]


def test_a_null_marker_is_no_category_silently():
    assert learn(column(["a", "b", "\\N", "(null)"])).vocabulary.concepts[2:] == ("x=missing",)
    assert "None as a category" in learn(column(["a", "b", "None"])).notes[0]
    old = {"format": "cmr-schema", "version": 1, "columns": []}
    assert Schema.from_json(old).missing_values == BASIC_MISSING


def test_a_number_is_no_id_for_its_grouping():
    with pytest.raises(InputError, match="grouping that is not known"):
        learn(column([f"{n}_000" for n in range(1, 40)]))


@pytest.fixture
def enforced(tmp_path):
    def enforced(table, text, **options):
        (policy := tmp_path / "p.prop").write_text(text)
        train(table, "ok", positive="yes", enforce=policy, out=tmp_path / "run", **options)
        rulebook = tmp_path / "run/rulebook.json"
        certify(tmp_path / "proof", rulebook, policy)
        assert validate(tmp_path / "proof", rulebook, policy).ok
        return load(tmp_path / "run")

    return enforced


@pytest.fixture(scope="module")
def accounts():
    draw = np.random.default_rng(0)
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(draw.integers(0, 900, 300), "D")
    applied = opened + pd.to_timedelta(draw.integers(0, 900, 300), "D")
    frame = pd.DataFrame({"opened": opened, "applied": applied, "debt": draw.integers(0, 99, 300)})
    return frame.assign(ok=np.where((frame["debt"] < 70) & (opened < "2021-10"), "yes", "no"))


def test_dates_are_compared_and_subtracted_in_a_policy(enforced, accounts):
    model = enforced(accounts, "applied - opened < 180 | applied >= 2025-01-01 -> ok != yes")
    assert model.rulebook.numbers["opened"].members == ["opened>=1900-01-01"]
    applied = ["2020-06-28", "2020-06-29", "2024-12-31 23:59", "1 Jan 2025"]
    asked = {"opened": ["2020-01-01"] * 4, "applied": applied, "debt": [30] * 4}
    assert model.predict(pd.DataFrame(asked)).tasks[:, 0].tolist() == [False, True, True, False]
    report = check(model.rulebook, text='opened < "2020-06-01" -> ok != yes')
    assert re.search(r"opened = \d{4}-\d\d-\d\d", text_report(report))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("applied > 2024 -> ok != yes", "compares a date with what is none"),
        ("applied > 1/1/2024 -> ok != yes", "compares a date with what is none"),
        ("2026 - opened > 85 -> ok != yes", "compares a date with what is none"),
        ("number age = 2026 - opened\nage > 85 -> ok != yes", "dates do not add up"),
        ("debt > 2024-01-01 -> ok != yes", "debt is no date"),
        ("applied > 2024-02-30 -> ok != yes", "there is no date"),
    ],
)
def test_a_date_is_compared_only_with_a_date(enforced, accounts, text, message):
    with pytest.raises(InputError, match=message):
        enforced(accounts, text)


def test_a_share_as_the_limit_of_a_percentage_is_pointed_out(enforced, accounts):
    with pytest.warns(Note, match="the limit 0.05 means 0.05%; for 5%"):
        enforced(
            accounts.assign(rate=accounts["debt"].map("{}%".format)), "rate < 0.05 -> ok != yes"
        )


def test_an_age_from_a_birthday_is_right_to_the_day(enforced, accounts):
    model = enforced(accounts, "(2022-01-01 - opened) / 365.25 < 1 -> ok != yes")
    asked = pd.DataFrame({"opened": ["2020-12-31", "2021-01-01"], "debt": 0})
    assert model.predict(asked).tasks[:, 0].tolist() == [True, False]


def test_rules_use_the_dates_that_the_user_gives(accounts):
    model = train(
        accounts, "ok", cut={"opened": "2021-10-01"}, veto="ok == yes <- applied < 2020-03-01"
    )
    assert {"opened>=2021-10-01", "applied>=2020-03-01"} <= model.parts.concepts_read
    with pytest.raises(InputError, match="cut at dates"):
        train(accounts, "ok", cut={"opened": 2021})


def test_durations_add_up_as_on_paper(enforced):
    hours = pd.to_timedelta(np.arange(40) % 20, "h")
    table = pd.DataFrame({"a": hours, "b": hours[::-1], "z": [0, 1] * 20, "ok": ["no", "yes"] * 20})
    model = enforced(table, "a + b >= 1 -> ok != yes")
    asked = pd.DataFrame({"a": ["8:00:00", "7:59:59"], "b": "16:00:00", "z": 1})
    assert model.predict(asked).tasks[:, 0].tolist() == [False, True]
    days = pd.DataFrame({"tenure": pd.to_timedelta([2, 4, 6, 8, 20, 22] * 10, "D")})
    fitted = CMRClassifier().fit(days, days["tenure"].dt.days >= 20)
    assert fitted.predict(pd.DataFrame({"tenure": pd.to_timedelta([5, 21], "D")})).tolist() == [
        0,
        1,
    ]


@pytest.fixture(scope="module")
def bureau():
    draw = np.random.default_rng(0)
    months = np.where(
        draw.random(400) < 0.3, draw.choice([-7, -8, -9], 400), draw.integers(0, 80, 400)
    )
    ok = np.where((months >= 30) | (months == -7), "yes", "no")
    return pd.DataFrame({"months": months, "z": draw.integers(0, 2, 400), "ok": ok})


def test_special_codes_are_values_outside_the_order(enforced, bureau):
    assert '--special "months=-9,-8,-7"' in learn(bureau, targets=("ok",)).notes[0]
    text = "months < 6 | months == -9 -> ok != yes\nmonths == -8 | months > 70 -> ok == yes\n"
    model = enforced(
        bureau, text + 'increasing("ok=yes", group(months))', special={"months": [-7, -8, -9]}
    )
    asked = pd.DataFrame({"months": [-9, -8, -7, -6, 0, 50], "z": 0})
    expected = [False, True, True, False, False, True]
    assert model.predict(asked).tasks[:, 0].tolist() == expected
    assert model.predict(pd.concat([asked] * 3)).tasks[:, 0].tolist() == expected * 3
    assert set(compress(model.vocabulary.concepts, model.predict(asked).concepts[2])) == {
        "months=missing",
        "months=-7",
    }
    with pytest.raises(NoDecisionError, match="missing"):
        model.predict({"months": None, "z": 0})


def test_the_graph_reads_codes_dates_and_percentages_as_the_model_does(
    enforced, accounts, bureau, tmp_path
):
    table = accounts.assign(months=bureau["months"], rate=accounts["debt"].map("{}%".format))
    text = "applied - opened < 180 | months == -9 | months / debt > 2 | rate > 50 -> ok != yes"
    model = enforced(table[table["debt"] > 0], text, special="months=-7,-8,-9", test_fraction=0)
    export(model, file := tmp_path / "m.onnx", data=table, mark_undecided=True)
    feeds = {name: table[name].to_numpy(float) for name in ("debt", "months")}
    for name in ("applied", "opened"):
        feeds[f"{name}:days_since_1970"] = days = table[name].to_numpy("M8[D]").astype(float)
    session, feeds["rate:percent"] = InferenceSession(file), feeds["debt"]
    tasks, decided = session.run(["tasks_if_decided", "decided"], feeds)
    said = model.decide(table)["task:ok=yes"]
    assert decided.ravel().tolist() == said.notna().tolist()
    assert tasks[said.notna(), 0].tolist() == said.dropna().tolist()
    assert said.sum() > 0 and not said[table["months"] == -9].any()
    for slip in (days + 0.5, days * 86_400):
        assert not session.run(["decided"], feeds | {"opened:days_since_1970": slip})[0].any()


def test_a_code_has_no_size(enforced, bureau):
    with pytest.raises(InputError, match="-7 is a special code"):
        enforced(bureau, "months <= -7 -> ok != yes", special="months=-7,-8")


def test_a_hidden_number_takes_its_codes_along(enforced, bureau):
    model = enforced(bureau, 'independent("ok=yes", group(months))', special="months=-7,-8,-9")
    assert model.parts.concepts_read <= {"z"}


def test_a_typed_rule_may_name_a_code(bureau):
    model = train(
        bureau, "ok", positive="yes", special="months=-7", veto="ok == yes <- months == -7"
    )
    assert not model.predict({"months": -7, "z": 0}).tasks.item()


def test_hundreds_of_categories_keep_the_common_and_the_named_ones(enforced):
    towns = [f"t{n}" for n in range(99)] * 8 + [f"r{n}" for n in range(200)]
    table = pd.DataFrame({"town": towns, "z": [0, 1] * 496, "ok": ["no", "yes"] * 496})
    model = enforced(table, "town == r7 -> ok != yes")
    assert len(model.rulebook.groups[0].concepts) == 101
    said = model.decide(pd.DataFrame({"town": ["r7", "R8", "t3", "new"], "z": 1}))
    assert said["task:ok=yes"].tolist() == [False, True, True, pd.NA]


def test_times_of_day_order_the_rows():
    cells = ["2024-01-01 1:00 PM", "2024-01-01T12:30Z", "2024-01-01 14:00+02:00", "2024-01-01"]
    assert read_times(read_table({"x": cells}), "x").argsort().tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize(
    "text", ["x;u\n50.000 €;a\n", "x,u\n50.000 €,a\n", "x;u\n50.000;a\n700;a\n"]
)
def test_a_point_in_training_does_not_make_fifty_thousand_fifty(write, text):
    model = train(column([1.5, 60_000.25]), "y", test_fraction=0)
    with pytest.raises(InputError, match="50 or 50000"):
        model.predict(write(text))


def test_the_order_of_training_gives_way_to_what_the_file_shows():
    dates = {"a": ["01/13/2024", "02/15/2023"], "b": ["01/14/2024", "02/15/2023"], "y": [0, 1]}
    problem = learn(dates, cuts=("a=2023-02-01", "b=2023-02-01"))
    with pytest.raises(InputError, match=r'"a": its dates were mdy(.|\n)*--date-order'):
        decide(problem, {"a": "02/01/2023", "b": "25/01/2020"})
    with pytest.raises(InputError, match="--date-order"):
        decide(problem, {"a": "02.01.2023", "b": "2020-01-25"})
    assert numbers(["02.01.2023"], date_order="mdy")[0] == [day(2023, 2, 1)]


def test_percentages_with_a_decimal_comma_export_as_a_query(tmp_path):
    table = {"x": [f"{n},8%" for n in range(30)], "y": [n > 11 for n in range(30)]}
    assert export(train(table, "y"), tmp_path / "m.sql", dialect="sqlite", table="t")
