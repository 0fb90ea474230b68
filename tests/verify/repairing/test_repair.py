import random
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cmr_verify import Edit, NoRepairError, Rule, Rulebook, Selector, Task, atom, check, repair
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.repairing.polishing import Polisher
from cmr_verify.rulebook.model import Decision
from cmr_verify.traces import write_trace
from tests.verify.helpers import CASES, FRUIT, FRUIT_JSON, FRUIT_PROP, decisions, inputs, with_rules
from tests.verify.strategies import formulas, guarded_rulebooks, rulebooks

FAULTS = Path(__file__).parent / "faults"


def edits(rules, text, **options):
    found = repair(parse_rulebook(rules), text=text, **options)
    return [(edit.rule, edit.concept, edit.new) for edit in found.edits]


def test_the_papers_celeba_claim_needs_one_edit(cli, tmp_path):
    old, claim, new = (
        CASES / "celeba12/rulebook.json",
        CASES / "celeba12/bare.prop",
        tmp_path / "new.json",
    )
    assert repair(old, claim).edits == (Edit("Wavy_Hair", 1, "Bald", "positive", "negative"),)
    ran = cli("repair", old, claim, "--output", new)
    assert (
        ran.status == 0 and "rule 1 of Wavy_Hair: Bald was positive, and is now negative" in ran.out
    )
    assert not check(old, claim) and check(new, claim, strict=True)


def test_statuses(cli, tmp_path):
    new = tmp_path / "new.json"
    none = cli("repair", FRUIT_JSON, "-e", "red -> round", "--output", new)
    assert none.status == 1 and "no repair exists" in none.out
    assert cli("repair", FRUIT_JSON, FRUIT_PROP, "--output", new, "--timeout=0").status == 3
    assert not new.exists()
    assert cli("repair", FRUIT_JSON, FRUIT_PROP, "--output", FRUIT_JSON).status == 2
    assert cli("repair", FRUIT_JSON, "-e", "apple -> round", "--output", new).status == 0
    assert Rulebook.load(new) == FRUIT


def test_a_repaired_rulebook_is_no_longer_tied_to_the_weights():
    tied = replace(FRUIT, metadata={"weights_sha256": "w", "selector_sha256": "s", "note": 1})
    metadata = repair(tied, FRUIT_PROP).rulebook.metadata
    assert metadata == {"note": 1, "repaired_from": tied.origin.sha256}


def test_a_rule_that_could_fire_still_can():
    rules = "group g: exactly_one [a, b]\ny <- a & c\ny <- b & !c"
    text = "y -> b & !c"
    assert len(edits(rules, text)) == 2
    assert len(edits(rules, text, allow_dropping=True)) == 1
    # One edit would do, were the rule allowed to hide behind the assumption.
    assert (
        len(edits("concepts: [a, b, c]\ny <- b\ny <- a & !b & !c", "assume !(a & c)\ny -> b | c"))
        == 1
    )
    with pytest.raises(NoRepairError):
        edits("concepts: [a]\ny <- true", "assume a\n!y")
    assert edits("concepts: [a]\ny <- true", "!y", allow_dropping=True) == [(1, None, None)]


def test_nothing_becomes_vacuous_and_covers_stay():
    rules = "concepts: [a, b, c]\ny <- true"
    assert len(edits(rules, "y & a -> b & c")) == 2
    assert len(edits(rules, "!(y & a) | b & c")) == 1
    assert len(edits(rules, "!(y & a) | b & c\ncover y & a")) == 2


def test_assumptions_admit_the_same_inputs():
    rules = "concepts: [a, b]\ny <- true"
    assert edits(rules, "y -> a") == [(1, "a", "positive")]
    with pytest.raises(NoRepairError):
        edits(rules, "assume y\na")


def test_frozen_rules_and_hidden_concepts_are_left_alone():
    with pytest.raises(NoRepairError):
        edits('concepts: [a]\ny <- true  #: {"frozen": true}', "y -> a", allow_dropping=True)
    rules = 'version 1  #: {"weights_sha256": "w"}\nconcepts: [a, b]\nselector: [b]\ny <- true'
    assert edits(rules, "y -> a | b") == [(1, "b", "positive")]
    with pytest.raises(NoRepairError):
        edits(rules, "y -> a")


def test_properties_of_two_inputs():
    book = parse_rulebook("group race: exactly_one [r, s]\ny <- job & r\ny <- savings")
    found = repair(replace(book, selector=Selector(["job"])), text="independent(y, group(race))")
    assert found.edits == (Edit("y", 1, "r", "positive", "irrelevant"),)


def test_data_picks_the_edit_that_loses_least(cli, write, tmp_path):
    book = write("book.json", parse_rulebook("concepts: [a, b, c]\ny <- c").dumps())
    for rows, kept in (("1,0,1\n" * 3 + "0,1,1\n", "a"), ("1,0,1\n" + "0,1,1\n" * 3, "b")):
        trace = write("rows.csv", "a,b,c\n" + rows)
        ran = cli(
            "repair", book, "-e", "y -> a | b", "--data", trace, "--output", tmp_path / "n.json"
        )
        assert f"{kept} was irrelevant, and is now positive" in ran.out
        assert "That loses 1 of 4 rows." in ran.out


def is_editable(rule):
    return not rule.never and (not rule.priority or "uses" in rule.metadata)


def variants(book):
    """Every rulebook with the roles of these rules, but for guards, changed, and how many are."""
    rules = {(t.name, r.id): r for t in book.tasks for r in t.rules if is_editable(r)}
    places = [(key, c) for key in rules for c in book.concepts]

    def role(rule, concept):
        return "P" if concept in rule.positive else "N" if concept in rule.negative else "I"

    old = {(key, c): role(rules[key], c) for key, c in places}
    for roles in product("PNI", repeat=len(places)):
        new = dict(zip(places, roles, strict=True))

        def changed(task, rule, new=new):
            if (key := (task, rule.id)) not in rules:
                return rule
            sides = ([c for c in book.concepts if new[key, c] == r] for r in "PN")
            return replace(rule, positive=next(sides), negative=next(sides))

        yield sum(old[place] != new[place] for place in places), with_rules(book, changed)


@pytest.mark.slow
@pytest.mark.parametrize("priced", [False, True])
@settings(max_examples=60)
@given(st.data())
def test_repairs_are_the_cheapest_that_do_not_cheat(tmp_path_factory, priced, data):
    book = data.draw(rulebooks(most_concepts=3, most_tasks=1))
    most = 4 // len(book.concepts) + (len(book.concepts) == 3)
    book = replace(book, tasks=[replace(book.tasks[0], rules=book.tasks[0].rules[:most])])
    y, small = atom("y0"), formulas(book, 1)
    supposed, concluded = data.draw(st.permutations([y, data.draw(small)]))
    assumed = data.draw(st.lists(small, max_size=1))
    covered = data.draw(st.lists(small, max_size=1))
    models = list(decisions(book, assumed))
    assume(any(decisions(book, [*assumed, supposed, ~concluded])))
    lines = [f"assume {a}" for a in assumed] + [f"cover {c}" for c in covered]
    text = "\n".join([*lines, f"({supposed}) -> all({concluded})"])
    rows = data.draw(st.lists(st.sampled_from(models), min_size=1, max_size=6)) if priced else []

    def firing(book, among):
        return {rule.id for rule in book.tasks[0].rules for true in among if rule.fires(true)}

    def valid(new):
        now = list(decisions(new, assumed))
        admitted = {model.concepts for model in now}
        return (
            admitted == {model.concepts for model in models}
            and all(evaluate(supposed.implies(concluded), new, model) for model in now)
            and all(
                any(evaluate(goal, new, model) for model in now) for goal in (supposed, *covered)
            )
            and all(firing(book, s) <= firing(new, s) for s in (admitted, list(inputs(book))))
        )

    def lost(new):
        fired = [(row, *(bool(firing(b, [row.concepts])) for b in (book, new))) for row in rows]
        return sum(row.tasks["y0"] == before != after for row, before, after in fired)

    def admitted(new):
        return sum(rule.fires(true) for rule in new.tasks[0].rules for true in inputs(book))

    costs = [(lost(new), count, -admitted(new)) for count, new in variants(book) if valid(new)]
    trace = tmp_path_factory.getbasetemp() / "rows.csv" if priced else None
    if priced:
        write_trace(trace, book, rows)
    if not costs:
        with pytest.raises(NoRepairError):
            repair(book, text=text, data=trace)
        return
    found = repair(book, text=text, data=trace)
    assert valid(found.rulebook)
    assert (found.lost_rows or 0, len(found.edits), -admitted(found.rulebook)) == min(costs)
    assert found.cheapest


def test_a_missing_number_is_no_place_to_hide_a_rule():
    rules = 'concepts: ["x>=1", "x=missing", a]\ngroup x: ordered ["x>=1"]\ny <- "x=missing"'
    assert len(edits(rules, 'y -> "x>=1"')) == 2


def test_a_task_that_becomes_constant_is_pointed_out(cli, tmp_path):
    ran = cli("repair", FRUIT_JSON, "-e", "apple", "--output", tmp_path / "new.json")
    assert "warning: now apple is always true" in ran.out


@pytest.mark.parametrize(
    "name", ["run/rulebook.json", "run/manifest.json", "m.safetensors", "notes"]
)
def test_the_output_replaces_nothing_but_a_loose_rulebook(cli, write, name):
    write("run/manifest.json", '{"model": "cmr"}')
    kept = write(name, FRUIT.dumps() if "rulebook" in name else '{"model": "cmr"}')
    before = kept.read_text()
    assert cli("repair", FRUIT_JSON, FRUIT_PROP, "--output", kept).status == 2
    assert kept.read_text() == before
    assert (
        cli("repair", FRUIT_JSON, FRUIT_PROP, "--output", write("old.json", FRUIT.dumps())).status
        == 0
    )


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ('!"age>=18" -> !ok', [("age>=18", "positive")]),
        ('!"age>=25" -> !ok', [("age>=25", "positive")]),
        ('"age>=60" -> !ok', [("age>=60", "negative")]),
        ('ok -> "age>=25" & !"age>=60"', [("age>=25", "positive"), ("age>=60", "negative")]),
    ],
)
def test_among_equal_repairs_the_one_that_admits_most_inputs(text, added):
    assert [(e.concept, e.new) for e in repair(FAULTS / "ages.json", text=text).edits] == added


def test_a_tie_between_repairs_with_no_edit_in_common():
    rules = "concepts: [a, b, p, q, r, s, t, u]\ngroup g: exactly_one [p, q, r]\ny <- true\n"
    rules += "group h: exactly_one [s, t, u]"
    assert edits(rules, "y -> a & b | !p & !s") == [(1, "p", "negative"), (1, "s", "negative")]
    assert edits(rules, "y -> a & b | p & s") == [(1, "a", "positive"), (1, "b", "positive")]


def test_a_statement_that_compares_little_is_repaired_with_its_warning(cli, tmp_path):
    claim = 'rules_ignore(loan, "race=b")'
    ran = cli("repair", FAULTS / "lone-member.json", "-e", claim, "--output", tmp_path / "n.json")
    assert ran.status == 0 and "is now irrelevant" in ran.out and "group(race)" in ran.out


def wide_case(folder, count):
    """Three rules over 60 concepts, and rows on which the task is true where one fires."""
    names, chance = [f"c{i}" for i in range(60)], random.Random(0)
    rules = "y <- c0 & c1\ny <- c2 & !c3\ny <- c4 & c5 & c6"
    book = parse_rulebook(f"concepts: [{', '.join(names)}]\n{rules}")
    rows = [frozenset(c for c in names if chance.random() < 0.5) for _ in range(count)]
    fired = [any(rule.fires(true) for rule in book.tasks[0].rules) for true in rows]
    made = [Decision(true, {"y": 1}, {"y": y}) for true, y in zip(rows, fired, strict=True)]
    write_trace(folder / "rows.csv", book, made)
    return book, [row.concepts for row in made if row.tasks["y"]], folder / "rows.csv"


def test_rows_that_no_repair_can_keep_take_no_search(tmp_path):
    book, approved, trace = wide_case(tmp_path, 3000)
    found = repair(book, text="c9 -> !y", data=trace, timeout=None)
    assert found.cheapest and len(found.edits) == 3
    assert found.lost_rows == sum("c9" in true for true in approved)


def test_a_search_too_large_to_finish_ends_with_a_good_repair(tmp_path, monkeypatch):
    monkeypatch.setattr("cmr_verify.repairing.search._MOST_PROPAGATIONS", 10_000)
    book, approved, trace = wide_case(tmp_path, 3000)
    found = repair(book, text="c8 & c9 -> !y", data=trace, timeout=None)
    assert not found.cheapest and check(found.rulebook, text="c8 & c9 -> !y")
    assert found.lost_rows <= min(sum(c in true for true in approved) for c in ("c8", "c9"))


def test_out_of_time_the_best_valid_repair_is_written_and_marked(cli, write, tmp_path, monkeypatch):
    def run_out(polisher, valid):
        polisher._demands.deadline._end = 0
        polisher._demands.deadline.check()

    monkeypatch.setattr(Polisher, "polish", run_out)
    book, _, trace = wide_case(tmp_path, 300)
    old, new, claim = write("old.json", book.dumps()), tmp_path / "new.json", "c8 & c9 -> !y"
    ran = cli("repair", old, "-e", claim, "--data", trace, "--output", new)
    assert ran.status == 0 and "not shown to be the cheapest" in ran.out
    assert check(new, text=claim)
    assert Rulebook.load(new).metadata["repair"] == "not shown to be the cheapest"


@settings(max_examples=20)
@given(st.data())
def test_repairs_under_guards_keep_them_and_are_the_cheapest(data):
    book = data.draw(guarded_rulebooks(most_concepts=2, most_tasks=2))
    if data.draw(st.booleans()):  # A learned rule list.
        book = with_rules(
            book,
            lambda _, r: (
                replace(r, metadata={"uses": 1})
                if r.priority > 0 and {*r.positive, *r.negative} <= set(book.concepts)
                else r
            ),
        )
    editable = [(t, r.id) for t in book.tasks for r in t.rules if is_editable(r)]
    assume(0 < len(editable) * len(book.concepts) <= 4)
    task, concept = (
        data.draw(st.sampled_from(list(n))) for n in (book.task_by_name, book.concepts)
    )
    one_input = [f"!({task} & all({data.draw(formulas(book, 1))}))", f"{task} | {concept}"]
    two_inputs = [
        f"{op}({task}, {concept})" for op in ("independent", "increasing", "rules_ignore")
    ]
    text = data.draw(st.sampled_from(one_input + two_inputs * (not book.groups)))
    text += f"\ncover {data.draw(formulas(book, 1))}" * data.draw(st.booleans())
    book = replace(book, selector=data.draw(st.sampled_from([None, Selector([])])))
    assume(not check(book, text=text))

    def can_fire(book):
        """The rules that fire on some input, and those that do where no veto is true."""
        return {
            (t.name, rule_id, vetoed)
            for each in decisions(book)
            for t, rule_id in editable
            for vetoed in (True, any(veto.fires(each.true) for veto in t.vetoes))
            if book.task(t.name).rule_by_id[rule_id].fires(each.concepts)
        }

    def valid(new):
        changed = {
            (t.name, i) for t, i in editable if new.task(t.name).rule_by_id[i] != t.rule_by_id[i]
        }
        kept = all(each[:2] not in changed for each in can_fire(book) - can_fire(new))
        return kept and check(new, text=text).ok

    least = next(
        (count for count, new in sorted(variants(book), key=lambda v: v[0]) if valid(new)), None
    )
    with suppress(NoRepairError) if least is None else nullcontext():
        dropping = repair(book, text=text, allow_dropping=True, timeout=20)
        assert check(dropping.rulebook, text=text) and len(dropping.edits) <= (least or 99)
    if least is None:
        with pytest.raises(NoRepairError):
            repair(book, text=text)
        return
    found = repair(book, text=text)
    assert valid(found.rulebook) and len(found.edits) == least
    assert found.rulebook.classes == book.classes
    for old, new in zip(book.tasks, found.rulebook.tasks, strict=True):
        assert old.vetoes == new.vetoes
        assert [r.priority for r in old.rules] == [r.priority for r in new.rules]
        assert all(r in new.rules for r in old.rules if not is_editable(r))


def test_a_constant_between_cuts_is_repaired_at_the_next_cut(write):
    rows = write(
        "rows.csv", "age>=18,age>=25,age>=45,age>=60,rich\n1,1,0,0,1\n1,1,1,0,1\n0,0,0,0,1"
    )
    for data, lost in ((None, None), (rows, 2)):
        found = repair(FAULTS / "ages.json", text="assume age < 99\nage < 30 -> !ok", data=data)
        assert ([edit.concept for edit in found.edits], found.lost_rows) == (["age>=45"], lost)


def test_a_learned_rule_list_is_edited_and_its_guards_are_not(write):
    learned = Rule(1, ["home"], metadata={"uses": 9}, priority=1)
    must = Rule(2, ["rich"], metadata={"uses": 9, "guard": "must"}, priority=2)
    book = Rulebook(["home", "rich", "debt"], [Task("y", [learned, must, Rule(3, never=True)])])
    rows = write("rows.csv", "home,rich,debt\n1,0,0\n1,0,1\n1,1,1")
    found = repair(book, text="debt & !rich -> !y", data=rows)
    assert found.rulebook.tasks[0].rules[:2] == (replace(learned, negative=["debt"]), must)
    assert found.lost_rows == 1 and found.cheapest
    with pytest.raises(NoRepairError, match="guards stay"):
        repair(book, text="debt -> !y")
