"""From a table to concepts and tasks, in training and afterwards."""

import math

import pytest
import torch

from cmr_model import Reasoner
from cmr_model.data import files
from cmr_model.data.choices import Choices
from cmr_model.data.schema import Schema
from cmr_verify import Group, InputError, Rule, Rulebook, Task, check
from tests.model.toys import tensors

load_examples, load_problem = tensors(files.load_examples), tensors(files.load_problem)

LOANS = """\
age,job,owner,loan
20,none,0,no
30,paid,1,yes
?,paid,0,no
50,,1,yes
"""
CHOICES = Choices(("loan",), positive="yes", cuts=("age=45,25",))


def true_names(names, labels):
    return [{name for name, value in zip(names, row, strict=True) if value == 1} for row in labels]


def table(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def loans(write):
    return load_problem(write(LOANS, "loans.csv"), CHOICES)


@pytest.fixture
def read(write, loans):
    return lambda text: load_examples(write(text), loans.preprocessing, loans.vocabulary)


def test_columns_become_concepts_and_groups(loans):
    assert loans.vocabulary.groups == (
        Group("age", "ordered", ("age>=25", "age>=45"), "age=missing"),
        Group("job", "at_most_one", ("job=none", "job=paid", "job=missing")),
    )
    assert true_names(loans.vocabulary.concepts, loans.train.inputs) == [
        {"job=none"},
        {"age>=25", "job=paid", "owner"},
        {"age=missing", "job=paid"},
        {"age>=25", "age>=45", "job=missing", "owner"},
    ]
    assert (loans.vocabulary.tasks, loans.vocabulary.exclusive) == (("loan=yes",), False)
    assert loans.train.tasks.tolist() == [[0], [1], [0], [1]]
    assert (loans.train.rows.tolist(), loans.encoder, loans.notes) == ([2, 3, 4, 5], None, ())


def test_other_spellings_give_the_same_problem(write, loans):
    text = "age;job;owner;loan\n20,0;none;No;FALSE\n30;paid;TRUE;TRUE\n;paid;no;0\n5e1;NA;yes;1\n"
    other = load_problem(write(text), CHOICES)
    assert other.vocabulary == loans.vocabulary
    assert torch.equal(other.train.inputs, loans.train.inputs)
    assert torch.equal(other.train.tasks, loans.train.tasks)


@pytest.mark.parametrize(
    ("values", "concepts"),
    [
        ("Y N y", ["x"]),
        ("1 0 ?", ["x", "x=missing"]),
        ("n f n", ["x=f", "x=n"]),
        ("a A a", ["x=A", "x=a"]),
        ("Male male Female Male", ["x=Female", "x=Male"]),
        ("3 1 2.0 2", ["x>=2", "x>=3"]),
        ("0.00005 0", ["x>=0.00005"]),
        ("007 12 007", ["x=007", "x=12"]),
        ("01 1 001", ["x=001", "x=01", "x=1"]),
        ("mW MW", ["x=mW", "x=MW"]),
        ("1.0 0.0", ["x"]),
        ("None some", ["x=None", "x=some"]),
        ("x ?", ["x=x", "x=missing"]),
    ],
)
def test_the_kind_of_a_column_is_guessed(write, values, concepts):
    cells = values.split()
    path = write(table(x=cells, y=[i % 2 for i in range(len(cells))]))
    assert list(load_problem(path, Choices(("y",))).vocabulary.concepts) == concepts


def test_an_ignored_column_does_not_change_the_numbers(write):
    path = write(table(x=["1.000", "2.000", "3.000"], tags=['"1,2"'] * 3, y="aba"))
    problem = load_problem(path, Choices(("y",), ignore=("tags",)))
    assert problem.vocabulary.concepts == ("x>=2", "x>=3")


@pytest.mark.parametrize("codes", [("1.1", "1.10"), ("MB", "Mb"), ("1", "yes")])
def test_categorical_keeps_every_spelling_apart(write, codes):
    problem = load_problem(write(table(x=codes, y="ab")), Choices(("y",), categorical=("x",)))
    names = true_names(problem.vocabulary.concepts, problem.train.inputs)
    assert names == [{f"x={code}"} for code in codes]


@pytest.mark.parametrize("cell", ["7", "7e0", "7.0", "mb"])
def test_a_cell_that_only_resembles_a_code_is_unseen(write, cell):
    path = write(table(x=["007", "008", "MB", "Mb"], y="abab"))
    problem = load_problem(path, Choices(("y",), categorical=("x",)))
    examples, (note,) = load_examples(
        write(f"x,z\n{cell},0\n"), problem.preprocessing, problem.vocabulary
    )
    assert not examples.inputs.any() and f"not seen in training ({cell})" in note


def test_repeated_cuts_add_up(write):
    problem = load_problem(write(LOANS), Choices(("loan",), cuts=("age=40", "Age=25,40")))
    assert problem.vocabulary.groups[0].concepts == ("age>=25", "age>=40")


def test_the_group_tells_the_verifier_that_a_missing_number_reaches_no_cut(write, loans):
    names, task = loans.vocabulary, Task("loan=yes", [Rule(1, positive=("age>=45",))])
    rulebook = Rulebook(names.concepts, [task], names.groups)
    claim = 'property: "age=missing" -> !"loan=yes"\n'
    assert check(rulebook, write(claim, "bare.prop")).ok
    assumed = 'assume: "age=missing" -> !"age>=25"\n' + claim
    assert check(rulebook, write(assumed, "assumed.prop")).ok


def test_cuts_are_round_quantiles_that_do_not_depend_on_the_target(write):
    x = [round(i * 0.8 + 0.013, 3) for i in range(1000)]
    for y in ([i % 2 for i in range(1000)], [int(i > 333) for i in range(1000)]):
        problem = load_problem(write(table(x=x, y=y)), Choices(("y",)))
        assert problem.vocabulary.concepts == tuple(f"x>={cut}00" for cut in range(1, 8))


def test_without_a_positive_value_each_class_is_a_task(write):
    path = write(table(x="abab", y=[10, 2, "2.0", 10]))
    problem = load_problem(path, Choices(("y",)))
    assert (problem.vocabulary.tasks, problem.vocabulary.exclusive) == (("y=2", "y=10"), True)
    assert problem.train.tasks.argmax(1).tolist() == [1, 0, 0, 1]
    cut = load_problem(path, Choices(("y",), cuts=("y=5",)))
    assert (cut.vocabulary.tasks, cut.train.tasks[:, 0].tolist()) == (("y>=5",), [1, 0, 0, 1])


def test_a_row_without_a_target_shapes_nothing(write, loans):
    problem = load_problem(write(LOANS + "Total,,2,\n"), CHOICES)
    assert problem.vocabulary == loans.vocabulary
    assert problem.notes == ("left out for want of a target: row 6",)


def test_ids_dates_and_constants_are_left_out_and_a_leak_is_pointed_out(write):
    n = range(60)
    columns = {
        "name": [f"person {i}" for i in n],
        "counter": [(7 * i) % 60 for i in n],
        "user_id": [(i * 7919) % 1009 for i in n],
        "since": [f"2020-01-0{1 + i % 3}" for i in n],
        "site": ["here"] * 60,
        "paid": [(i * 7919) % 1009 for i in n],
        "fee": [i % 2 * 100 + i % 7 for i in n],
        "verdict": ["ab"[i % 2] for i in n],
        "y": [i % 2 for i in n],
    }
    problem = load_problem(write(table(**columns)), Choices(("y",)))
    assert [group.name for group in problem.vocabulary.groups] == ["paid", "fee", "verdict"]
    said = {note.split('"')[1]: note for note in problem.notes}
    assert all("is left out" in said.pop(name) for name in list(columns)[:5])
    assert list(said) == ["fee", "verdict"]
    assert all("away" in note and "100.0%" in note and "--ignore" in note for note in said.values())


def test_a_class_that_occurs_once_is_pointed_out(write):
    problem = load_problem(write(LOANS + "40,paid,1,yse\n"), CHOICES)
    assert problem.notes == ('the target "loan" has classes that occur once: "yse" (row 6)',)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"targets": ()}, "pass --target"),
        ({"targets": ("laon",)}, 'did you mean "loan"'),
        ({"positive": "maybe"}, "its values are no, yes"),
        ({"ignore": ("loan",)}, "both --target and --ignore"),
        ({"ignore": ("age,job", "own*")}, "no column left"),
        ({"cuts": ("age=old",)}, "cannot read --cut"),
        ({"cuts": ("age=1,000",)}, "no commas inside a number"),
        ({"cuts": ("job=3",)}, 'row 2, column "job"'),
        ({"concepts": ("age", "job", "owner")}, "no input column"),
        ({"text": ("job",)}, "--concepts"),
        ({"encoder": "any"}, "--text or --image"),
    ],
)
def test_choices_that_cannot_be_met_are_refused(write, choices, message):
    with pytest.raises(InputError, match=message):
        load_problem(write(LOANS), Choices(**{"targets": ("loan",), **choices}))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (["years", *range(29)], "ab" * 15, "--skip-row 2"),
        ([f"{i}.50 kg" for i in range(30)], "ab" * 15, 'row 2, column "x".*unit'),
        ("ab" * 101, [f"c{i % 101}" for i in range(202)], "limit of 100"),
        ("ab" * 15, range(30), '--cut "y=NUMBER"'),
        ("ab", "aa", "needs two values"),
    ],
)
def test_a_column_that_could_be_several_things_is_refused(write, x, y, message):
    with pytest.raises(InputError, match=message):
        load_problem(write(table(x=x, y=y)), Choices(("y",)))


def test_new_rows_need_no_target_and_may_be_arranged_otherwise(read, loans):
    examples, notes = read("Owner,extra,JOB,Age\nyes,?,PAID,45\n")
    expected = {"age>=25", "age>=45", "job=paid", "owner"}
    assert true_names(loans.vocabulary.concepts, examples.inputs) == [expected]
    assert examples.tasks.isnan().all()
    assert notes == ('column "job" reads the spelling PAID as paid',)


def test_an_unseen_category_keeps_its_group_and_is_reported(read, loans):
    examples, (note,) = read("age,job,owner\n20,retired,0\n")
    assert not examples.inputs.any()
    assert "retired" in note and "row 2" in note
    model = Reasoner.for_problem(loans, epochs=1).fit(loans.train)
    assert not model.predict(examples).concepts.any()
    assert model.rulebook.admits(set())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,job,owner\n20,none,\n", 'row 2, column "owner": the value is missing'),
        ("age,job,owner\n20,none,2\n", 'row 2, column "owner": "2" is neither true nor false'),
        ("age,job\n20,none\n", 'no column "owner"'),
        ("age,Age,job,owner\n20,50,none,0\n", '"age" may be any of age, Age'),
        ("age,job,owner,LOAN,Loan\n20,none,0,no,yes\n", '"loan" may be any of LOAN, Loan'),
        ("age,job,owner,loan\n20,none,0,yes (manual)\n", 'row 2, column "loan".*not among'),
    ],
)
def test_new_rows_never_get_a_silent_zero(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_one_header_does_not_stand_in_for_two_columns(write):
    problem = load_problem(write("x,X,y\n0,1,a\n1,0,b\n"), Choices(("y",)))
    with pytest.raises(InputError, match='may be "x" or "X"'):
        load_examples(write("x\n1\n"), problem.preprocessing, problem.vocabulary)


def test_a_schema_keeps_the_names_on_other_data(write, loans):
    schema = write(Schema.from_json(loans.preprocessing["schema"]).dumps(), "schema.json")
    path = write("loan,owner,job,age,new\nTRUE,1,paid,99,a\nFALSE,0,paid,98,b\n")
    for choices in (Choices(), CHOICES):
        problem = load_problem(path, choices, schema=schema)
        assert problem.vocabulary == loans.vocabulary
        assert "left out, since the schema does not list them: new" in problem.notes
    revised = load_problem(path, Choices(cuts=("age=60",), ignore=("job",)), schema=schema)
    assert revised.vocabulary.concepts == ("age>=60", "age=missing", "owner")
    for choices in (Choices(("job",)), Choices(("loan",), "no"), Choices(categorical=("age",))):
        with pytest.raises(InputError, match="disagrees with the schema"):
            load_problem(path, choices, schema=schema)


def test_a_closed_column_is_exactly_one_and_refuses_other_values(write, loans):
    text = (
        Schema.from_json(loans.preprocessing["schema"])
        .dumps()
        .replace('"paid"]', '"paid"], "closed": true')
    )
    problem = load_problem(write(LOANS), schema=write(text, "schema.json"))
    assert problem.vocabulary.groups[1].kind == "exactly_one"
    with pytest.raises(InputError, match='row 2, column "job": "retired"'):
        load_examples(
            write("age,job,owner\n1,retired,0\n"), problem.preprocessing, problem.vocabulary
        )


def test_with_concepts_the_other_columns_are_inputs_and_missing_labels_are_masked(write):
    text = "size,shop,colour,round,y\n1.5,a,red,1,p\n?,b,?,0,q\n4.5,a,green,,p\n"
    problem = load_problem(write(text), Choices(("y",), concepts=("colour,round",)))
    assert problem.vocabulary.concepts == ("colour=green", "colour=red", "round")
    assert problem.vocabulary.groups[0].kind == "exactly_one"
    assert problem.train.inputs.tolist() == [[1.5, 0, 1, 0], [3, 1, 0, 1], [4.5, 0, 1, 0]]
    labels = torch.tensor([[0, 1, 1], [math.nan, math.nan, 0], [1, 0, math.nan]])
    torch.testing.assert_close(problem.train.concepts, labels, equal_nan=True)

    path = write("size,shop,colour\n2,a,blue\n")
    examples, (note,) = load_examples(path, problem.preprocessing, problem.vocabulary)
    assert examples.concepts.isnan().all() and "blue" in note


def test_concepts_are_learned_from_inputs_on_any_scale(write):
    x = (torch.rand(2, 300, generator=torch.Generator().manual_seed(0)) * 1e5 + 1e6).round()
    a, b = (x > 1.05e6).int()
    text = table(p=x[0].tolist(), q=x[1].tolist(), a=a.tolist(), b=b.tolist(), y=(a & b).tolist())
    problem = load_problem(write(text), Choices(("y",), "1", concepts=("a", "b")))
    model = Reasoner.for_problem(problem, epochs=30).fit(problem.train)
    assert model.evaluate(problem.train).accuracy > 0.95
    assert [rule.positive for rule in model.rulebook.tasks[0].rules if not rule.never] == [
        ("a", "b")
    ]


def test_mushroom(shared):
    problem = load_problem(shared / "data/uci/mushroom.csv", Choices(("class",), "p"))
    missing = problem.train.inputs[:, problem.vocabulary.concept("stalk-root=missing")]
    assert (len(problem.train), problem.train.tasks.sum(), missing.sum()) == (8124, 3916, 2480)
