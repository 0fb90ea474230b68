"""For any raw row, every route gives one decision that meets the specification, or gives none.

Policies and rows are generated. The judge reads the policy on the raw values, in fractions, and
uses no code of the product.
"""

import csv
import io
import math
import operator
import random
import unicodedata
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from cmr_model import CMRClassifier, NoDecisionError, RequirementError, export, load, train
from cmr_verify import InputError
from tests.model.databases import decisions, require_the_same, started

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
onnxruntime.set_default_logger_severity(4)

CONSTANTS = {"age": ["18", "21", "65.5"], "debt": ["0", "0.7", "0.35", "1.2"], "pay": ["40", "200"]}
LANDS = ["France", "Curaçao", "North Korea"]
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SIGNS |= {"==": operator.eq, "!=": operator.ne}
NUMBERS, TEXTS = list(CONSTANTS), ["land", "owns"]
YES = '"ok=yes"'
# Each expression as it is written: its numerator, its denominator, and constants to compare with.
ARITHMETIC = {
    "share": (lambda age, debt, pay: (debt + age / 10, pay), ["0.35", "0.07"]),
    "pay - 5 * age": (lambda age, debt, pay: (pay - 5 * age, 1), ["0", "0.3"]),
    "debt + pay": (lambda age, debt, pay: (debt + pay, 1), ["0.3", "40.7"]),
    "age / (3 * pay)": (lambda age, debt, pay: (age, 3 * pay), ["0.1", "1.2"]),
}
READS = {"share": NUMBERS} | {text: [n for n in NUMBERS if n in text] for text in [*ARITHMETIC][1:]}


# The judge


def meaning(column, value):
    """A number as a fraction, a category by its name, or None where there is no value."""
    if value is None or value != value or str(value).strip() in ("", "NA", "nan"):
        return None
    if column in NUMBERS:
        try:
            return Fraction(str(value))
        except ValueError:
            return "unreadable"
    text = unicodedata.normalize("NFC", " ".join(value.split())).lower()
    if column == "owns":
        return {"yes": True, "true": True, "1": True, "no": False, "0": False}.get(
            text, "unreadable"
        )
    return next((land for land in LANDS if land.lower() == text), "unseen")


def computed(text, row):
    """A fraction, an infinity over 0, NaN for 0 over 0, or None where a column is blank."""
    values = {name: meaning(name, row[name]) if name in READS[text] else 0 for name in NUMBERS}
    if None in values.values():
        return None
    top, bottom = ARITHMETIC[text][0](**values)
    return top / bottom if bottom else top * math.inf


def is_true(formula, row, decision):
    kind, *parts = formula
    if kind == "compare":
        column, sign, constant = parts
        value = computed(column, row) if column in ARITHMETIC else meaning(column, row[column])
        assert value == value, ("0 over 0", row)
        return sign == "!=" if value is None else SIGNS[sign](value, Fraction(constant))
    if kind in ("land", "owns"):
        return meaning(kind, row[kind]) == (parts[0] if parts else True)
    if kind == "yes":
        return decision
    values = [is_true(part, row, decision) for part in parts]
    return {"!": not values[0], "&": all(values), "|": any(values), "->": values[0] <= values[-1]}[
        kind
    ]


def columns_of(formula):
    kind, *parts = formula
    if kind == "compare" and parts[0] in ARITHMETIC:
        return set(READS[parts[0]])
    if kind in ("compare", "land", "owns", "yes"):
        return {parts[0] if kind == "compare" else kind} - {"yes"}
    return set().union(*map(columns_of, parts))


def require_allowed(policy, row, decision):
    """Of a row that got a decision."""
    for kind, formula in policy:
        for column in columns_of(formula):
            assert meaning(column, row[column]) not in ("unreadable", "unseen"), (column, row)
        assert is_true(formula, row, decision), (kind, written(formula), row, decision)


# Generated cases


def written(formula):
    kind, *parts = formula
    if kind == "compare":
        return " ".join(parts)
    if kind in ("land", "owns", "yes"):
        return f'"land={parts[0]}"' if parts else {"owns": "owns", "yes": YES}[kind]
    return (
        f"!({written(parts[0])})" if kind == "!" else f"({f' {kind} '.join(map(written, parts))})"
    )


def a_test(draw, columns):
    column = draw.choice(columns)
    if column in ARITHMETIC:
        return "compare", column, draw.choice(list(SIGNS)[:5]), draw.choice(ARITHMETIC[column][1])
    if column in NUMBERS:
        return "compare", column, draw.choice(list(SIGNS)[:5]), draw.choice(CONSTANTS[column])
    test = ("land", draw.choice(LANDS)) if column == "land" else ("owns",)
    return ("!", test) if draw.random() < 0.3 else test


def a_policy(draw, columns):
    """Knock-outs, something that must be approved where none applies, and assumptions."""
    first, second, third = draw.sample(columns, 3)
    outs = [a_test(draw, [first]), ("&", a_test(draw, [second]), a_test(draw, [third]))]
    must = ("&", a_test(draw, [second]), ("!", outs[0]), ("!", outs[1]))
    policy = [("property", ("->", each, ("!", ("yes",)))) for each in outs]
    policy += [("property", ("|", ("!", must), ("yes",)))]
    policy += [("assume", ("compare", "pay", draw.choice(["<", "<="]), "500"))]
    rare = ("&", ("compare", "age", ">", "90"), a_test(draw, columns))
    return [*policy, ("assume", ("!", rare))]


def history(draw, columns, size=250):
    rows = [
        {
            "age": draw.randrange(15, 80),
            "debt": None if draw.random() < 0.1 else draw.randrange(150) / 100,
            "pay": draw.randrange(10, 300),
            "land": None if draw.random() < 0.1 else draw.choice(LANDS),
            "owns": draw.choice(["yes", "no"]),
        }
        for _ in range(size)
    ]
    labels = ["yes" if (row["pay"] > 90) != (draw.random() < 0.1) else "no" for row in rows]
    return pd.DataFrame(rows)[columns], pd.Series(labels, name="ok")


def applicants(draw, columns, narrow=False, size=160):
    """Rows at and beside every constant, some with one value that is odd."""
    step = (
        (lambda x, to: float(str(np.nextafter(np.float32(x), np.float32(to)))))
        if narrow
        else math.nextafter
    )
    usual = {"land": LANDS, "owns": ["yes", "no"]}
    for column, constants in CONSTANTS.items():
        more = {"age": ["90"], "pay": ["500"]}.get(column, [])
        points = [float(each) for each in constants + more]
        beside = [step(x, to) if x else to / 1e9 for x in points for to in (-1e4, 1e4)]
        usual[column] = points + beside
    odd = dict.fromkeys(NUMBERS, (math.nan, math.inf, -math.inf, -5.0, 1e30))
    odd["land"] = ["north korea", "North Korea ", "North  Korea", "DPRK", "", "NA", "Curac\u0327ao"]
    odd["owns"] = ["TRUE", "1", "0", " no", "maybe", ""]
    rows = [{column: draw.choice(usual[column]) for column in columns} for _ in range(size)]
    for row in rows[::2]:
        column = draw.choice(columns)
        row[column] = draw.choice(odd[column])
    return rows


def at_the_boundaries(draw, rows):
    """More rows, whose pay puts each expression at and beside each constant, or is 0."""
    found = []
    for text, (sides, constants) in ARITHMETIC.items():
        for constant in map(Fraction, constants * 2):
            age, debt = (
                Fraction(63 * draw.randrange(1, 14), 10),
                Fraction(draw.choice([7, 14]), 100),
            )
            debt = Fraction(1, 10) if text == "debt + pay" else debt
            at_0, at_1 = (
                top - constant * low for top, low in (sides(age, debt, p) for p in (0, 1))
            )
            pay = float(at_0 / (at_0 - at_1))
            beside = [math.nextafter(pay, to) for to in (-1e4, 1e4)] + [round(pay + 0.01, 2)]
            row = {**draw.choice(rows[1::2]), "age": float(age), "debt": float(debt)}
            found += [{**row, "pay": each} for each in (pay, *beside)]
    zeros = ((age, debt) for age in (0.0, 30.0) for debt in (0.0, -3.0, -4.0, math.nan))
    return found + [{**rows[1], "age": age, "debt": debt, "pay": 0.0} for age, debt in zeros]


def enforced(seed, columns, folder, tested=None, **options):
    draw = random.Random(seed)
    policy, (table, labels) = a_policy(draw, tested or columns), history(draw, columns)
    path = folder / "policy.prop"
    lines = ["number share = (debt + age / 10) / pay"] * bool(tested)
    lines += [f"{kind} s{at}: {written(f)}" for at, (kind, f) in enumerate(policy)]
    path.write_text("\n".join(lines), "utf-8")
    given = {"positive": "yes", "enforce": path, "test_fraction": 0, **options}
    model = train(table.assign(ok=labels), "ok", **given)
    return draw, policy, model, (table, labels)


# The routes. Each gives True, False or None for each row.


def one_by_one(decide, rows, errors=InputError):
    found = []
    for row in rows:
        try:
            found.append(bool(decide(row)))
        except errors:
            found.append(None)
    return found


def marked(frame):
    assert (frame["error"].notna() == frame["task:ok=yes"].isna()).all()
    return [None if value is pd.NA else bool(value) for value in frame["task:ok=yes"]]


def by_the_command(command, run, rows, names):
    with (path := run.with_name("rows.csv")).open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(names)
        table.writerows([row[name] for name in names] for row in rows)
    lines = list(
        csv.DictReader(io.StringIO(command("predict", run, path, "--format=csv", status=2).out))
    )
    assert [line["last"] for line in lines] == ["0"] * (len(rows) - 1) + ["1"]
    assert all(bool(line["error"]) != bool(line["task:ok=yes"]) for line in lines)
    return [{"0": False, "1": True, "": None}[line["task:ok=yes"]] for line in lines]


def feeds(inputs, rows):
    return {
        n: np.array([row[n] for row in rows], float if n in NUMBERS else object) for n in inputs
    }


def by_the_graphs(model, rows, folder):
    inputs = export(model, folder / "stops.onnx").inputs
    stops = onnxruntime.InferenceSession(folder / "stops.onnx")
    alone = one_by_one(
        lambda row: stops.run(["tasks"], feeds(inputs, [row]))[0].item(), rows, Exception
    )
    with pytest.raises(Exception, match="no decision"):
        stops.run(["tasks"], feeds(inputs, rows))
    assert export(model, folder / "marks.onnx", mark_undecided=True, data=pd.DataFrame(rows))
    marks = onnxruntime.InferenceSession(folder / "marks.onnx")
    tasks, decided, reason = marks.run(
        ["tasks_if_decided", "decided", "reason"], feeds(inputs, rows)
    )
    assert ((reason == 0) == decided).all() and not tasks[~decided].any()
    assert alone == [bool(said) if ok else None for (said,), ok in zip(tasks, decided, strict=True)]
    return alone


def by_a_query(database, query, rows, names, numbers="double", texts="text"):
    kinds = {name: numbers if name in NUMBERS else texts for name in names}
    database.store({name: (kinds[name], [row[name] for row in rows]) for name in names})
    return database.result(query)


def has_few_places(row):
    """A graph and a query compute exactly with up to four decimal places."""
    numbers = (row[name] for name in NUMBERS if row[name] == row[name])
    return all(round(each, 4) == each and abs(each) < 1e9 for each in numbers)


def require_the_query(result, model, policy, rows):
    """It may do without a decision only on an odd spelling, or where rounding could decide."""
    own = model.decide(pd.DataFrame(rows))
    require_the_same(result, own)
    for row, said, found in zip(rows, marked(own), decisions(result), strict=True):
        is_plain = row["land"] != "North  Korea"
        is_plain &= has_few_places(row) or not model.rulebook.definitions
        assert found == said or (found is None and not is_plain), row
        if found is not None:
            require_allowed(policy, row, found)


def require_the_contract(command, model, policy, draw, columns, folder):
    """Returns the rows, and their decisions."""
    import polars
    import pyarrow

    rows, names = applicants(draw, columns), draw.sample(columns, len(columns))
    computes = bool(model.rulebook.definitions)
    rows += at_the_boundaries(draw, rows) if computes else []
    model.save(folder / "run", overwrite=True)
    model, frame = load(folder / "run"), pd.DataFrame(rows)[names]
    said = one_by_one(lambda row: model.predict(row).tasks.item(), rows)
    assert 20 < sum(each is not None for each in said) < len(rows)
    for row, decision in zip(rows, said, strict=True):
        if decision is not None:
            require_allowed(policy, row, decision)
    for table in (
        frame,
        polars.DataFrame(rows)[names],
        pyarrow.Table.from_pylist(rows).select(names),
    ):
        assert marked(model.decide(table)) == said
        with pytest.raises(NoDecisionError):
            model.predict(table)
    assert by_the_command(command, folder / "run", rows, names) == said
    for row, own, graph in zip(rows, said, by_the_graphs(model, rows, folder), strict=True):
        is_plain = row.get("land", "France") in [*LANDS, "", "NA", "north korea", "North Korea "]
        is_plain &= has_few_places(row) or not computes
        assert graph == own or (graph is None and not is_plain), row
    if model.state.is_list:
        with started("sqlite", None) as database:
            result = by_a_query(database, database.query(model, folder), rows, names)
        require_the_query(result, model, policy, rows)
    return rows, said


SEEDS = [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_decides_as_was_proved_or_not_at_all(seed, command, tmp_path):
    network = {"selector": "concepts", "epochs": 1, "width": 8}
    options = [{}, {"selector": "trees"}, network][seed % 3]
    draw, policy, model, _ = enforced(seed, NUMBERS + TEXTS, tmp_path, **options)
    (tmp_path / "policy.prop").unlink()
    require_the_contract(command, model, policy, draw, NUMBERS + TEXTS, tmp_path)
    model = load(tmp_path / "run")
    if model.kind != "classifier":
        model.add_rule(f"{YES} <- owns")
    for rule in model.rulebook.tasks[0].rules:
        try:
            model.remove("ok=yes", rule.id)
        except RequirementError as error:
            assert any(each.verdict == "violated" and each.witness for each in error.report.results)
        except InputError:
            assert rule.never
    with pytest.raises(RequirementError):
        model.veto(f"{YES} <- true")
    require_the_contract(command, model, policy, draw, NUMBERS + TEXTS, tmp_path)


@pytest.mark.parametrize("seed", [SEEDS[1], pytest.param(2, marks=pytest.mark.slow), *SEEDS[3:]])
def test_every_route_computes_as_on_paper_or_gives_no_decision(seed, command, tmp_path):
    network = {"selector": "concepts", "epochs": 1, "width": 8}
    options = [network, {}, {"selector": "trees"}][seed % 3]
    draw, policy, model, _ = enforced(seed, NUMBERS + TEXTS, tmp_path, [*ARITHMETIC], **options)
    rows, said = require_the_contract(command, model, policy, draw, NUMBERS + TEXTS, tmp_path)
    pairs = [(row, each) for row, each in zip(rows, said, strict=True) if each is not None]
    assert sum(computed("share", row) == Fraction("0.35") for row, _ in pairs) >= 1
    assert any(row["pay"] == 0 for row, _ in pairs)
    assert not any(row["pay"] == row["debt"] == row["age"] == 0 for row, _ in pairs)


QUERIES = [
    pytest.param(dialect, seed, marks=[pytest.mark.slow] * ((dialect, seed) != ("duckdb", 2)))
    for dialect, seeds in {"duckdb": 4, "sqlite": 4, "postgres": 4, "spark": 3}.items()
    for seed in range(seeds)
]


@pytest.mark.parametrize(("dialect", "seed"), QUERIES)
def test_a_query_is_such_a_route(dialect, seed, databases, tmp_path):
    """Rule lists and trees, without arithmetic and with it, on columns of each type."""
    database, names = databases(dialect), NUMBERS + TEXTS
    tested = [*ARITHMETIC, *TEXTS] if seed // 2 % 2 else None
    selector = ["rules", "trees"][seed % 2]
    draw, policy, model, _ = enforced(seed, names, tmp_path, tested, selector=selector)
    query, names = database.query(model, tmp_path), draw.sample(names, len(names))
    rows = applicants(draw, names)
    rows += at_the_boundaries(draw, rows) if tested else []
    result = by_a_query(database, query, rows, names, texts="caseless")
    require_the_query(result, model, policy, rows)
    assert 20 < result["error"].isna().sum() < len(rows)

    def typed(make, rows):
        return [row | {name: make(row[name]) for name in NUMBERS} for row in rows]

    def as_decimal(number):
        """The float's digits, and some beyond them."""
        last = Decimal(draw.choice(["0", "0", "0", "-1e-20", "1e-20"]))
        return None if number != number else Context(38).add(Decimal(str(number)), last)

    finite = [row for row in rows if not any(abs(row[name]) > 1e9 for name in NUMBERS)]
    kinds = {
        "single": typed(np.float32, applicants(draw, names, narrow=True) + rows),
        "decimal": typed(as_decimal, finite),
        "money": typed(lambda x: Decimal(f"{x:.2f}") if x == x else None, finite),
        "integer": typed(lambda number: round(number) if number == number else None, finite),
        "text": typed(lambda x: draw.choice([f"{x}", *[f"{x:.9f}"] * 5, f" {x:g}", "x"]), rows),
    }
    if (dialect, selector) == ("spark", "trees"):  # It plans each such query for seconds.
        return
    for kind, given in kinds.items():
        result = by_a_query(database, query, given, names, kind)
        frame = pd.DataFrame(given, dtype=None if kind == "single" else object)
        require_the_same(result, model.decide(frame))
        pairs = [pair for pair in zip(given, decisions(result), strict=True) if pair[1] is not None]
        assert len(pairs) >= 5 or (dialect, kind) == ("sqlite", "decimal"), kind
        for row, decision in pairs:
            require_allowed(policy, row, decision)


@pytest.mark.parametrize("seed", SEEDS[1:5])
def test_the_estimator_is_such_a_route(seed, tmp_path):
    import polars

    draw, policy, _, (table, labels) = enforced(seed, NUMBERS + TEXTS, tmp_path)
    estimator = CMRClassifier(
        [None, "trees"][seed % 2], enforce=tmp_path / "policy.prop", positive="yes"
    ).fit(table, labels)
    rows = applicants(draw, NUMBERS + TEXTS, size=60)
    said = one_by_one(
        lambda row: estimator.predict(pd.DataFrame([row]))[0] == "yes", rows, ValueError
    )
    assert marked(estimator.model_.decide(pd.DataFrame(rows))) == said
    decided = [(row, each) for row, each in zip(rows, said, strict=True) if each is not None]
    shuffled = polars.DataFrame([row for row, _ in decided])[TEXTS + NUMBERS[::-1]]
    for (row, decision), chances in zip(decided, estimator.predict_proba(shuffled), strict=True):
        require_allowed(policy, row, decision)
        assert chances.argmax() == decision
        other_is_allowed = all(is_true(formula, row, not decision) for _, formula in policy)
        assert other_is_allowed or chances[int(not decision)] == 0


@pytest.mark.parametrize("seed", SEEDS[1:6])
def test_a_numeric_graph_keeps_the_contract_in_openvino(seed, tmp_path, require):
    """It computes in float32, so the rows lie beside each constant by one step of that."""
    require("openvino", module=True)
    import openvino

    draw, policy, model, _ = enforced(
        seed, NUMBERS, tmp_path, selector=["rules", "trees"][seed // 2 % 2]
    )
    rows, hints = applicants(draw, NUMBERS, narrow=True), {"INFERENCE_PRECISION_HINT": "f32"}
    hints["INFERENCE_NUM_THREADS"] = 1 + seed % 2  # On one, it loses errors and repeats its output.
    said = marked(model.decide(pd.DataFrame(rows)))
    inputs = export(model, tmp_path / "stops.onnx").inputs
    stops = openvino.Core().compile_model(tmp_path / "stops.onnx", "CPU", hints)
    assert (
        one_by_one(lambda row: stops(feeds(inputs, [row]))["tasks"].item(), rows, ValueError)
        == said
    )
    export(model, tmp_path / "marks.onnx", mark_undecided=True)
    found = openvino.Core().compile_model(tmp_path / "marks.onnx", "CPU", hints)(
        feeds(inputs, rows)
    )
    pairs = zip(found["tasks_if_decided"], found["decided"], strict=True)
    assert [bool(task) if decided else None for (task,), decided in pairs] == said
    for row, decision in zip(rows, said, strict=True):
        if decision is not None:
            require_allowed(policy, row, decision)


@pytest.mark.parametrize("seed", SEEDS[2:6])
def test_arithmetic_in_openvino_is_as_on_paper_or_gets_no_decision(seed, tmp_path, require):
    require("openvino", module=True)
    import openvino

    draw, policy, model, _ = enforced(seed, NUMBERS, tmp_path, [*ARITHMETIC])
    rows = applicants(draw, NUMBERS, narrow=True)
    rows += at_the_boundaries(draw, rows)
    said = marked(model.decide(pd.DataFrame(rows)))
    inputs = export(model, tmp_path / "marks.onnx", mark_undecided=True).inputs
    hints = {"INFERENCE_PRECISION_HINT": "f32"}
    found = openvino.Core().compile_model(tmp_path / "marks.onnx", "CPU", hints)(
        feeds(inputs, rows)
    )
    decided = found["decided"]
    assert decided.sum() > 40
    for at in np.flatnonzero(decided):
        assert bool(found["tasks_if_decided"][at, 0]) == said[at], rows[at]
        require_allowed(policy, rows[at], said[at])
