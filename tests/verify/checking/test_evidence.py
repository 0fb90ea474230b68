"""--explain, --counterexamples and --data."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cmr_verify import InputError, UnknownError, check, conform
from cmr_verify.checking import explanations
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.traces import write_trace
from tests.verify.helpers import (
    ENGINES,
    FRUIT,
    FRUIT_JSON,
    LOANS,
    MNIST,
    decisions,
    holds,
    result,
    with_rules,
)
from tests.verify.strategies import formulas, rulebooks


def test_an_explanation_names_what_does_the_work(cli):
    text = "assume spare: !bruised\nassume no_green: !green\nproperty p: apple -> !yellow & red"
    report = check(FRUIT, text=text, explain=True)
    why = report.results[0].explanation
    assert (why.assumptions, why.groups) == (("no_green",), ("colour",))
    assert [(rule.task, rule.id) for rule in why.rules] == [("apple", 1), ("apple", 2)]
    assert why.rules[0].literals == {"red": True}
    assert why.rules[1].literals in ({"green": True}, {"yellow": False})
    assert [assumption.name for assumption in report.unneeded] == ["spare"]
    shown = cli("check", FRUIT_JSON, "-e", text, "--explain").out
    assert "needs     assumption no_green, group colour\n" in shown
    assert "in rule 1 of apple: red\n" in shown
    assert "Assuming spare (-e), which no property that holds needs." in shown


def test_a_group_can_do_the_work():
    why = result('"loan=yes" -> "age>=25"', LOANS, explain=True).explanation
    assert why.groups == ("age",)
    assert why.rules[0].literals == {"age>=45": True}


def test_an_explanation_out_of_time_leaves_the_verdict(monkeypatch):
    def late(*_):
        raise UnknownError("out of time")

    monkeypatch.setattr(explanations, "explain", late)
    report = check(FRUIT, text="assume red\nred", explain=True)
    assert report.ok and not report.unneeded
    assert report.results[0].warnings == ("the evidence is incomplete: out of time",)


@settings(max_examples=120)
@given(st.data())
def test_explanations_suffice_and_are_minimal(data):
    book = data.draw(rulebooks(most_concepts=4, most_tasks=2))
    assumed = dict(zip("pq", data.draw(st.lists(formulas(book, 1), max_size=2)), strict=False))
    assume(any(decisions(book, assumed.values())))
    claim = data.draw(formulas(book, 1)).implies(data.draw(formulas(book, 1)))
    assume(holds(claim, book, assumed.values()))
    text = "".join(f"assume {name}: {formula}\n" for name, formula in assumed.items()) + str(claim)
    why = result(text, book, explain=True).explanation

    def holds_with(needed, book=book):
        kept = replace(book, groups=[group for group in book.groups if group.name in needed])
        return holds(claim, kept, [assumed[name] for name in assumed if name in needed])

    def cut(task, rule):
        kept = next((r.literals for r in why.rules if (r.task, r.id) == (task, rule.id)), {})
        positive = [concept for concept in kept if kept[concept]]
        assert set(positive) <= set(rule.positive) and kept.keys() - positive <= set(rule.negative)
        return replace(rule, positive=positive, negative=list(kept.keys() - positive))

    needed = {*why.assumptions, *why.groups}
    assert holds_with(needed, with_rules(book, cut))
    assert not any(holds_with(needed - {spare}) for spare in needed)


LEAKY = parse_rulebook("concepts: [a, b, c, d, safe]\ny <- a\ny <- b\ny <- c & safe\ny <- d")


@pytest.mark.parametrize("engine", ENGINES)
def test_each_offending_rule_is_one_cause(engine):
    found = result("forall v in [safe, safe]: y -> v", LEAKY, counterexamples=9, engine=engine)
    assert sorted(each.witness.selected["y"] for each in found.counterexamples) == [1, 2, 4]
    assert len(result("y -> safe", LEAKY, counterexamples=2).counterexamples) == 2


def test_the_selector_is_one_cause_however_many_instances_it_breaks():
    text = "forall a in 0..9, b in 0..9: d0_{a} & d1_{b} -> sum_{a + b}"
    assert [each.cause for each in result(text, MNIST, counterexamples=5).counterexamples] == [
        "selector"
    ]
    mixed = result("forall v in [a, b, c, safe]: v -> y", LEAKY, counterexamples=5)
    assert [(each.bindings["v"], each.cause) for each in mixed.counterexamples] == [
        ("a", "selector"),
        ("c", "rules"),
    ]


def test_without_rules_the_failing_part_is_the_cause(cli):
    assert len(result("a & b & (c | !c)", LEAKY, counterexamples=9).counterexamples) == 2
    covers = result("cover forall v in [a, b, c]: v & !a & !c", LEAKY, counterexamples=9)
    assert [each.bindings["v"] for each in covers.counterexamples] == ["a", "c"]
    assert "counterexample 2" in cli("check", FRUIT_JSON, "-e", "!apple", "--counterexamples=3").out
    with pytest.raises(InputError):
        result("a", counterexamples=0)


ROWS = """red,green,yellow,round,bruised,task:for_sale,rule:for_sale
1,0,0,1,1,0,1
0,0,1,0,1,0,1
0,0,1,0,1,1,2
1,0,1,0,1,1,2
0,0,1,0,0,1,2
"""


def test_data_counts_possible_and_actual_violations(cli, write):
    arguments = "check", FRUIT_JSON, "-e", "bruised -> !for_sale", "--data"
    shown = cli(*arguments, write("full.csv", ROWS)).out
    assert "it can occur on 2 of 5 rows; it did on 1\n" in shown
    assert "line 4: yellow, bruised; decided for_sale by rule 2\n" in shown
    alone = write("alone.csv", "\n".join(line.rsplit(",", 2)[0] for line in ROWS.splitlines()))
    impact = json.loads(cli(*arguments, alone, "--format=json").out)["results"][0]["impact"]
    assert (impact["possible"], impact["actual"], impact["example"]["line"]) == (2, None, 3)


@settings(max_examples=60)
@given(st.data())
def test_data_counts_agree_with_brute_force(tmp_path_factory, data):
    book = data.draw(rulebooks(most_concepts=4, most_tasks=2))
    claim, assumed = data.draw(formulas(book, 2)), data.draw(formulas(book, 1))
    breaking = list(decisions(book, [assumed, ~claim]))
    assume(breaking)
    rows = data.draw(st.lists(st.sampled_from(list(decisions(book.without_groups()))), min_size=1))
    path = tmp_path_factory.getbasetemp() / "trace.csv"
    write_trace(path, book, rows)
    impact = result(f"assume {assumed}\n{claim}", book, data=path).impact
    assert impact.possible == sum(row.concepts in {m.concepts for m in breaking} for row in rows)
    assert impact.actual == sum(row in breaking for row in rows)
    if impact.actual:
        assert not evaluate(claim, book, rows[impact.example.line - 2])


def test_rows_that_contradict_a_proof_are_pointed_out(write):
    for row, warned in (("1,0,0,0,0,1", True), ("1,0,0,1,0,1", False)):
        trace = write("t.csv", "red,green,yellow,round,bruised,task:apple\n" + row)
        found = result("apple -> round", FRUIT, data=trace)
        assert ["conform" in warning for warning in found.warnings] == [True] * warned


@pytest.mark.parametrize(
    ("ages", "counts"), [("35 40", (0, 0)), ("29.5 30", (1, 1)), ("29 ", (2, None))]
)
def test_rows_between_cuts_are_counted_by_their_numbers(write, ages, counts):
    book = parse_rulebook('group age: ordered ["age>=25"]\nloan <- "age>=25"')
    rows = "".join(f"1,1,{age}\n" for age in ages.split(" "))
    trace = write("trace.csv", f"age>=25,task:loan,number:age\n{rows}")
    found = result("age < 30 -> !loan", book, data=trace).impact
    assert (found.possible, found.actual) == counts


def test_conform_takes_a_formula(cli, write):
    parse_rulebook("y <- a").save(book := write("book.json", ""))
    trace = write("trace.csv", "a,task:y\n1,1\n")
    assert [cli("conform", book, trace, "-e", claim).status for claim in ("y", "!y")] == [0, 1]


def test_an_empty_row_of_a_dataframe_is_not_passed_over():
    rows = pd.DataFrame({"a": [1, None], "task:y": [1, None]}, dtype="Int64")
    with pytest.raises(InputError, match=":3: the row is empty"):
        conform(parse_rulebook("y <- a"), rows)
