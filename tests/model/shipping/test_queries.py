"""One SQL query, in real databases. `test_routes.py` holds it to the routes' contract."""

import math
import random
import re
import struct
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.api.types import infer_dtype

from cmr_model import export, train
from cmr_model.data.columns import Boolean, Categorical, Numeric
from cmr_model.data.lookup import lookup
from cmr_model.data.schema import Schema
from cmr_model.exports.sql.columns import read_category, read_number
from cmr_model.exports.sql.concepts import Concepts
from cmr_model.exports.sql.dialects import DIALECTS as WRITERS
from cmr_model.exports.sql.query import FALSE, Query, Step, as_bit
from cmr_model.exports.sql.rules import Decisions
from cmr_model.model.reader import Needs
from cmr_verify import InputError
from cmr_verify.logic.selecting import choose
from tests.model.classifiers.conftest import applicants
from tests.model.classifiers.helpers import KNOCK_OUTS
from tests.model.databases import DIALECTS, decisions, require_the_same
from tests.verify.strategies import guarded_rulebooks

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
slow = pytest.mark.slow
ALL_SLOW = [pytest.param(name, marks=slow) for name in WRITERS]
NONE = "no decision"
BLANKS = ("", "NA", "NaN", "nan", "-1")


@pytest.fixture(params=DIALECTS)
def database(request, databases):
    return databases(request.param)


def stored(frame):
    kinds = {"floating": "double", "integer": "integer", "boolean": "boolean", "date": "date"}
    return {
        name: (kinds.get(infer_dtype(each), "text"), [None if v != v else v for v in each.tolist()])
        for name, each in frame.items()
    }


def require_agreement(database, model, frame, folder, table="loans"):
    database.store(stored(frame), table)
    result = database.result(database.query(model, folder, '"' + table.replace('"', '""') + '"'))
    require_the_same(result, own := model.decide(frame))
    assert result["error"].isna().tolist() == own["error"].isna().tolist()
    return result


def read(database, reading, kind, values):
    """What one column's steps make of these values."""
    query = Query(WRITERS[database.dialect], ["loans"])
    kept = {"n": query.define(Step.CELLS, "n", query.given("n"))}
    text = query.text(kept, {"value": reading(query)}, "error")
    database.store({"x": (kind, values)})
    return [NONE if error else value for value, error in database.result(text).to_numpy()]


def as_number(**options):
    column = Numeric("x", "concept", True, (0.7,), **options)
    return lambda query: read_number(query, lookup(column, BLANKS)).value


def as_category(*values, unseen=False):
    column = Categorical("x", "concept", True, values) if values else Boolean("x", "concept")
    return lambda query: read_category(query, lookup(column, BLANKS), unseen)


# Cells


def test_numbers_of_each_type(database):
    texts = {"18": 18, " -0.35 ": -0.35, "+.5": 0.5, "7.": 7, "007": 7, None: None, "": None}
    texts |= {" NA": None, "-1": None, "-1.0": None}
    odd = "x 12abc 1,200 1_000 0x10 1d 1e999 1e-999 inf Infinity 1.2.3 - . --1 1-1 -01 ١٢ true"
    texts |= dict.fromkeys([*odd.split(), "1 2", "9" * 400, "18\u2028x"], NONE)
    cases = [
        ("text", texts),
        ("double", {0.1: 0.1, math.nan: None, math.inf: NONE, -math.inf: NONE, -1.0: None}),
        ("double", {5e-324: 5e-324, 1.7e308: 1.7e308, None: None}),
        ("single", {np.float32(0.7): 0.7, np.float32(-1): None, np.float32("nan"): None}),
        ("money", {Decimal("0.70"): 0.7, Decimal("-1.00"): None}),
        ("integer", {2**62: 2.0**62, -(2**63): -(2.0**63), -1: None, None: None}),
    ]
    if database.dialect == "sqlite":
        cases.append(("any", {1: 1, 2.5: 2.5, "3": 3, "three": NONE, b"4": NONE, None: None}))
    for kind, expected in cases:
        assert read(database, as_number(), kind, list(expected)) == list(expected.values()), kind


def test_dates_durations_and_units(database):
    days = pd.date_range("1899-12-25", "1900-03-05").union(
        pd.date_range("1999-01-01", "2001-01-01")
    )
    dates = {f"{day:%Y-%m-%d}": (day - pd.Timestamp(0)).days for day in days}
    dates |= {"1970-01-02 23:59:59.5": 1, "1970-01-02T00:00:00": 1, "NA": None, None: None}
    odd = [
        "1900-02-29",
        "2023-02-29",
        "2024-04-31",
        "2024-13-01",
        "0000-01-01",
        "01/02/2024",
        "now",
    ]
    dates |= dict.fromkeys([*odd, "19753", "2024-01-31 23:00:00+02", "2024-01-31x"], NONE)
    cases = {
        "date": dates,
        "days": {"3 days": 3, "1 day": 1, "-2 days": -2, "3": NONE, "1.5 days": NONE, "days": NONE},
        "%": {"8.90%": 8.9, "0.5": NONE, "%": NONE, "8%%": NONE, "NA": None},
        "€": {"€67.5": 67.5, "67": 67, "$67": NONE, "€": NONE, "6€7": NONE, "€1,200": NONE},
    }
    for unit, expected in cases.items():
        each = lookup(Numeric("x", "input", True, unit=unit), BLANKS)
        found = read(database, lambda q, c=each: read_number(q, c).value, "text", list(expected))
        assert found == list(expected.values()), unit
    assert read(database, as_number(unit="%"), "double", [0.5]) == [NONE]


def test_a_point_in_text_is_no_decimal_point_where_training_had_a_comma(database):
    assert read(database, as_number(decimal=","), "text", ["1.200", "12"]) == [NONE, 12]
    assert read(database, as_number(decimal=","), "double", [1.2]) == [1.2]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark"])
@slow
def test_a_float32_falls_where_the_decimal_that_python_prints_does(dialect, databases):
    """The databases print some otherwise, such as 1257302.25 and 540845568."""
    draw, database = np.random.default_rng(0), databases(dialect)
    values = np.float32(draw.normal(size=5000) * 10.0 ** draw.integers(-12, 12, 5000))
    values = [*np.float32([1257302.25, 540845568, 33871888, 0.7, 2**24 - 1]), *values]
    values += [np.float32(f"{each:.5g}") for each in values]
    meant = [float(str(each)) for each in values]
    each = lookup(Numeric("x", "concept", cuts=(*meant[:40], *map(float, values[:40]))), BLANKS)

    def if_exact(query):
        number = read_number(query, each)
        return f"CASE WHEN {number.is_rough} THEN NULL ELSE {number.value} END"

    exact = read(database, if_exact, "single", values)
    assert all(found in (None, own) for found, own in zip(exact, meant, strict=True))
    assert None not in exact[3:5] and exact[5005:].count(None) < 1000
    for by_digits in (False, True):
        reading = partial(read_number, each=each, by_digits=by_digits)
        found = read(database, lambda query, r=reading: r(query).value, "single", values)
        assert np.array_equal(
            *(np.searchsorted(each.thresholds, x, "right") for x in (found, meant))
        )
    wide = read(database, as_number(of_trees=True, stated=(0.7,)), "single", np.float32([0.1, 0.7]))
    assert wide == [float(np.float32(0.1)), 0.7]


def test_constants_and_numerals_keep_their_last_bit(database):
    draw, dialect = random.Random(0), WRITERS[database.dialect]
    short = [round(draw.uniform(-1, 1) * 10 ** draw.randrange(6), 8) for _ in range(3000)]
    texts = [f"{each:.8f}" for each in short]
    assert read(database, as_number(), "text", texts) == short
    odd = [each for each in short if "CAST" in WRITERS["sqlite"].number(each)][:40]
    odd += [struct.unpack("d", draw.randbytes(8))[0] for _ in range(40)]
    odd = [each for each in [*odd, *short[:40], 5e-324, 1e22, 1e23, 0.0] if math.isfinite(each)]
    listed = (f"{dialect.double(0)} + {dialect.number(x)} AS c{at}" for at, x in enumerate(odd))
    assert database.result(f"SELECT 0 AS n, {', '.join(listed)}").iloc[0].tolist() == odd


def test_categories_of_each_type_and_collation(database):
    texts = {"a": "a", "A": "A", "á": NONE, "mW": "mW", "MW": "MW", " PAID ": "paid", "NA": None}
    texts |= {"na": NONE, "paid\t": NONE, None: None}
    reading = as_category("a", "A", "mW", "MW", "paid")
    assert read(database, reading, "caseless", list(texts)) == list(texts.values())
    for kind, values in {
        "boolean": [True, False, None],
        "integer": [1, 0, 2],
        "double": [1.0, 0.0, math.nextafter(1, 0)],
        "money": [Decimal("1.00"), Decimal("0.00"), Decimal("0.50")],
        "text": ["Y", "false", "maybe"],
    }.items():
        assert read(database, as_category(), kind, values) == ["yes", "no", NONE], kind
    assert read(database, as_category("10000000", unseen=True), "double", [1e7]) in (
        ["10000000"],
        [NONE],
    )


def test_a_text_is_unseen_only_where_the_reader_says_so(database):
    values = ("North Korea", "Straße", "ﬁn", "2", "1.5", "yes", "mW", "K", "a.")
    draw, each = random.Random(0), lookup(Categorical("x", "concept", True, values), BLANKS)
    texts = ["Peru", "DPRK", "7", "k"]
    for _ in range(3000):
        text = draw.choice([*values, "strasse", "fin", "true", "y", "1", "-1", "NA", "\u212a"])
        text = "".join(
            draw.choice([c, c, c.upper(), c.lower(), c + " " * (c == " ")]) for c in text
        )
        ends = ["", "", ".", ".0", ",00", " ", "0", "x", "\t", "\xa0"]
        texts.append(draw.choice(["", "", "+", " ", "\n"]) + text + draw.choice(ends))
    known, found = (
        each.read(texts),
        read(database, as_category(*values, unseen=True), "text", texts),
    )
    assert found[:3] == texts[:3]
    for text, value in zip(texts, found, strict=True):
        meant = [*values, None, None][known[text]] if text in known else text.strip(" ")
        assert value in (meant, NONE), text


@pytest.mark.parametrize(
    ("dialect", "setting", "undone"),
    [
        ("duckdb", "SET default_collation = 'nocase'", "RESET default_collation"),
        ("postgres", "SET standard_conforming_strings = off", "RESET ALL"),
        ("postgres", "SET extra_float_digits = 0", "RESET ALL"),
        ("spark", "SET spark.sql.parser.escapedStringLiterals = true", "RESET"),
        ("spark", "SET spark.sql.ansi.enabled = false", "RESET"),
    ],
)
@slow
def test_no_setting_of_the_session_changes_a_value(dialect, setting, undone, databases):
    database, values = databases(dialect), ["a", "A", "b", "c", "d", "e", "it's", "C:\\new\\"]

    def is_capital(query):
        return as_bit(f"{as_category(*values)(query)} = 'A'")

    database.run(setting)
    try:
        assert read(database, as_category(*values), "text", [*values, "na"]) == [*values, NONE]
        assert read(database, is_capital, "text", ["a", "A"]) == [0, 1]
        assert read(database, as_number(), "text", ["null", "NAN", "2"]) == [NONE, NONE, 2]
        assert read(database, as_number(), "single", [np.float32(17.999998)]) != [18]
    finally:
        database.run(undone)


# Logic


@settings(max_examples=40)
@given(book=guarded_rulebooks(), seed=st.integers(0, 999), has_logits=st.booleans())
def test_the_lines_choose_as_the_verifier_does(databases, book, seed, has_logits):
    draw, database = np.random.default_rng(seed), databases("sqlite")
    ids = np.array([rule.id for task in book.tasks for rule in task.rules])
    concepts = draw.random((64, len(book.concepts))) < 0.5
    # As with a classifier, the `never` rules of a task have one score.
    keys = [(task.name, rule.never or -rule.id) for task in book.tasks for rule in task.rules]
    logits = draw.integers(0, 3, (64, len(ids)))[:, list(map(keys.index, keys))]
    query = Query(WRITERS["sqlite"], ["loans"])
    kept = {"n": query.define(Step.CELLS, "n", query.given("n"))}
    own = [query.define(Step.CELLS, "key", query.given(f"key {at}")) for at in range(len(ids))]
    scores = SimpleNamespace(
        is_no_lower=lambda a, b: f"{own[a]} >= {own[b]}", is_near=lambda *_: FALSE
    )
    schema = Schema(tuple(Boolean(name, "concept") for name in book.concepts))
    said = Decisions(query, Concepts(query, schema, Needs()), book, scores if has_logits else None)
    results = {f"rule {task.name}": said.ids[task.name] for task in book.tasks}
    results |= {f"task {task.name}": as_bit(said.tasks[task.name]) for task in book.tasks}
    frame = pd.DataFrame(concepts, columns=book.concepts)
    database.store(stored(frame.join(pd.DataFrame(logits).add_prefix("key "))))
    found = database.result(query.text(kept, results, "error")).to_numpy()[:, :-1]
    expected = choose(book, concepts, logits if has_logits else None)
    assert np.array_equal(found, np.hstack([ids[expected.selected], expected.tasks]))


ASSUMING = """
property young: age < 18 -> !"risk=low"
property jobless: job == none & arrears >= 4 -> "risk=high"
assume few: at_most(2, male, age > 60.5, missing(pay))
assume odd: (male ^ job == cook) | arrears < 5
assume no_luck: "risk=low" -> age < 77
"""


@slow
@pytest.mark.parametrize(
    ("dialect", "selector"), [*((name, "rules") for name in WRITERS), ("postgres", "trees")]
)
def test_classes_with_guards_and_assumptions(dialect, selector, databases, prop, tmp_path):
    table, _, grades = applicants(300, 0)
    model = train(table.assign(risk=grades), "risk", enforce=prop(ASSUMING), selector=selector)
    result = require_agreement(databases(dialect), model, applicants(400, 1)[0], tmp_path)
    assert result["class"].nunique() == 3 and result["error"].nunique() >= 2


@pytest.mark.parametrize("dialect", ALL_SLOW)
def test_dates_percentages_special_codes_and_rare_categories(dialect, databases, prop, tmp_path):
    def accounts(size, seed):
        draw = np.random.default_rng(seed)
        opened = pd.Timestamp("2023-01-01") + pd.to_timedelta(draw.integers(0, 400, size), "D")
        table = {
            "opened": opened.date,
            "applied": (opened + pd.to_timedelta(draw.integers(170, 200, size), "D")).date,
            "rate": [f"{each / 10}%" for each in draw.integers(50, 120, size)],
            "late": draw.choice([-9, -7, 0, 1, 2, 3, 5], size),
            "town": [f"town {n if n % 2 else n % 10}" for n in draw.integers(0, 600, size)],
        }
        return pd.DataFrame(table)

    table = accounts(1500, 0)
    table["ok"] = np.where(table.late.isin([-9, 0, 1]) | (table.town == "town 2"), "yes", "no")
    outs = ["applied - opened < 180", "opened >= 2024-01-15", "rate > 11.5", "late >= 5"]
    policy = prop("\n".join(f'{each} -> !"ok=yes"' for each in outs))
    model = train(table, "ok", positive="yes", special={"late": [-9, -7]}, enforce=policy)
    assert any(getattr(each, "rare", ()) for each in model.reader.schema.columns)
    result = require_agreement(databases(dialect), model, table[:400].drop(columns="ok"), tmp_path)
    assert result["error"].isna().all() and 20 < result["task:ok=yes"].sum() < 380
    shipment = export(model, tmp_path / "own.sql", dialect=dialect, table="t", data=table)
    assert shipment.ok and shipment.rows == len(table) and "town" in shipment.inputs


@pytest.mark.parametrize("dialect", ALL_SLOW[1:2])
def test_several_targets_and_a_list_that_abstains(dialect, databases, prop, tmp_path):
    table, labels, grades = applicants(300, 0)
    new, database = applicants(400, 1)[0], databases(dialect)
    policy = prop('property linked: "risk=high" -> !"ok=yes"\n')
    both = train(table.assign(risk=grades, ok=labels), ["risk", "ok"], enforce=policy)
    require_agreement(database, both, new, tmp_path)
    abstains = train(table.assign(risk=grades), "risk", abstain=True)
    abstains.veto('"risk=low" <- male')
    assert require_agreement(database, abstains, new, tmp_path)["class"].isna().any()


@pytest.mark.parametrize("dialect", ALL_SLOW)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "forest"])
def test_imported_trees(dialect, library, databases, prop, tmp_path):
    import lightgbm
    import xgboost
    from sklearn.ensemble import RandomForestClassifier

    table, labels, grades = applicants(400, 0)
    names, new = ["age", "pay", "arrears"], applicants(500, 1)[0]
    fitted = {
        "xgboost": xgboost.XGBClassifier(n_estimators=110, max_depth=2, n_jobs=1),
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
        "forest": RandomForestClassifier(4, random_state=0),  # Its votes often tie.
    }[library]
    if library == "lightgbm":
        fitted.fit(table, grades)
        given, options = table.assign(ok=grades), {}
    else:
        fitted.fit(table[names], (labels == "yes").astype(int))
        given, options = table.assign(ok=labels), {"positive": "yes", "enforce": prop(KNOCK_OUTS)}
    model = train(given, "ok", selector_from=fitted, **options)
    assert require_agreement(databases(dialect), model, new, tmp_path)["error"].isna().all()


def test_a_tie_that_float32_makes_is_broken_alike_or_not_at_all(database, tmp_path):
    """Where x is true, the sum is 0 in float32, and above 0 on paper."""
    from cmr_model.exports.sql.scores import Scores
    from cmr_model.model.classifiers import Trees
    from cmr_verify import Rule, Rulebook, Task
    from cmr_verify.toolkit import Ensemble, Output, Tree

    def stump(no, yes):
        return Tree(tests=[["x"], [], []], no=[1, -1, -1], yes=[2, -1, -1], values=[0, no, yes])

    trees = [stump(1, 1), stump(1, 2.0**-30), stump(1, -1)]
    ensemble = Ensemble.of(trees, [Output("ok")], dtype=np.float32)
    book = Rulebook(("x",), (Task("ok", (Rule(1, never=True), Rule(2))),))
    assert ensemble.scores(np.array([[False], [True]]))[:, 0].tolist() == [3, 0]

    def reading(query):
        concepts = Concepts(query, Schema((Boolean("x", "concept"),)), Needs())
        scores = Scores(query, concepts, Trees(book, ensemble, ()), ())
        return as_bit(Decisions(query, concepts, book, scores).tasks["ok"])

    tied = NONE if database.dialect == "sqlite" else 0
    assert read(database, reading, "boolean", [False, True]) == [1, tied]


@pytest.mark.parametrize("dialect", ["sqlite", *ALL_SLOW[:2], ALL_SLOW[3]])
@pytest.mark.parametrize("scale", ["probability", pytest.param("logit", marks=slow)])
def test_scores_in_columns(dialect, scale, databases, prop, tmp_path):
    table, labels, _ = applicants(200, 0)
    scores = np.random.default_rng(0).random(200)
    table["p"] = scores if scale == "probability" else 8 * scores - 4
    given = {"positive": "yes", "scores": "p", "enforce": prop(KNOCK_OUTS)}
    model = train(table.assign(ok=labels), "ok", **given)
    odd = [0.5, math.nextafter(0.5, 1), 0, 5e-324, 1, -1, 2000, -1e30, math.inf, math.nan]
    table.loc[: len(odd) - 1, ["p", "age", "pay"]] = [(each, 30, 40) for each in odd]
    result = require_agreement(databases(dialect), model, table, tmp_path)
    assert result["overruled"].sum() > 5


@pytest.mark.parametrize("dialect", ["sqlite", *ALL_SLOW[:2], ALL_SLOW[3]])
def test_arithmetic_neither_truncates_nor_overflows(dialect, databases, prop, tmp_path):
    draw, database = np.random.default_rng(0), databases(dialect)
    table = pd.DataFrame(draw.integers(1, 100, (100, 2)), columns=["owed", "pay"])
    policy = (
        'property a: owed / pay > 0.35 -> !"ok=yes"\nproperty b: owed / pay <= 0.35 -> "ok=yes"'
    )
    labels = np.where(table.owed > 0.35 * table.pay, "no", "yes")
    model = train(table.assign(ok=labels), "ok", positive="yes", enforce=prop(policy))
    query = database.query(model, tmp_path)
    whole = {(7, 20): True, (8, 20): False, (1, 0): False, (-1, 0): True, (0, 0): None}
    whole |= {(-7, -20): True, (-8, -20): False, (2**63 - 1, 1): False, (1, 2**63 - 1): True}
    whole[7 * 10**17 + 1, 2 * 10**18] = None
    floats = {(0.07, 0.2): True, (1e308, 1e308): None, (5e-324, 1): True, (1, 5e-324): None}
    singles = {(np.float32(0.07), np.float32(0.2)): True, (np.float32(7e4), np.float32(2e5)): True}
    if database.dialect != "sqlite":  # Their decimals are on the boundary, and they are not.
        singles[np.float32(0.3500007), np.float32(1.000002)] = None
    digits = {("7.00000000000000000001", "20"): None, ("7", "20"): True}
    kinds = {"integer": whole, "double": floats, "single": singles, "decimal": digits}
    for kind, cases in kinds.items():
        owed, pay = zip(*cases, strict=True)
        database.store({"owed": (kind, owed), "pay": (kind, pay)})
        assert decisions(database.result(query)) == list(cases.values()), kind


# Names


def test_names_and_values_stay_text(database, tmp_path, prop):
    values = ["it's", 'say "no"', "back\\", "\\' OR 1=1 --", "/* a", "*/ b", "x;y", "${env:HOME}"]
    values += ["%s ? :a {b}", "select", "`", "two\nlines", "Curaçao 🙂", "a\u2028b"]
    names = ["select", 'a"b', "c'd -- e", "/* f */", "back\\", "`g`.h", "true", "error", "é" * 30]
    draw, size = np.random.default_rng(0), 280
    table = pd.DataFrame({name: draw.integers(0, 9, size) for name in names[1:]})
    table[names[0]] = values * (size // len(values))
    classes = ["it's */", 'a "b" -- c\\', "from"]
    target = [classes[at % len(values) % 3] for at in range(size)]

    def spelt(name):
        return '"' + re.sub(r'([\\"*{}])', r"\\\1", name) + '"'

    high = " & ".join(f"{spelt(name)} >= 1" for name in names[1:])
    rule = f"{high} & {spelt('select=' + values[0])} -> !{spelt('order=' + classes[0])}"
    policy = prop(f"property {spelt('end */ of -- it' + chr(92))}: {rule}", "it's ${a}.prop")
    model = train(table.assign(order=target), "order", enforce=policy, test_fraction=0)
    result = require_agreement(database, model, table, tmp_path, "cmr_cells")
    assert set(result["class"]) == {f"order={each}" for each in classes}
    if database.dialect != "spark":  # It allows no such name for a view.
        require_agreement(database, model, table, tmp_path, 'my "group".by; --')


def test_a_column_that_the_table_lacks_is_an_error(database):
    database.store({"y": ("text", ["x"])})
    query = Query(WRITERS[database.dialect], ["loans"])
    with pytest.raises(Exception, match=r"(?i)column"):
        database.result(query.text({}, {"n": as_category("x")(query)}, "error"))


def test_names_that_a_database_would_confuse_are_refused():
    for dialect, names in {"duckdb": ("x", "X"), "postgres": ("x" * 63, "x" * 64)}.items():
        query = Query(WRITERS[dialect], ["loans"])
        with pytest.raises(InputError, match="cannot tell the columns"):
            list(map(query.given, names))
    with pytest.raises(InputError, match="for a variable"):
        Query(WRITERS["spark"], ["loans"]).given("${x}")
