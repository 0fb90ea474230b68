"""Real databases, each with one way to store some columns and to run a query on them."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar

import pandas as pd
import pytest

from cmr_model import export

DIALECTS = [
    "duckdb",
    "sqlite",
    *(pytest.param(n, marks=pytest.mark.slow) for n in ("postgres", "spark")),
]


def quoted(name, mark='"'):
    return mark + name.replace(mark, 2 * mark) + mark


class Database:
    """A column is given as its kind and its values. The kinds are the keys of `types`."""

    types: ClassVar = {
        "double": "DOUBLE PRECISION",
        "single": "REAL",
        "integer": "BIGINT",
        "decimal": "DECIMAL(38, 20)",
        "money": "DECIMAL(12, 2)",
        "boolean": "BOOLEAN",
        "text": "TEXT",
        "date": "DATE",
    }
    mark = "?"

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def run(self, statement):
        return self.connection.execute(statement)

    def store(self, columns, table="loans"):
        """With the rows' numbers in the column `n`."""
        size = len(next(iter(columns.values()))[1])
        self._store(table, {**columns, "n": ("integer", range(size))})

    def _store(self, table, columns):
        listed = ", ".join(
            f"{quoted(name)} {self.types[kind]}" for name, (kind, _) in columns.items()
        )
        self.run(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.run(f"CREATE TABLE {quoted(table)} ({listed})")
        self._insert(quoted(table), list(zip(*(each for _, each in columns.values()), strict=True)))

    def _insert(self, table, rows):
        marks = ", ".join([self.mark] * len(rows[0]))
        self.connection.cursor().executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def result(self, query):
        """In the order of `n`, and without it."""
        cursor = self.run(query)
        return self._frame(cursor.fetchall(), [each[0] for each in cursor.description])

    def _frame(self, rows, names):
        frame = pd.DataFrame(list(map(tuple, rows)), columns=names, dtype=object)
        return frame.sort_values("n").drop(columns="n").reset_index(drop=True)

    def query(self, model, folder, table="loans"):
        path = folder / f"{self.dialect}.sql"
        shipment = export(model, path, dialect=self.dialect, table=table, id="n")
        assert shipment.ok, shipment.faults
        return path.read_text("utf-8")


class DuckDB(Database):
    types = Database.types | {"caseless": "TEXT COLLATE NOCASE.NOACCENT"}

    def _insert(self, table, rows):
        """As text, since it takes a NaN of Python's for NULL."""
        texts = [[None if value is None else str(value) for value in row] for row in rows]
        self.connection.from_df(pd.DataFrame(texts, dtype=object)).create_view("texts")
        self.run(f"INSERT INTO {table} FROM texts")


class SQLite(Database):
    """It has neither decimals nor float32. Text keeps the digits of those."""

    types = Database.types | dict.fromkeys(["single", "decimal", "money"], "TEXT")
    types |= {"caseless": "TEXT COLLATE NOCASE", "any": ""}

    def _insert(self, table, rows):
        plain = (type(None), bool, int, float, bytes)
        super()._insert(
            table, [[v if type(v) in plain else _digits(v) for v in row] for row in rows]
        )


def _digits(value):
    return value if isinstance(value, str) else str(value)


class Postgres(Database):
    types = Database.types | {"caseless": "TEXT COLLATE caseless"}
    mark = "%s"

    def _insert(self, table, rows):
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row([None if value is None else str(value) for value in row])


class Spark(Database):
    types = Database.types | {"double": "DOUBLE", "text": "STRING"}
    types |= {"caseless": "STRING COLLATE UTF8_LCASE"}

    def run(self, statement):
        return self.connection.sql(statement)

    def _store(self, table, columns):
        rows = zip(*(values for _, values in columns.values()), strict=True)
        texts = pd.DataFrame(
            [[None if v is None else str(v) for v in row] for row in rows], dtype=object
        )
        frame = self.connection.createDataFrame(texts, ", ".join(f"c{at} STRING" for at in texts))
        typed = (
            f"CAST(c{at} AS {self.types[kind]}) AS {quoted(name, '`')}"
            for at, (name, (kind, _)) in enumerate(columns.items())
        )
        # Through a checkpoint, so that the query is compiled and not folded into constants.
        frame.selectExpr(*typed).localCheckpoint().createOrReplaceTempView(quoted(table, "`"))

    def result(self, query):
        frame = self.run(query)
        return self._frame(frame.collect(), frame.columns)


@contextmanager
def started(dialect, require):
    with {"duckdb": _duckdb, "sqlite": _sqlite, "postgres": _postgres, "spark": _spark}[dialect](
        require
    ) as database:
        yield database


@contextmanager
def _duckdb(require):
    import duckdb

    with duckdb.connect() as connection:
        yield DuckDB("duckdb", connection)


@contextmanager
def _sqlite(require):
    with closing(sqlite3.connect(":memory:")) as connection:
        yield SQLite("sqlite", connection)


@contextmanager
def _postgres(require):
    """A server that listens only on a socket in its own folder. It will not run as root."""
    require("psycopg", module=True)
    import psycopg

    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = (debian[-1] if debian else Path(require("initdb")).resolve()).parent
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="cmr-pg-") as folder:
        if owner:
            shutil.chown(folder, "nobody")

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **owner)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "--no-sync", "--auth=trust", "-U", "tests", "-E", "UTF8", "--locale=C.UTF-8")
        settings = f"-k {folder} -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", settings)
        try:
            place = {"host": folder, "user": "tests", "dbname": "postgres"}
            with psycopg.connect(**place, autocommit=True, prepare_threshold=None) as connection:
                connection.execute(
                    "CREATE COLLATION caseless "
                    "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
                )
                yield Postgres("postgres", connection)
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")


@contextmanager
def _spark(require):
    require("pyspark", module=True)
    require("java")
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.warehouse.dir": folder,
            "spark.sql.execution.arrow.pyspark.enabled": "true",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        }
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        try:
            yield Spark("spark", session)
        finally:
            session.stop()


def decisions(result, task="ok=yes"):
    """True, False or None for each row. An undecided row has its cause, and nothing else."""
    undecided = result["error"].notna()
    assert result[undecided].drop(columns="error").isna().all(axis=None)
    assert result[~undecided].drop(columns="error").notna().all(axis=None)
    return [
        None if value is None else {0: False, 1: True}[value] for value in result[f"task:{task}"]
    ]


def require_the_same(result, own):
    """Where the query decides, all its columns are those of `decide`."""
    own = own.drop(columns="row").reset_index(drop=True)
    assert list(result) == list(own)
    decided = result["error"].isna().to_numpy()
    assert own["error"][decided].isna().all(), own[decided & own["error"].notna()]
    for name in own.columns[:-1]:
        theirs, ours = result[name][decided].tolist(), own[name][decided].tolist()
        ours = [None if each is pd.NA else each for each in ours]
        is_chance = name.startswith(("probability:", "label_estimate:"))
        assert theirs == (pytest.approx(ours, abs=1e-5) if is_chance else ours), name
