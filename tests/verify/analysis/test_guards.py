"""lint, diff and simplify under guards, against the enumerated decisions."""

import json
from dataclasses import replace

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cmr_verify import ClassSet, Rule, Rulebook, RulebookError, Task, diff, lint, simplify
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from tests.verify.helpers import CASES, decisions
from tests.verify.strategies import guarded_rulebooks

LOANS = Rulebook.load(CASES / "loans/rulebook.json")
NEVER = Rule(9, never=True)


def outcomes(book):
    return {decision.true for decision in decisions(book)}


def with_task(book, name, **changes):
    return replace(book, tasks=[replace(t, **changes) if t.name == name else t for t in book.tasks])


def test_lint(cli, write):
    rules = [Rule(1, ["a", "b"], priority=1), Rule(2, ["a"]), Rule(3, ["a", "c"]), NEVER]
    vetoes = [Rule(1, ["c"]), Rule(2, ["c", "a"]), Rule(3, ["p", "q"])]
    classes = [Task(name, [Rule(1, [c]), NEVER]) for name, c in ("pa", "qb")]
    book = Rulebook(
        [*"abc"], [Task("y", rules, vetoes), *classes], classes=[ClassSet("k", [*"pq"])]
    )
    ran = cli("lint", write("book.json", book.dumps()), "--format=json")
    assert [(f["code"], f["rules"], f["vetoes"]) for f in json.loads(ran.out)["findings"]] == [
        ("overruled", [3], []),
        ("idle-veto", [], [2, 1]),
        ("idle-veto", [], [3]),
        ("abstains", [], []),
        ("overlap", [1, 1], []),
    ]
    assert lint(LOANS, ignore="unused-concept")


@settings(max_examples=50)
@given(guarded_rulebooks())
def test_lint_gives_no_advice_that_is_wrong(book):
    made, found = list(decisions(book)), lint(book).findings
    said = {(f.code, f.task or f.classes, *f.rules[:1]) for f in found}
    for task in book.tasks:
        y = task.name
        assert (("constant", y) in said) == (len({d.tasks[y] for d in made}) == 1)
        if ("selector-decides", y) in said:
            assert {true ^ {y} for true in outcomes(book)} == outcomes(book)
        for rule in (rule for rule in task.rules if not rule.never):
            idle = not any(d.tasks[y] and d.selected[y] == rule.id for d in made)
            flagged = {("overruled", y, rule.id), ("never-fires", y, rule.id)} & said
            assert bool(flagged) == idle or ("duplicate", y, rule.id) in said
    for each in book.classes:
        assert (("abstains", each.name) in said) == any(d.true.isdisjoint(each.tasks) for d in made)
    for each in found:
        task = each.task and book.task(each.task)
        if each.code == "duplicate":
            changes = {"rules": [rule for rule in task.rules if rule.id != each.rules[0]]}
        elif each.code == "idle-veto":
            changes = {"vetoes": [veto for veto in task.vetoes if veto.id != each.vetoes[0]]}
        else:
            continue
        assert outcomes(with_task(book, task.name, **changes)) == outcomes(book)


def test_diff_sees_a_change_in_what_tasks_may_do_together(cli, write):
    free = Rulebook(["a"], [Task(name, [Rule(1), NEVER]) for name in ("go", "stop")])
    tied = with_task(free, "go", vetoes=[Rule(1, ["stop"])])
    one = replace(free, classes=[ClassSet("action", ["go", "stop"])])
    old, new, other = (write(f"{i}.json", b.dumps()) for i, b in enumerate((free, tied, one)))
    assert cli("diff", old, new).out.splitlines() == [
        "go = true became impossible",
        "    input     stop",
        "    was by    [1] go in any case",
        "1 difference",
    ]
    shown = cli("diff", other, old).out
    assert all(
        f"possible to decide for {s} of action" in shown for s in ("several classes", "no class")
    )


@st.composite
def edited(draw, book):
    """The rulebook with one guard changed, or with other tasks altogether."""
    task = draw(st.sampled_from(book.tasks))
    rule, other = draw(st.sampled_from(task.rules)), draw(guarded_rulebooks(most_concepts=3))
    moved = replace(rule, priority=draw(st.integers(-1, 2)))
    veto = Rule(5, [draw(st.sampled_from(list(book.position)))])
    edits = [
        lambda: with_task(book, task.name, rules=[moved if r is rule else r for r in task.rules]),
        lambda: with_task(book, task.name, rules=[r for r in task.rules if r is not rule]),
        lambda: with_task(book, task.name, vetoes=task.vetoes[1:]),
        lambda: with_task(book, task.name, vetoes=[*task.vetoes, veto]),
        lambda: replace(book, classes=()),
        lambda: replace(book, tasks=other.tasks, classes=other.classes),
    ]
    try:
        return draw(st.sampled_from(edits))()
    except RulebookError:
        assume(False)


@settings(max_examples=100)
@given(st.data())
def test_diff_finds_a_difference_exactly_when_the_decisions_differ(data):
    old = data.draw(guarded_rulebooks(most_concepts=3))
    new = data.draw(edited(old))
    found = diff(old, new).differences
    if old.task_by_name.keys() != new.task_by_name.keys():
        assert any(each.task and each.value is None for each in found)
        return
    before, after = outcomes(old), outcomes(new)
    for possible, only in ((True, after - before), (False, before - after)):
        own = [each for each in found if each.possible == possible]
        assert bool(own) == bool(only)
        for each in own:
            facts = {c: c in each.concepts for c in old.concepts} | dict(each.essential)
            facts |= {each.task: each.value} if each.task else {}
            assert any(all((name in true) == v for name, v in facts.items()) for true in only)


def test_simplify(espresso):
    assert [(str(s.can_be_true), str(s.must_be_true)) for s in simplify(LOANS).tasks] == [
        (
            '"age>=18" & employed & !defaulted | "age>=18" & rich & !defaulted',
            '"age>=18" & rich & !defaulted',
        ),
        ("rich & loan", "rich & loan"),
        ("!rich | !loan", "!rich | !loan"),
    ]
    assert not simplify(LOANS, timeout=0)


def test_simplify_never_changes_what_is_allowed(espresso):
    @settings(max_examples=40)
    @given(guarded_rulebooks())
    def agrees(book):
        made = list(decisions(book))
        for y, can, must, _ in simplify(book).tasks:
            named = book.needed([y]).difference(task.name for task in book.unit_of[y])
            context = named.union(book.concepts)
            values = {}
            for each in made:
                values.setdefault(each.true & context, set()).add(each.tasks[y])
            for each in made:
                assert evaluate(can, book, each) == any(values[each.true & context])
                assert evaluate(must, book, each) == all(values[each.true & context])

    agrees()


def test_diff_takes_other_cuts_for_those_of_the_same_number(cli, tmp_path):
    def book(rule, *cuts):
        names = ", ".join(f'"age>={cut}"' for cut in cuts)
        return parse_rulebook(f'group age: ordered [{names}]\nloan <- "age>={rule}"')

    assert diff(book(25, 25), book(25, 25, 30)).ok
    book(25, 25).save(old := tmp_path / "old.json")
    book(30, 30).save(new := tmp_path / "new.json")
    assert [each[:3] for each in diff(old, new).differences] == [
        (False, "loan", True),
        (True, "loan", False),
    ]
    assert cli("diff", old, new).out.count("25 <= age < 30") == 2
