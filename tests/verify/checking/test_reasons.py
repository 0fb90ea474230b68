"""Reasons for single decisions, against an enumeration of all decisions."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import InputError
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.reasons.explainer import Reasons
from cmr_verify.reports.reasons import reason_document, reason_lines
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


def lines(decision, task="loan", fixed=()):
    return list(reason_lines(Reasons(LOANS, fixed).of(decision, task), LOANS))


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
        for spare in reason.facts:
            assert not enough.issuperset(
                fitting({c: v for c, v in reason.facts.items() if c != spare})
            )
        moves = [
            [factor for factor in factors if (t ^ true).intersection(factor)]
            for t in outcomes
            if reason.outcome not in outcomes[t]
        ]
        sizes = [len(move) for move in moves if not any(factor in held for factor in move)]
        assert (reason.changes is None) == (not sizes)
        if sizes:
            moved = [factor for factor in factors if reason.changes.keys() & factor]
            assert len(moved) == min(sizes) and not any(factor in held for factor in moved)
            rest = {c: c in true for factor in factors if factor not in moved for c in factor}
            after = fitting(rest | reason.changes)
            assert after and not any(reason.outcome in outcomes[t] for t in after)
        elif not reason.alternatives:
            others = (t for t in outcomes if outcomes[t] != {reason.outcome})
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
    assert lines(decided("age>=18")) == [
        "!loan because income < 20",
        "it would be otherwise with income >= 40",
    ]
    assert lines(decided("age>=18"), fixed=["income"])[1].startswith("no permitted change")
    assert lines(decided("age>=18", "income>=20"), fixed=["income"])[1].endswith("with rich")


def test_a_veto_is_cited_with_its_property_if_it_held_a_rule_back():
    decision = decided("income>=20", "rich")
    assert lines(decision) == [
        'ruled out: veto [1] loan <- !"age>=18"  # for minors',
        "!loan because age < 18",
        "it would be otherwise with age >= 18",
    ]
    document = reason_document(Reasons(LOANS).of(decision, "loan"), LOANS)
    assert document["vetoes"] == [{"task": "loan", "id": 1, "property": "minors"}]
    assert document["changes"] == {"text": "age >= 18", "concepts": {"age>=18": True}}
    assert not Reasons(LOANS).of(decided("job"), "loan").vetoes


def test_a_choice_of_the_network_is_said_to_be_one():
    assert lines(decided("job", card=True), "card") == [
        "rule 1 fires: card <- job",
        "the network chose card over !card, as it may wherever job",
        "it would be otherwise with !job",
    ]
    assert lines(decided("job", card=False), "card") == [
        "the network chose !card over card, as it may on any input",
        "no permitted change would force another decision, but the network may choose one",
    ]
    assert lines(decided(), "card")[1] == "the network could choose otherwise with job"
    assert lines(decided(), "card", ["rich, job"])[1].endswith("would force another decision")


def test_refusals():
    with pytest.raises(InputError, match='did you mean "income"'):
        Reasons(LOANS, ["incomes"])
    with pytest.raises(InputError, match="not one that the rulebook allows"):
        Reasons(LOANS).of(replace(decided("job", card=True), concepts=frozenset()), "card")


def test_a_fixed_concept_that_no_rule_reads_still_holds_its_group():
    book = parse_rulebook("group g: exactly_one [a, b, c]\ny <- c")
    decision = next(each for each in decisions(book) if each.tasks["y"])
    assert Reasons(book, ["a"]).of(decision, "y").changes is None
