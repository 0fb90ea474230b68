"""The SQL file: how it reads, the commands around it, and what `--check` notices."""

import re

import pandas as pd
import pytest
import sqlglot

from cmr_model import check_export, export, load, train
from cmr_model.exports.sql import concepts, dialects
from cmr_verify import InputError
from tests.model.shipping.conftest import applicants

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
PLACE = {"dialect": "sqlite", "table": "loans"}


@pytest.fixture(scope="module")
def model(lender):
    return load(lender / "run")


@pytest.fixture(scope="module")
def query(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("query") / "model.sql"
    assert export(model, path, **PLACE)
    return path.read_text("utf-8")


def test_it_is_one_select_whose_lines_name_their_requirements(query):
    (statement,) = sqlglot.parse(query, "sqlite")
    assert isinstance(statement, sqlglot.exp.Select)
    assert query.startswith('-- {"format": "cmr-sql", "version": 1, ')
    assert re.search(r'WHEN "age" < 18 THEN \d+ -- no: veto \d, required by minors\n', query)
    assert re.search(r"\"job\" = 'none' AND \"owns\" <> 'yes' THEN .* by unpaid\n", query)
    assert "sex" not in query


def test_the_commands(command, lender, tmp_path):
    run, path, data = lender / "run", tmp_path / "model.SQL", tmp_path / "new.csv"
    rows = applicants(30).astype(object)
    rows.loc[0, "age"], rows.loc[1, "job"], rows.loc[2, "job"] = "old", "pAiD", "paID"
    rows.loc[3, "job"] = "paid\t"
    rows.to_csv(data, index=False)
    place = "--dialect", "postgres", "--table", "risk.loans", "--id", "error"
    out = command("export", run, "--output", path, *place, "--data", data).out
    assert "the model's on 26 rows" in out and "on 1 row that the model decides: the col" in out
    text = path.read_text("utf-8")
    assert 'FROM "risk"."loans"' in text and 'AS "id:error"' in text
    assert "postgres; its steps were run in DuckDB" in command("export", run, "--check", path).out
    for words, arguments in {
        "pass --dialect": ("--output", path),
        "no dialect": ("--output", path, "--dialect", "postgresql", "--table", "t"),
        "names no table": ("--output", path, "--dialect", "sqlite", "--table", "a..b"),
        "are for SQL": ("--output", tmp_path / "model.onnx", *place),
        "goes with --output": ("--check", path, "--table", "t"),
    }.items():
        assert words in command("export", run, *arguments, status=2).err
    path.write_text("SELECT 1")
    assert "would overwrite" in command("export", run, "--output", path, *place, status=2).err
    assert "lacks the label" in command("export", run, "--check", path, status=2).err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"age" < 18', '"age" < 17', 'has `WHEN "age" < 17 THEN'),
        ("'none'", "'None'", "None"),
        ('WHEN "age" < 18', '-- WHEN "age" < 18', "where the run has"),
        ('FROM "loans"', 'FROM "others"', "others"),
        ("\nFROM cmr_causes", "\nFROM cmr_causes; SELECT 1", "has ended"),
        ("\nFROM cmr_causes", "", "ends before"),
        ("\nFROM cmr_causes", "\nFROM cmr_causes '", "does not end"),
        ("by minors\n", "by minors \\\n", "line "),  # Spark goes on with such a comment.
        ("WITH\n", "WITH /* /* */\n", "line "),  # PostgreSQL nests them.
        ('_sha256": "', '_sha256": "0', "another rulebook"),
    ],
)
def test_the_check_reads_the_query_itself(old, new, words, query, model, tmp_path):
    assert old in query
    (path := tmp_path / "model.sql").write_text(query.replace(old, new, 1), "utf-8")
    (fault,) = check_export(model, path).faults
    assert words in fault


def test_the_check_passes_over_layout_and_comments(query, model, tmp_path):
    text = query.replace("WHEN ", "when\n\t").replace("WITH\n", "/* ours */ WITH\n") + ";\n-- end"
    (path := tmp_path / "model.sql").write_text(text, "utf-8-sig", newline="\r\n")
    assert check_export(model, path)
    path.write_text(query.replace('"version": 1', '"version": 2'), "utf-8")
    with pytest.raises(InputError, match="has version 2"):
        check_export(model, path)


def test_the_check_does_not_rest_on_the_exporter(model, monkeypatch, tmp_path):
    reaches = concepts.Concepts._reaches

    def off_at_the_cut(self, column, cut, value):
        return reaches(self, column, cut._replace(strict=not cut.strict), value)

    monkeypatch.setattr(concepts.Concepts, "_reaches", off_at_the_cut)
    (fault,) = export(model, tmp_path / "model.sql", **PLACE).faults
    assert "differs from the model where age is" in fault
    assert not (tmp_path / "model.sql").exists()


def test_further_requirements_are_part_of_the_query(lender, prop, tmp_path):
    more = prop('assume alive: age < 65.5\nproperty young: age < 18 -> !"loan=yes"')
    path = tmp_path / "model.sql"
    assert export(lender / "run", path, require=more, **PLACE)
    assert "the assumption alive (spec.prop:1) is not met" in path.read_text("utf-8")
    assert check_export(lender / "run", path, require=more)
    assert "pass the same --require" in check_export(lender / "run", path).faults[0]


@pytest.mark.slow
def test_what_no_query_can_hold_is_refused(monkeypatch, tmp_path):
    table, path = applicants(100), tmp_path / "model.sql"
    monkeypatch.setattr(dialects.SQLite, "most_leaves", 1)
    for words, options in {
        "a network picks this model": {"selector": "concepts", "epochs": 1},
        "cannot hold the encoder": {"concepts": ["owns"], "epochs": 1},
        "query for SQLite holds": {"selector": "trees"},
    }.items():
        with pytest.raises(InputError, match=words):
            export(train(table, "loan", **options), path, **PLACE)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_model_that_reads_no_column(dialect, tmp_path):
    table = pd.DataFrame({"x": [0, 0, 1, 1] * 20, "y": ["a", "b"] * 40})
    model = train(table, "y", selector="trees", test_fraction=0)
    shipment = export(model, tmp_path / "model.sql", dialect=dialect, table="t", data=table)
    assert shipment.ok and shipment.rows == 80 and not shipment.inputs
