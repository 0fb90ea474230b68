"""Files as people have them: read as meant, or with a message that names the cause."""

import pytest

from cmr_model.data import files
from cmr_verify import InputError
from tests.model.tables.helpers import FAULTS, column, decide, learn, true


@pytest.mark.parametrize(
    ("file", "choices", "message"),
    [
        ("no-header.csv", {"targets": ("low",)}, r"(?s)the header looks like data.*--columns"),
        ("thousands.csv", {}, '"1.279.500" in column "v" has points between thousands'),
        ("name-clash.csv", {}, 'the columns "has" and "has=no" both give'),
        ("no-positive.csv", {"cuts": ("y=100",)}, 'no row is positive for "y>=100"'),
        ("no-positive.csv", {"cuts": ("y=1",)}, 'every row is positive for "y>=1"'),
        ("ticket.csv", {}, '--ignore "Ticket"'),
    ],
)
def test_a_refusal_names_its_cause(file, choices, message):
    with pytest.raises(InputError, match=message):
        learn(FAULTS / file, **choices)


def test_one_cut_of_the_target_that_no_row_reaches_is_pointed_out():
    problem = learn(FAULTS / "no-positive.csv", cuts=("y=5,100",))
    assert problem.notes == ('no row is positive for "y>=100"',)


@pytest.mark.parametrize("name", ["", "Unnamed: 0"])
def test_row_labels_are_left_out_though_they_repeat(write, name):
    problem = learn(write(name + (FAULTS / "repeated-index.csv").read_text()))
    assert problem.vocabulary.concepts == ("a",) and "row labels" in problem.notes[0]


def test_a_category_that_is_spelt_like_a_missing_value_can_be_kept(write):
    (note,) = learn(FAULTS / "region-na.csv").notes
    assert '"NA"' in note and '"region"' in note and '--not-missing "NA"' in note
    kept = learn(FAULTS / "region-na.csv", {"not_missing": "NA"})
    assert (true(kept)[:2], kept.notes) == ([{"region=NA"}, {"region=missing"}], ())
    assert true(kept, decide(kept, write("region\nNA\n")).samples) == [{"region=NA"}]
    assert '--not-missing "NA"' in learn(write("x,y\n1,NA\n2,EU\n3,US\n")).notes[0]


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["-1", "+1", "1"], "1"),
        (["-1", "1", "1.0"], "+1"),
        (["0.000e+00", "1.000000e+00", "1"], "1"),
        (["0.25", "0.50", "0.50"], ".5"),
        (["N", "Y", "Y"], "yes"),
    ],
)
def test_labels_match_by_value(labels, positive):
    problem = learn([{"x": at, "y": y} for at, y in enumerate(labels)], positive=positive)
    assert problem.train.tasks.tolist() == [[0], [1], [1]]


def test_plus_one_is_one():
    assert learn(FAULTS / "plus-one.csv", positive="1").train.tasks.tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("cells", "concept", "note"),
    [
        (["2", "3", "4", "5more"] * 5, "x=5more", "not as numbers, since it has 5more"),
        (["5", "12", "30", "07"], "x=07", "not as numbers, since it has 07"),
        (["1.5", "2.5", "7", *"----"], "x=-", "not as numbers, since it has -"),
        (["5 kg", "6 kg"], "x=5 kg", "not as numbers, since it has 5 kg"),
        (["yes", "no"] * 10 + ["yse"], "x=yse", "not as yes or no, since it has yse"),
        (["0", "1"] * 99 + ["11"], "x>=11", "not as yes or no, since it has 11"),
    ],
)
def test_a_column_never_changes_its_kind_silently(cells, concept, note):
    problem = learn(column(cells))
    assert concept in problem.vocabulary.concepts and note in problem.notes[0]


def test_a_rare_word_among_few_numbers_is_no_category():
    with pytest.raises(InputError, match='row 31, column "x": "5more" is not a finite number'):
        learn(column(["2", "3", "4"] * 10 + ["5more"]))


def test_a_control_character_in_a_category_is_refused_with_its_place():
    with pytest.raises(InputError, match=r'row 2, column "x".*control character'):
        learn(column(["red", "\x1b[32mgreen"]))


def test_the_cars_of_uci(shared):
    problem = learn(shared / "data/tables/car.csv.gz", targets=("class",))
    assert {"doors=5more", "persons=more"} <= set(problem.vocabulary.concepts)


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("39,clerk,low\n50,smith,high\n", {}),
        ("age,job,y\n39,clerk,low\n50,smith,high\n", {}),
        ("V1,V2,V3\n39,clerk,low\n50,smith,high\n", {"header_row": 1}),
    ],
)
def test_columns_can_be_named(write, text, layout):
    problem = learn(write(text), {"column_names": "age,job,y", **layout})
    assert true(problem) == [{"job=clerk"}, {"age>=50", "job=smith"}]


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("x,x,p\nx,o,p\no,x,n\n", {}, "looks like data"),
        ("5.1,3.5,0\n4.9,3.0,1\n", {}, "looks like data"),
        ("x,y\nr1,1,a\nr2,2,b\n", {}, "the header has 2 names, and most rows have 3 cells"),
        ("x,z,y\n1,a\n2,b\n", {}, "the header has 3 names, and most rows have 2 cells"),
        ("x,y\n1;a\n2;b\n", {"delimiter": ","}, "(?s)most rows have 1 cell.*--delimiter"),
        ("1,2,a\n3,4,b\n", {"column_names": "x,y"}, "--columns: .*2 names.*3 cells"),
    ],
)
def test_a_header_that_does_not_fit_its_rows_is_named_as_the_cause(write, text, layout, message):
    with pytest.raises(InputError, match=message):
        learn(write(text), layout)


@pytest.mark.parametrize("text", ["0,1\n0,1\n1,0\n", "2019,2020,1\n5,6,a\n7,8,b\n"])
def test_numbers_may_be_names(write, text):
    assert len(learn(write(text), {"header_row": 1}, targets=("1",)).train) == 2
    assert len(learn(write("0,1,2\n0,1,2\n1,0,3\n"), targets=("2",)).train) == 2


def test_an_empty_row_is_decided_as_missing(write):
    problem = learn(FAULTS / "empty-row/train.csv")
    samples = decide(problem, FAULTS / "empty-row/new.csv").samples
    assert samples.rows.tolist() == [2, 3, 4]
    assert true(problem, samples)[1] == {"v=missing", "u=missing"}
    stored = problem.preprocessing, problem.vocabulary
    assert len(files.load_examples(FAULTS / "empty-row/new.csv", *stored)[0]) == 3
    labelled, notes = files.load_examples(write("v,u,y\n,,\n1,p,0\n,,\n"), *stored)
    assert (len(labelled), notes) == (1, ("left out for being empty: row 2",))


def test_in_a_single_column_an_empty_line_is_an_empty_cell(write):
    samples, _, undecided = decide(learn(column([1, 2])), write('x\n1\n\n""\n2\n\n'))
    assert (samples.rows.tolist(), list(undecided)) == ([2, 5], [3, 4])


def test_each_row_with_a_bad_cell_is_named_and_the_others_are_read(write):
    problem = learn(write("fare,o,kind,y\n5,0,a,0\n50,1,b,1\n"))
    text = "fare,o,kind\n50,1,new\n,1,a\nten,0,a\n5,maybe,a\n,,\n5,0,b\n"
    samples, _, undecided = decide(problem, write(text))
    assert true(problem, samples) == [{"fare>=50", "o"}, {"kind=b"}]
    assert (samples.rows.tolist(), list(undecided)) == ([2, 7], [3, 4, 5, 6])
    assert '"fare": "ten" is not' in undecided[4] and '"o": "maybe" is' in undecided[5]
    assert samples.raw.numbers["fare"].tolist() == [50, 5]
    assert samples.raw.unseen["kind"].tolist() == [True, False]


@pytest.mark.parametrize("text", ["o\n1\n0\n", "fare,o,kind\nten,1,new\n50,0,\n"])
def test_a_column_that_is_not_needed_may_be_absent_or_bad(write, text):
    problem = learn(write("fare,o,kind,y\n5,0,a,0\n50,1,b,1\n"))
    samples, notes, undecided = decide(problem, write(text), needed={"o"})
    assert (["o" in row for row in true(problem, samples)], notes, undecided) == ([1, 0], [], {})


@pytest.mark.parametrize(
    ("cells", "concepts", "note"),
    [
        (["yes", "no", "Y"], ("x",), ""),
        (["yes", "no", "Y", "N", "maybe"], ("x=no", "x=yes", "x=maybe"), "Y as yes"),
        (["0", "1", "T"], ("x=0", "x=1", "x=T"), "keeps apart '1' and 'T'"),
        (["a-b", "A b", "c"], ("x=A b", "x=a-b", "x=c"), "keeps apart 'A b' and 'a-b'"),
        (["paid", "paid\u200b"], ("x=paid", "x=paid\u200b"), "'paid' and 'paid\\u200b'"),
        (["A", "A-", "f", "n"], ("x=A", "x=A-", "x=f", "x=n"), ""),
    ],
)
def test_spellings_are_joined_or_said_to_be_apart(cells, concepts, note):
    problem = learn(column(cells * 14))
    said = " ".join(text for text in problem.notes if "give the target away" not in text)
    assert problem.vocabulary.concepts == concepts
    assert note in said if note else not said


def test_a_letter_is_the_class_that_it_spells():
    rows = [{"x": at % 2, "y": y} for at, y in enumerate(["yes", "no", "Y"] * 4)]
    assert learn(rows, positive="yes").train.tasks.sum() == 8


@pytest.mark.parametrize("cell", ["10⁴", "17₂", "①"])
def test_a_raised_digit_is_no_digit(cell):
    assert list(decide(learn(column([*range(15)] * 2)), column([cell, "\uff11\uff17"]))[2]) == [1]


def test_half_a_character_is_no_missing_value():
    problem = learn(column(["a", "b", None] * 4))
    assert true(problem, decide(problem, column(["\ud800"]))[0]) == [set()]
