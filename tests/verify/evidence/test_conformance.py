import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import InputError, conform
from cmr_verify.evidence.conformance import deviations
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import conforms
from cmr_verify.rulebook.model import Decision
from cmr_verify.traces import read_trace, write_trace
from tests.verify.helpers import FRUIT, FRUIT_JSON
from tests.verify.strategies import odd_names, rulebooks

HEAD = "red,green,yellow,round,bruised,rule:apple,task:apple,task:for_sale\n"
GOOD = HEAD + "1,0,0,1,0,1,1,1\n0,1,0,1,1,1,0,0\n"


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1,1,0,1,0,1,1,1", "the concepts break the group colour (exactly_one)"),
        ("0,1,0,1,0,1,1,1", "apple is true, but its selected rule 1 does not fire"),
        ("0,1,0,1,0,2,0,1", "apple is false, but its selected rule 2 fires"),
        ("0,1,0,1,0,3,0,1", "apple selects rule 3, which the rulebook does not have"),
        ("0,1,0,1,1,1,0,1", "for_sale is true, but none of its rules fires"),
        ("0,0,1,0,0,1,0,0", "for_sale is false, but all of its rules fire"),
    ],
)
def test_rows_that_do_not_conform(cli, write, row, problem):
    ran = cli("conform", FRUIT_JSON, write("t.csv", GOOD + row))
    assert ran.status == 1
    assert ran.out.startswith(
        f"{problem}: 1 row, at line 4\nFAILED: 1 of 3 rows at odds with the theory\n"
    )


def test_assumptions(cli, write):
    trace = write("t.csv", GOOD)
    assert (
        cli("conform", FRUIT_JSON, trace, write("a.prop", "assume selected(apple, 1)")).status == 0
    )
    ran = cli("conform", FRUIT_JSON, trace, write("b.prop", "assume apple"), "--format=json")
    assert (ran.status, json.loads(ran.out)["deviations"][0]["lines"]) == (1, [3])
    ran = cli("conform", FRUIT_JSON, trace, write("c.prop", "assume selected(for_sale, 1)"))
    assert ran.status == 2 and "rule:NAME" in ran.err


def test_rows_that_break_a_property_are_counted(cli, write):
    trace = write("t.csv", GOOD + "0,1,0,1,0,2,1,1\n0,1,0,1,1,2,1,0\n")
    ran = cli("conform", FRUIT_JSON, trace, write("a.prop", "property reds: apple -> red"))
    assert ran.status == 1 and "a.prop:1) is false: 2 rows, at line 4, 5\nFAILED: 2 of 4" in ran.out
    result = conform(FRUIT, trace, text="property given !bruised: apple -> red\napple -> round")
    assert not result and [each.lines for each in result.deviations] == [[4]]


def test_what_was_not_compared_is_said(cli, write):
    text = "round\ncover c: yellow\nproperty i: independent(apple, round)\nselected(for_sale, 1)"
    ran = cli("conform", FRUIT_JSON, write("t.csv", GOOD), write("a.prop", text))
    assert ran.status == 0 and "in line with the theory and 1 property\n" in ran.out
    assert all(f"Not compared: {s}" in ran.out for s in ("c, i: one", "line 4: the", "whether"))


def test_a_trace_without_outputs_cannot_conform(cli, write):
    ran = cli("conform", FRUIT_JSON, write("t.csv", GOOD.replace("task:for_sale", "for_sale")))
    assert ran.status == 2 and "no column task:for_sale" in ran.err


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + GOOD.replace("\n", "\r\n"), GOOD.replace("\n", "\r"), GOOD.replace(",", ";"),
        GOOD.replace(",", "\t"), GOOD.replace(",", " , "), GOOD.replace("\n", ",\n"),
        "\n" + GOOD.replace("\n", "\n,,,\n\n"), GOOD.replace("0", "FALSE"),
        GOOD.replace("1", "1.0"),
        GOOD.replace(",", ";").replace("1", "1,00"), GOOD.replace("red", '"concept:red"'),
        "".join(f"id {i},{line}\n" for i, line in enumerate(GOOD.splitlines())),
    ],
)  # fmt: skip
def test_traces_as_people_save_them(write, saved):
    trace = read_trace(write("t.csv", saved), FRUIT)
    assert trace.rows == [{"red", "round"}, {"green", "round", "bruised"}]
    assert (trace.selected, trace.outputs) == (
        {"apple": [1, 1]},
        {"apple": [1, 0], "for_sale": [1, 0]},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column for the concepts"),
        (HEAD, "has no rows"),
        ("My trace\n" + GOOD, "t.csv:1: no column"),
        (GOOD + "0.9,0,0,1,0,1,1,1", "t.csv:4: '0.9' in column 'red'"),
        (GOOD + "2,0,0,1,0,1,1,1", "0 or 1"),
        (GOOD + ",0,0,1,0,1,1,1", "t.csv:4: '' in column"),
        (GOOD + "1,0,0,1,0,yes,1,1", "by its id"),
        (GOOD + "1,0,0", "t.csv:4: 3 cells"),
        (GOOD + "1,0,0,1,0,1,1,1,1", "9 cells"),
        (GOOD + '"1', "not valid CSV"),
        (GOOD.replace("rule:apple", "rule:aple"), 'did you mean "apple"'),
        (GOOD.replace("rule:apple", "concept:red"), "two columns"),
        ("cmr-trace-v2," + GOOD, "upgrade"),
    ],
)
def test_bad_traces(write, text, message):
    with pytest.raises(InputError, match=message):
        read_trace(write("t.csv", text), FRUIT)


@settings(max_examples=60)
@given(st.data())
def test_conformance_agrees_with_the_evaluator(tmp_path_factory, data):
    book = data.draw(rulebooks(odd_names, most_tasks=2))
    row = st.builds(
        Decision,
        st.frozensets(st.sampled_from(book.concepts)),
        st.fixed_dictionaries({t.name: st.sampled_from([*t.rule_by_id, 10]) for t in book.tasks}),
        st.fixed_dictionaries({task.name: st.booleans() for task in book.tasks}),
    )
    rows, path = data.draw(st.lists(row, min_size=1)), tmp_path_factory.getbasetemp() / "t.csv"
    write_trace(path, book, rows)
    found = {line for each in deviations(book, read_trace(path, book), []) for line in each.lines}
    assert found == {line for line, row in enumerate(rows, 2) if not conforms(book, row)}


@pytest.mark.parametrize("rules", [["", "", ""], [",Rule: y", ",1", ",2"]])
def test_the_selector_cannot_use_what_it_does_not_read(cli, write, rules):
    text = "concepts: [job, race]\nselector: [{}]\ny <- job\ny <- false"
    rows = map(str.__add__, ["job,race,task:y", "1,0,1", "1,1,0"], rules)
    trace = write("t.csv", "\n".join(rows))
    for reads, status in (("job", 1), ("job, race", 0)):
        ran = cli("conform", write("b.json", parse_rulebook(text.format(reads)).dumps()), trace)
        assert (ran.status, "look alike to the selector" in ran.out) == (status, status)
        assert ("With no rule: column" in ran.out) == (not rules[0])


def test_one_false_instance_breaks_a_row(write):
    book = parse_rulebook("concepts: [a, b]\ny <- a\nz <- b")
    trace = write("t.csv", "a,b,task:y,task:z\n1,0,1,0\n0,0,0,0\n0,1,0,1\n")
    (found,) = conform(book, trace, text="forall t in [y, z]: !t").deviations
    assert found.lines == [2, 4] and found.problem.startswith("the property")
