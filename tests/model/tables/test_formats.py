"""One table in every format, and what each format can get wrong."""

import bz2
import gzip
import io
import json
import lzma
import random
import sys
import zipfile
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from cmr_model import load, train
from cmr_model.api import rows as chunking
from cmr_model.data.formats import delimited, streams
from cmr_model.data.layout import Layout
from cmr_model.data.sources import read_parts, read_table
from cmr_verify import InputError
from tests.model.tables.helpers import FAULTS, decide, learn

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
POLICY = "applied - opened < 180 | waited > 20 -> ok != yes\n"


def cells(source, **layout):
    table = read_table(source, Layout(**layout))
    return {name: table.texts(name) for name in table.columns}


@pytest.fixture(scope="module")
def loans():
    draw, size = np.random.default_rng(0), 120
    opened = pd.Timestamp("2022-01-01") + pd.to_timedelta(draw.integers(0, 400, size), "D")
    frame = pd.DataFrame(
        {
            "key": np.arange(size) + 2**40,
            "age": pd.array(draw.integers(18, 80, size), "Int64"),
            "debt": draw.integers(0, 90_000, size) / 100,
            "job": draw.choice(["cook", 'the "chef", Curaçao', "=clerk"], size),
            "owns": draw.random(size) < 0.5,
            "opened": opened,
            "applied": opened + pd.to_timedelta(draw.integers(100, 900, size), "D"),
            "waited": pd.to_timedelta(draw.integers(0, 24 * 24, size), "h"),
        }
    )
    frame.loc[::17, "age"] = None
    return frame.assign(ok=np.where((frame["debt"] < 500) & (frame["job"] != "cook"), "yes", "no"))


def as_parts(frame, path):
    for at, start in enumerate(range(0, len(frame), 10)):
        (path / "batch=1").mkdir(parents=True, exist_ok=True)
        frame[start : start + 10].to_parquet(path / f"batch=1/part-{at}.parquet")
    (path / "_SUCCESS").touch()


def as_sheet(frame, path):
    sheet = (book := Workbook()).active
    for row in [["Loans"], [], list(frame), *frame.astype(object).to_numpy()]:
        sheet.append([None if pd.isna(each) else each for each in row])
    for cell in sheet["D"]:
        cell.data_type = "s"
    book.create_sheet("Empty")
    book.save(path)


def packed(opening):
    def save(frame, path):
        with opening(path) as file:
            file.write(frame.to_csv(index=False).encode())

    return save


def as_zip(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("loans.csv", frame.to_csv(index=False))


def as_lines(frame, path):
    frame.to_json(path, orient="records", lines=True, date_format="iso")


SAVERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False
    ),
    "t.csv.gz": packed(lambda path: gzip.open(path, "wb")),  # noqa: SIM115
    "t.csv.bz2": packed(lambda path: bz2.open(path, "wb")),  # noqa: SIM115
    "t.csv.xz": packed(lambda path: lzma.open(path, "wb")),  # noqa: SIM115
    "t.csv.zst": packed(lambda path: pa.output_stream(path, compression="zstd")),
    "t.zip": as_zip,
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "parts": as_parts,
    "t.xlsx": as_sheet,
    "t.jsonl": as_lines,
    "t.ndjson.gz": as_lines,
}


@pytest.fixture(scope="module")
def run(loans, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    (folder / "p.prop").write_text(POLICY)
    train(loans, "ok", positive="yes", enforce=folder / "p.prop", out=folder / "run")
    return folder / "run"


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_rulebook_and_decisions(loans, run, name, tmp_path):
    SAVERS[name](loans, path := tmp_path / name)
    model = load(run)
    assert model.decide(path).drop(columns="row").equals(model.decide(loans).drop(columns="row"))
    if "csv." not in name:
        again = train(path, "ok", positive="yes", enforce=run.parent / "p.prop")
        # The metadata have a hash of the schema, which says how the file was written.
        assert (
            replace(again.rulebook, metadata={}).dumps()
            == replace(model.rulebook, metadata={}).dumps()
        )


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx", "t.jsonl"])
def test_standard_input_and_parts(loans, name, tmp_path, monkeypatch):
    SAVERS[name](loans, path := tmp_path / name)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    form = {"xlsx": "excel"}.get(path.suffix[1:], path.suffix[1:])
    parts = list(read_parts("-", Layout(input_format=form), 200))
    assert len(parts) > 3
    assert [text for part in parts for text in part.texts("job")] == loans["job"].tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_output_is_whole_or_is_not_there(loans, run, suffix, command, tmp_path, monkeypatch):
    monkeypatch.setattr(chunking, "CELLS", 200)
    output, source = tmp_path / f"said.{suffix}", tmp_path / "t.parquet"
    loans.assign(debt=loans["debt"].where(loans.index != 40)).to_parquet(source)
    command("predict", run, source, "--output", output, "--id", "key", status=2)
    said = getattr(pd, f"read_{suffix}")(output)
    assert said["key"].tolist() == loans["key"].tolist()
    assert said["error"].notna().tolist() == [at == 40 for at in range(120)]
    expected = load(run).predict(loans).tasks[:, 0]
    assert said["task:ok=yes"].dropna().tolist() == np.delete(expected, 40).tolist()

    before, broken = output.read_bytes(), tmp_path / "broken.csv"
    broken.write_text(loans.to_csv(index=False) * 20 + '1,"open')
    monkeypatch.setattr(streams, "_BLOCK", 5000)
    command("predict", run, broken, "--output", output, status=2)
    assert output.read_bytes() == before and len(list(tmp_path.iterdir())) == 3
    command("predict", run, source, "--output", output, status=2)
    assert output.read_bytes() != before
    for taken in (source, broken):
        assert "overwrite" in command("predict", run, source, "--output", taken, status=2).err


def test_only_the_wanted_columns_of_parquet_are_read(tmp_path):
    pq.write_table(pa.table({"Net pay": [1], "b": [2], "net_pay": [3]}), path := tmp_path / "t.pq")
    for wanted, read in ((["net-pay"], 2), (["b", "absent"], 3)):
        assert len(next(read_parts(path, Layout(), 10, wanted=wanted)).columns) == read


def test_a_folder_is_known_again_as_the_training_data(loans, command, tmp_path):
    as_parts(loans, parts := tmp_path / "parts")
    command("train", parts, "--target", "ok", "--out", tmp_path / "run")
    said = command("predict", tmp_path / "run", parts, "--held-out", "--format", "csv").out
    assert len(said.splitlines()) == 1 + 24


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: pq.write_table(pa.table({"x": [1]}), folder / "z.parquet"), "differ in"),
        (lambda folder: (folder / "_delta_log").mkdir(), "deleted rows"),
        (lambda folder: (folder / "z.parquet").write_text("cut sh"), "as Parquet"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(loans, tmp_path, change, message):
    as_parts(loans[:20], tmp_path)
    change(tmp_path)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def workbook(path, *rows, formats=()):
    sheet = (book := Workbook()).active
    for row in rows:
        sheet.append(row)
    for cell, style in zip(sheet[2], formats, strict=False):
        cell.number_format = style
    book.save(path)
    return book


def test_a_cell_of_a_sheet_means_what_it_shows(tmp_path):
    row = [0.089, 2134, 0.1 + 0.2, 1050.5, datetime(2024, 2, 29), timedelta(hours=36), True]
    formats = ["0.00%", "00000", "General", '"$"#,##0']
    workbook(path := tmp_path / "t.xlsx", list("abcdefg"), row, formats=formats)
    shown = ["8.9%", "02134", "0.3", "1050.5 $", "2024-02-29", "1 days 12:00:00", "True"]
    assert [texts[0] for texts in cells(path).values()] == shown


def test_merged_cells_and_currencies_in_letters_are_read_as_they_show(tmp_path):
    formats = ["#,##0\\ [$HUF]", '"USD" 0', "[$kr.-406] 0", "[$-409]0"]
    book = workbook(
        path := tmp_path / "t.xlsx", list("abcd"), [1, 2, 3, 400], [5, 6, 7], formats=formats
    )
    book.active.merge_cells("D2:D3")
    book.save(path)
    assert list(cells(path).values()) == [
        ["1 HUF", "5"],
        ["2 USD", "6"],
        ["3 kr", "7"],
        ["400"] * 2,
    ]


def test_a_part_is_known_whatever_it_is_called(tmp_path):
    for at, name in enumerate(["000001_0", "5.parquet.gzip", "6.snappy"]):
        pq.write_table(pa.table({"x": [at]}), tmp_path / name)
    (tmp_path / "README").write_text("notes")
    assert cells(tmp_path) == {"x": ["0", "1", "2"]}


def test_a_table_may_stand_anywhere_on_its_sheet(tmp_path):
    rows = [[None, "Title"], [], [None, "a", "b"], [None, 1, 2], [], [None, 3, 4]]
    workbook(path := tmp_path / "t.xlsx", *rows)
    table = read_table(path, blank=True)
    assert (list(table.columns), table.rows.tolist()) == (["a", "b"], [4, 6])


def test_what_a_workbook_leaves_open_is_refused(tmp_path):
    workbook(path := tmp_path / "t.xlsx", ["a", "b"], [1, "=A2*2"])
    with pytest.raises(InputError, match="row 2, column 2: the formula has no stored result"):
        read_table(path)
    book = workbook(path, ["a", "b"], [1, 2])
    other = book.create_sheet("Other")
    other.append(["c", "d"])
    book.save(path)
    assert cells(path) == {"a": ["1"], "b": ["2"]}
    other.append([3, 4])
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read_table(path)
    assert cells(path, sheet="Other") == {"c": ["3"], "d": ["4"]}
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="as a workbook"):
        read_table(path)


def test_json_keeps_its_digits_and_may_leave_a_blank_out(write):
    problem = learn({"income": [1, None, 3, 4], "b": list("uuvv"), "y": [0, 1, 1, 0]})
    lines = ['{"income": 2.99999999999999999999, "b": "u"}', "", '{"b": "u"}']
    lines += ['{"incme": 4, "b": "v"}']
    samples, _, undecided = decide(problem, write("\n".join(lines), "t.jsonl"))
    assert samples.rows.tolist() == [1, 3] and list(undecided) == [4]
    assert samples.inputs[:, :3].tolist() == [[0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": 1, "a": 2}', "line 2: .*repeated"),
        ('{"a": 1}\n{"a": ', "line 2: not valid"),
        (json.dumps([{"a": 1}]), "line 1: this is no object"),
        ('{"a": [1], "y": 1}\n{"a": [], "y": 0}', 'lists or records(.|\n)*--ignore "a"'),
    ],
)
def test_broken_json_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        learn(write(text, "t.jsonl"))


def test_a_column_of_lists_can_be_ignored():
    frame = {"a": [[1], [2]], "b": [0, 1], "y": [0, 1]}
    for source in (pd.DataFrame(frame), pa.table(frame)):
        assert learn(source, ignore=("a",)).vocabulary.concepts == ("b",)


@pytest.mark.parametrize(
    ("name", "quoting", "job"),
    [
        ("backslash-quotes.csv", "backslash", 'the "head" cook'),
        ("leading-quote.tsv", "none", '"head" cook'),
    ],
)
def test_other_quoting_has_an_option(name, quoting, job):
    with pytest.raises(InputError, match=f"--quoting {quoting}"):
        read_table(FAULTS / name)
    assert cells(FAULTS / name, quoting=quoting)["job"][1] == job


def test_stray_quotes_never_swallow_rows(write):
    path = write('age,job,ok\n20,"cook,no\n21,clerk,no\n22,over 6",yes\n23,cook,no\n')
    with pytest.raises(InputError, match=r"(?s)row 2: .*--quoting none.*--quoting doubled"):
        read_table(path)
    assert cells(path, quoting="none")["age"] == ["20", "21", "22", "23"]
    assert cells(path, quoting="doubled")["age"] == ["20", "23"]


def test_empty_rows_at_the_end_are_no_rows(write, monkeypatch):
    assert read_table(FAULTS / "plain-new.csv", blank=True).rows.tolist() == [2]
    path = write("a,b\n1,2\n" + ",\n" * 7 + "3,4\n" + ",\n" * 7)
    assert [n for part in read_parts(path, Layout(), 4) for n in part.rows] == list(range(2, 11))


@pytest.mark.parametrize("seed", range(4))
def test_arrow_reads_a_block_as_the_strict_parser_does(write, monkeypatch, seed):
    draw, taken = random.Random(seed), []
    usual, odd = (
        ["x", "1", "", "é", '"a,b"', '"a""b"', "NA"],
        ['"', ' "q"', '"q" ', "\n", ",", '5"', '"l\nm"'],
    )
    monkeypatch.setattr(delimited, "SAMPLE", 1)
    monkeypatch.setattr(streams, "_BLOCK", 40)
    regular = delimited._Parser._regular

    def outcome(path, shortcut):
        monkeypatch.setattr(delimited._Parser, "_regular", shortcut)
        try:
            table = read_table(path, Layout(",", skip_rows=(120,)), blank=True, lenient=True)
        except InputError as error:
            return error.message
        return table.rows.tolist(), table.ragged, [table.texts(name) for name in table.columns]

    def counted(*arguments):
        taken.append(grid := regular(*arguments))
        return grid

    for _ in range(12):
        rows = [
            ",".join(draw.choice(odd if draw.random() < 0.03 else usual) for _ in range(3))
            for _ in range(30)
        ]
        path = write("a,b,c\n" + "1,2,3\n" * 110 + "\n".join(rows))
        assert outcome(path, counted) == outcome(path, lambda *_: None)
    assert any(taken) and None in taken


def test_a_title_is_skipped_only_beyond_doubt(write):
    assert list(cells(write("Report\nname,age\nann,31\nbob,45\n"))) == ["name", "age"]
    for text in ("label\nann,cook\nbob,clerk\ncy,judge\n", "x\nann,31\nbob,45\n"):
        with pytest.raises(InputError, match="row 1"):
            read_table(write(text), Layout(","))
