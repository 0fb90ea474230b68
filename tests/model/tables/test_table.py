import csv
import io
from functools import partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_model.data.layout import Layout
from cmr_model.data.numbers import read_numbers
from cmr_model.data.quantities import plain
from cmr_model.data.sources import read_table
from cmr_model.data.spellings import identity, readings
from cmr_verify import InputError

CLEAN = 'age,job,loan\n31,"a, b",yes\n45,café,no\n52,none,no\n'
CELLS = {"age": ["31", "45", "52"], "job": ["a, b", "café", "none"], "loan": ["yes", "no", "no"]}
SEMICOLONS = "age;job;loan\n31;a, b;yes\n45;café;no\n52;none;no\n"


def cells(path, **layout):
    table = read_table(path, Layout(**layout))
    return {name: table.texts(name) for name in table.columns}


def numbers_of(table, name):
    return pd.Series(read_numbers(table, name).values, table.rows).dropna()


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "blank rows": "\n" + CLEAN.replace("\n45", "\n\n  \n,,\n45") + ",,\n\n",
    "spaces": ' age , job , loan \n 31 , "a, b" , yes\n45,\xa0café , no\n52 ,none,no \n',
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
    "unused column": SEMICOLONS.replace(";", ";;"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "title": "Loans\n\n" + CLEAN,
    "padded titles": "Loans,,\nas of May,,\n" + CLEAN,
    "title above semicolons": "Loans, all branches\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "joined files": CLEAN.replace("45,", "\ufeffage,job,loan\n45,"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(write, text):
    assert cells(write(text)) == CELLS


AMBIGUOUS = {
    "two headers": ("who,who,y\n" + CLEAN, "row 1, column 2", "--header-row 2", {"header_row": 2}),
    "footer": (CLEAN + "\n3 rows\n", "row 6, column 2", "--skip-row 6", {"skip_rows": (6,)}),
    "long row": (CLEAN + "9,c, d,no\n", "row 5, column 4", "--skip-row 5", {"skip_rows": (5,)}),
}


@pytest.mark.parametrize(("text", "place", "option", "layout"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_file_names_the_place_and_the_option_that_settles_it(
    write, text, place, option, layout
):
    with pytest.raises(InputError, match=place) as refusal:
        cells(write(text))
    assert option in refusal.value.hint
    assert cells(write(text), **layout) == CELLS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(write, encoding):
    path = write(CLEAN, encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        cells(path)
    assert cells(path, encoding=encoding) == CELLS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n,\n", "no rows of data"),
        ('a,b\n1,2\n3,"open\n5,6\n', "row 3: a quoted cell"),
        ('a,b\n1,"one\n2,"two\n3,x\n', "row 2: a quoted cell"),
        ("a,b,a\n1,2,3\n", 'row 1, column 3: the name "a" is that of column 1'),
        (b"PK\x03\x04rest", "workbook"),
    ],
)
def test_a_broken_file_is_refused(write, content, cause):
    with pytest.raises(InputError, match=cause):
        cells(write(content))


@pytest.mark.parametrize("layout", [{"delimiter": ";;"}, {"decimal": "'"}, {"encoding": "klingon"}])
def test_an_impossible_layout_is_refused(write, layout):
    with pytest.raises(InputError, match=next(iter(layout))):
        cells(write(CLEAN), **layout)


def test_rows_are_numbered_as_in_a_spreadsheet(write):
    assert list(read_table(write('\na,b\n1,"two\nlines"\n\n3,4\n')).rows) == [3, 5]


def test_unnamed_row_labels_get_a_name(write):
    assert cells(write(",a\n0,x\n1,y\n")) == {"column 1": ["0", "1"], "a": ["x", "y"]}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x,y\n1.234,a\n-.5,b\n1e3,c\n", [1.234, -0.5, 1000]),
        ("x,y\n1.234,a\n", [1.234]),
        ('x,y\n"9,349.42",a\n"1,234",b\n', [9349.42, 1234]),
        ("x;y\n12,5;a\n1.234;b\n9.349,42;c\n", [12.5, 1234, 9349.42]),
        ('x,y\n18.500,"1,2"\n', [18.5]),
        ("x;y\n9\xa0349,42;a\n\u22123;b\n\uff11\uff12;c\n", [9349.42, -3, 12]),
    ],
)
def test_numbers_are_read_by_the_decimal_mark_that_their_column_shows(write, text, numbers):
    assert numbers_of(read_table(write(text)), "x").tolist() == numbers


@pytest.mark.parametrize(
    "text",
    [
        "x;y\n7;a\n1,234;b\n",
        'x,y\n7,a\n"1,234",b\n',
        "x;y\n7;0,5\n1,234;b\n",
        "x;y\n7;0.5\n1,234;b\n",
    ],
)
def test_a_number_with_two_readings_needs_the_decimal_mark(write, text):
    with pytest.raises(InputError, match=r'(?s)row 3, column "x".*1234 or 1.234.*--decimal'):
        numbers_of(read_table(write(text)), "x")
    assert numbers_of(read_table(write(text), Layout(decimal=".")), "x").tolist() == [7, 1234]
    assert numbers_of(read_table(write(text), Layout(decimal=",")), "x").tolist() == [7, 1.234]


@pytest.mark.parametrize("order", ["xy", "yx"])
@pytest.mark.parametrize("row", ['3,"900,5"', '"900,5",3'])
def test_a_decimal_comma_among_the_numbers_read_makes_a_point_ambiguous(write, row, order):
    path = write(f"x,y\n18.500,900\n{row}\n")
    with pytest.raises(InputError, match=r'(?s)row 2, column "x".*18.5 or 18500.*900,5.*--decimal'):
        list(map(partial(numbers_of, read_table(path)), order))
    assert numbers_of(read_table(path, Layout(decimal=",")), "x")[2] == 18500


def test_a_code_for_missing_is_never_read_as_a_number(write):
    with pytest.raises(InputError, match=r'(?s)row 3, column "x".*--missing "-999.000"'):
        numbers_of(read_table(write("x,y\n1.5,a\n-999.000,b\n"), Layout(missing=("-999",))), "x")


@pytest.mark.parametrize("cell", ["inf", "1e999", "#DIV/0!", "about 3", "1_000", "1.2.3", "-"])
def test_a_cell_that_is_no_number_is_refused_until_it_is_declared_missing(write, cell):
    path = write(f"x,y\n1,a\n{cell},b\n")
    with pytest.raises(InputError, match=r'(?s)row 3, column "x".*--missing'):
        numbers_of(read_table(path), "x")
    assert numbers_of(read_table(path, Layout(missing=(cell,))), "x").to_dict() == {2: 1}


def test_a_numeric_code_for_missing_matches_any_spelling_of_that_number_and_no_word(write):
    table = read_table(write("x,y\n0.0,no\n3,yes\n"), Layout(missing=("0",)))
    assert tuple(table.texts(name, table.values(name).present) for name in "xy") == (
        ["3"],
        ["no", "yes"],
    )


def test_spellings_of_one_category_are_equal_and_codes_are_not():
    for alike in (["2", "2.0", "2,00"], ["yes", "TRUE", "1"], ["Self  made", "self made."]):
        assert len(set(map(identity, alike))) == 1
    codes = ["a", "A", "y", "1", "10", "01", "1e0", "1.000", "1.1", "1.10", "mW", "MW", "none"]
    assert len(set(map(identity, codes))) == len(codes)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_in_a_name_reads_back_exactly(number):
    assert readings(plain(number))["."] == number


@settings(max_examples=60)
@given(
    rows=st.lists(
        st.tuples(*[st.from_regex(r'x[a-c,;"\n\t]{0,4}x', fullmatch=True)] * 2), min_size=1
    ),
    delimiter=st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_saves_reads_back(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("p", "q"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert list(zip(*cells(path).values(), strict=True)) == rows
