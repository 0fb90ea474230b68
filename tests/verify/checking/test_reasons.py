"""Reasons for single decisions, against an enumeration of all decisions."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import InputError
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.reasons.explainer import Reasons
from cmr_verify.reports.facts import Row
from cmr_verify.reports.reasons import Teller
from tests.verify.helpers import decisions
from tests.verify.strategies import guarded_rulebooks, rulebooks

LOANS = parse_rulebook("""
    concepts: ["income>=20", "income>=40", "income>=60", "income=missing", "age>=18", rich, job]
    group income: ordered ["income>=20", "income>=40", "income>=60"] missing "income=missing"
    group age: ordered ["age>=18"]
    veto loan <- !"age>=18"  #: {"property": "minors"}
    loan <- "income=missing" & !job (priority 4)
    loan <- "income>=60" (priority 3)
    loan <- "income>=40" & !job (priority 2)
    loan <- "income>=20" & rich (priority 1)
    loan <- false
    card <- job
    card <- false
""")


def decided(*true, **tasks):
    fitting = (m for m in decisions(LOANS) if m.concepts == set(true))
    return next(m for m in fitting if tasks.items() <= m.tasks.items())


def lines(decision, task="loan", fixed=(), book=LOANS, **numbers):
    teller = Teller(book, {"minors": "Nobody under 18\ngets a loan"})
    reason = Reasons(book, fixed).of(decision, task)
    return list(teller.lines(reason, Row(decision.concepts, numbers)))


def told(text, *true, **numbers):
    book = parse_rulebook(text)
    decision = next(m for m in decisions(book) if m.concepts == set(true))
    return lines(decision, book.tasks[0].name, (), book, **numbers)


@settings(max_examples=120)
@given(st.data())
def test_reasons_and_changes_are_right_and_minimal(data):
    book = data.draw(guarded_rulebooks() | rulebooks(most_concepts=4, most_tasks=1))
    models, fixed = (
        list(decisions(book)),
        data.draw(st.sets(st.sampled_from(book.concepts), max_size=1)),
    )
    factors = [g.members for g in book.groups] + [
        (c,) for c in book.concepts if c not in book.group_of
    ]
    held = [factor for factor in factors if fixed.intersection(factor)]
    names, needed = [task.name for task in book.unit_of["y0"]], book.needed(["y0"])
    outcomes = {}
    for model in models:
        outcomes.setdefault(model.concepts, set()).add(tuple(y for y in names if model.tasks[y]))

    def fitting(facts):
        return [t for t in outcomes if all((c in t) == value for c, value in facts.items())]

    def own(model):
        return {y: (model.selected[y], model.tasks[y]) for y in needed}

    reasons = Reasons(book, fixed)
    for decision in data.draw(st.lists(st.sampled_from(models), min_size=3, max_size=3)):
        reason, true = reasons.of(decision, "y0"), decision.concepts
        assert reason == Reasons(book, fixed).of(decision, "y0")
        assert reason.outcome == tuple(y for y in names if decision.tasks[y])
        assert set(reason.alternatives) == outcomes[true] - {reason.outcome}
        if reason.alternatives:
            enough = {m.concepts for m in models if own(m) == own(decision)}
        else:
            enough = {t for t in outcomes if outcomes[t] == {reason.outcome}}
        assert true in fitting(reason.facts) and enough.issuperset(fitting(reason.facts))
        first = reason.principal[0] if reason.principal else None
        acted = first.facts if first and first.task else {}
        assert len(reason.principal) <= 4
        for each in reason.principal:
            assert all((name in decision.true) == value for name, value in each.facts.items())
            assert all(r.fires(decision.true) == (each.kind != "unmet") for r in each.rules)
        if first and first.kind == "rule":
            assert (first.task, first.rules[0]) == reason.rule
        assert acted.keys() & book.concepts <= reason.facts.keys()
        blanks = {group.missing for group in book.groups} - true
        for spare in reason.facts.keys() - acted.keys():
            assert not enough.issuperset(
                fitting({c: v for c, v in reason.facts.items() if c != spare})
            )
        moves = [
            [factor for factor in factors if (t ^ true).intersection(factor)]
            for t in outcomes
            if reason.outcome not in outcomes[t] and blanks.isdisjoint(t)
        ]
        sizes = [len(move) for move in moves if not any(factor in held for factor in move)]
        assert (reason.changes is None) == (not sizes)
        if sizes:
            moved = [factor for factor in factors if reason.changes.keys() & factor]
            assert len(moved) == min(sizes) and not any(factor in held for factor in moved)
            rest = {c: c in true for factor in factors if factor not in moved for c in factor}
            after = fitting(rest | reason.changes)
            assert after and not any(reason.outcome in outcomes[t] for t in after)
            assert set(reason.instead) == set().union(*(outcomes[t] for t in after))
        elif not reason.alternatives:
            others = (t for t in outcomes if outcomes[t] != {reason.outcome} and not blanks & t)
            moves = [
                [factor for factor in factors if (t ^ true).intersection(factor)] for t in others
            ]
            sizes = [len(move) for move in moves if not any(factor in held for factor in move)]
            moved = [factor for factor in factors if (reason.opening or {}).keys() & factor]
            assert len(moved) == min(sizes, default=0)
            rest = {c: c in true for factor in factors if factor not in moved for c in factor}
            after = fitting(rest | reason.opening) if sizes else []
            assert all(outcomes[t] != {reason.outcome} for t in after)


def test_a_refusal_names_the_lowest_band_and_the_nearest_change():
    assert lines(decided("age>=18"), income=12.5) == [
        "not loan because",
        "  1) income < 20 (it is 12.5)",
        "the decision would change to loan if income >= 40",
    ]
    assert lines(decided("age>=18"), fixed=["income"])[-1].startswith("no permitted change")
    assert lines(decided("age>=18", "income>=20"), fixed=["income"])[-1].endswith("if rich")


def test_the_facts_are_those_of_the_rule_that_acted_and_then_of_others_that_agree():
    text = """
        if use > 1.2 then decline
        else if late >= 2 then decline
        else if a then decline
        else if b then decline
        else if c then decline
    """
    assert told(text, "use>1.2", "late>=2", "a", "b", "c", use=1.31, late=3.0)[:-1] == [
        "decline because",
        "  1) use > 1.2 (it is 1.31) [rule 1]",
        "  2) late >= 2 (it is 3) [rule 2]",
        "  3) a [rule 3]",
        "  4) b [rule 4]",
    ]


def test_a_column_ranks_by_the_rows_of_the_rules_that_it_stops():
    text = 'y <- a (priority 2)  #: {"uses": 3}\ny <- job == b (priority 1)  #: {"uses": 90}\n'
    text += 'group job: at_most_one ["job=b", "job=c"]'
    assert told(text, "job=c")[1:3] == ["  1) job != b (it is c)", "  2) not a"]


def test_a_known_value_is_never_said_to_be_missing_and_no_blank_is_advised():
    text = "if (pay < 20 or pay is missing) then y"
    assert told(text, pay=7.0)[1:] == [
        "  1) pay < 20 (it is 7) [rule 1]",
        "the decision would change to not y if pay >= 20",
    ]
    assert told(text, "pay=missing", pay=float("nan"))[1] == "  1) pay is missing [rule 1]"
    assert told(text, "pay>=20")[-1] == "the decision would change to y if pay < 20"
    for blank in ("if pay is missing then y", "if job is missing and job != a then y"):
        assert told(blank)[-1] == "no permitted change would force another decision"


def test_dates_codes_and_derived_numbers_have_their_own_values():
    text = "if opened >= 2024-01-31 then y"
    assert "(it is 2024-02-01)" in told(text, "opened>=2024-01-31", opened=19754.0)[1]
    text = 'if score >= 500 then y\nother concepts: ["score=-9", "score=missing"]'
    assert told(text, "score=-9", "score=missing")[1] == "  1) score == -9"
    text = "number use = a / b\nif use > 1.2 then y"
    assert told(text, "use>1.2", "a>=0", "b>=0", a=360001.0, b=300000.0)[1] == (
        "  1) use > 1.2 (it is about 1.2000033, from a = 360001 and b = 300000) [rule 1]"
    )
    assert "it is" not in told(text, "use>1.2", "a>=0", "b>=0", a=1.0, b=1.0)[1]


def test_a_veto_is_cited_with_its_property_if_it_held_a_rule_back():
    decision = decided("income>=20", "rich")
    assert lines(decision, age=16.0) == [
        "not loan because",
        "  1) Nobody under 18 gets a loan. Here age < 18 (it is 16) [veto 1, for minors]",
        "the decision would change to loan if age >= 18",
    ]
    row = Row(decision.concepts, {"age": 16.0})
    document = Teller(LOANS).document(Reasons(LOANS).of(decision, "loan"), row)
    assert document["principal"][0]["facts"] == [
        {"name": "age", "condition": "age < 18", "value": "16"}
    ]
    assert document["vetoes"] == [{"task": "loan", "id": 1, "property": "minors"}]
    assert document["changes"] == {"text": "age >= 18", "concepts": {"age>=18": True}}
    assert not Reasons(LOANS).of(decided("job"), "loan").vetoes


def test_a_choice_of_the_network_is_said_to_be_one():
    assert lines(decided("job", card=True), "card") == [
        "the network chose card over not card, as it may wherever job",
        "  1) job [rule 1]",
        "the decision would change to not card if not job",
    ]
    assert lines(decided("job", card=False), "card") == [
        "the network chose not card over card, as it may on any input",
        "no permitted change would force another decision, but the network may choose one",
    ]
    assert lines(decided(), "card")[-1] == "the network could choose card if job"
    assert lines(decided(), "card", ["rich, job"])[-1].endswith("would force another decision")


def test_refusals():
    with pytest.raises(InputError, match='did you mean "income"'):
        Reasons(LOANS, ["incomes"])
    with pytest.raises(InputError, match="not one that the rulebook allows"):
        Reasons(LOANS).of(replace(decided("job", card=True), concepts=frozenset()), "card")


def test_a_fixed_concept_that_no_rule_reads_still_holds_its_group():
    book = parse_rulebook("group g: exactly_one [a, b, c]\ny <- c")
    decision = next(each for each in decisions(book) if each.tasks["y"])
    assert Reasons(book, ["a"]).of(decision, "y").changes is None


def test_a_default_is_explained_by_what_the_other_rules_lack():
    book = parse_rulebook("""
        veto out == approve <- arrears >= 3
        out == refer <- missing(score) (priority 3)
        out == approve <- score >= 650 (priority 2)
        out == refer <- arrears < 4 (priority 1)
        out == decline <- true (priority -1)
    """)
    true = {"arrears>=3", "arrears>=4", "score>=650"}
    decision = next(m for m in decisions(book) if m.concepts == true)
    said = "\n".join(lines(decision, "out=decline", book=book))
    assert "arrears >= 4" in said and "score is not missing" in said
    assert "score >= 650" not in said
