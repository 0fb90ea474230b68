"""`conform` under guards and comparisons."""

from dataclasses import replace
from itertools import permutations, product
from math import nan

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cmr_verify import InputError, Rulebook, Selector, conform
from cmr_verify.files import Origin
from cmr_verify.rulebook.model import Decision
from cmr_verify.traces import Trace, read_trace, write_trace
from tests.verify.helpers import CASES, choice, choosers, decisions, inputs, options
from tests.verify.strategies import guarded_rulebooks

LOANS = Rulebook.load(CASES / "loans/rulebook.json")
HEAD = "age>=18,age>=65,age=missing,employed,rich,defaulted,task:loan,task:gold,task:plain"


def trace_of(book, rows, recorded):
    return Trace(
        Origin(None, ""),
        range(len(rows)),
        {c: [c in row.concepts for row in rows] for c in book.concepts},
        {y: [row.selected[y] for row in rows] for y in recorded},
        {y: [row.tasks[y] for row in rows] for y in book.task_by_name},
    )


def failing(result):
    return {line for each in result.deviations for line in each.lines}


@settings(max_examples=60)
@given(st.data())
def test_exactly_the_allowed_decisions_conform(data):
    book = data.draw(guarded_rulebooks(most_concepts=3))
    names = list(book.task_by_name)
    recorded = [name for name in names if data.draw(st.booleans())]
    rows = [
        Decision(true, dict(zip(recorded, ids, strict=True)), dict(zip(names, values, strict=True)))
        for true in inputs(book.without_groups())
        for ids in product(*(book.task(name).rule_by_id for name in recorded))
        for values in product([False, True], repeat=len(names))
    ]

    def seen(row):
        return row.true, *map(row.selected.get, recorded)

    allowed = set(map(seen, decisions(book)))
    found = failing(conform(book, trace_of(book, rows, recorded)))
    assert found == {line for line, row in enumerate(rows) if seen(row) not in allowed}


@settings(max_examples=80)
@given(st.data())
def test_rows_that_look_alike_need_one_ranking(data):
    book = replace(data.draw(guarded_rulebooks(most_tasks=2)), selector=Selector([]))
    rows = data.draw(st.lists(st.sampled_from(list(decisions(book))), min_size=2, max_size=4))
    recorded = list(book.task_by_name) if data.draw(st.booleans()) else []

    def fits(row, y, rule_id):
        if recorded:
            return row.selected[y] == rule_id
        return book.task(y).rule_by_id[rule_id].fires(row.true) == row.tasks[y]

    def ranked(contests):
        """Whether in some order of the rules, each row fits the first that is allowed."""
        rules = set().union(*(rivals for _, rivals in contests))
        assume(len(rules) <= 6)
        return any(
            all(fits(row, *min(rivals, key=order.index)) for row, rivals in contests if rivals)
            for order in permutations(rules)
        )

    contests = [
        [(row, set().union(*options(book, tasks, row))) for row in rows] for tasks in choosers(book)
    ]
    for y in book.class_of:
        idle = {(y, rule.id) for rule in book.task(y).rules if rule.never}
        contests.append([(row, idle) for row in rows if not choice(book, [y, y], row)])
    assert conform(book, trace_of(book, rows, recorded)).ok == all(map(ranked, contests))


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1,0,0,1,0,1,1,0,1", "loan is true, but so is its veto 1"),
        ("1,0,0,0,1,0,0,0,1", "loan is false, but a rule of priority above 0 fires"),
        ("1,0,0,0,1,0,1,0,1", "plain is true, but another class has a higher priority"),
        ("1,0,0,0,0,0,0,0,0", "no class of card is true, although a rule is enabled"),
        ("1,0,1,0,0,0,0,0,1", "the concepts break the group age (ordered)"),
    ],
)
def test_what_guards_forbid_is_named(write, row, problem):
    assert conform(LOANS, write("t.csv", f"{HEAD}\n{row}")).deviations == ((problem, [2]),)


@pytest.mark.parametrize(
    "text", ["age < 21 -> !loan", "assume age >= 21\ntrue", "property given age < 21: !loan"]
)
def test_an_open_row_is_never_passed(write, text):
    rows = [f"1,0,0,1,0,0,1,0,1,{age}" for age in ("", "20.5", "21")] + ["1,1,0,1,0,0,1,0,1,"]
    result = conform(LOANS, write("t.csv", "\n".join([f"{HEAD},number:age", *rows])), text=text)
    (false, false_at), (open_, open_at) = result.deviations
    assert false.endswith("is false") and "some numbers" in open_
    assert (false_at, open_at) == ([3], [2])


def test_raw_numbers_are_written_read_and_held_to_the_concepts(tmp_path, write):
    row = next(d for d in decisions(LOANS) if d.concepts == {"age>=18"})
    write_trace(tmp_path / "t.csv", LOANS, [row] * 4, {"age": [18, 64.9, nan, 65], "id": [0] * 4})
    assert str(read_trace(tmp_path / "t.csv", LOANS).numbers) == "{'age': [18.0, 64.9, nan, 65.0]}"
    assert conform(LOANS, tmp_path / "t.csv").deviations == (
        ("the concepts do not fit the number age", [5]),
    )
    with pytest.raises(InputError, match="csv:2: '20,5' is not a number"):
        conform(LOANS, write("t.csv", f'{HEAD},number:age\n1,0,0,1,0,0,1,0,1,"20,5"'))
