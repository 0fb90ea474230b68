import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import InternalError, Selector, Task
from cmr_verify.analysis import simplify as simplifying
from cmr_verify.analysis.diff import differences
from cmr_verify.analysis.lint import lint
from cmr_verify.deadline import NEVER
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import CASES, FRUIT, FRUIT_JSON, MNIST, inputs, with_rules
from tests.verify.strategies import rulebooks, rules


def test_lint(cli, write):
    book = parse_rulebook("""
        concepts: [a, b, c, spare]
        group g: exactly_one [a, b]
        y <- a & c
        y <- !b & c
        y <- a & b
        y <- c
        y <- false
        free <- a
        free <- b
        never <- false
    """)
    ran = cli("lint", write("book.json", book.dumps()), "--format=json")
    assert ran.status == 1
    assert [
        (f["code"], f["task"] or f["concept"], f["rules"]) for f in json.loads(ran.out)["findings"]
    ] == [
        ("subsumed", "y", [1, 4]),
        ("duplicate", "y", [2, 1]),
        ("never-fires", "y", [3]),
        ("selector-decides", "free", []),
        ("constant", "never", []),
        ("unused-concept", "spare", []),
    ]
    assert cli("lint", FRUIT_JSON).status == 0
    assert cli("lint", FRUIT_JSON, "--timeout=0").status == 3
    cebab = cli("lint", CASES / "cebab/rulebook.json", "--ignore", "subsumed")
    assert cebab.out.count("selector-decides") == 2 and cebab.out.endswith("2 findings\n")


@given(rulebooks(most_concepts=4, most_tasks=1))
def test_lint_agrees_with_brute_force(book):
    (task,), valid = book.tasks, list(inputs(book))
    where = {rule.id: {true for true in valid if rule.fires(true)} for rule in task.rules}
    expected = []
    for place, rule in enumerate(task.rules):
        own = where[rule.id]
        if any(where[r.id] == own if own else r.never and rule.never for r in task.rules[:place]):
            expected.append("duplicate")
        elif not own and not rule.never:
            expected.append("never-fires")
        elif own and any(own < other for other in where.values()):
            expected.append("subsumed")
    outcomes = {frozenset(rule.fires(true) for rule in task.rules) for true in valid}
    if len(outcomes) == 1:
        expected.append("constant" if len(outcomes.pop()) == 1 else "selector-decides")
    assert [finding.code for finding in lint(book, NEVER) if finding.task] == expected


def test_diff_goes_by_meaning(cli, write):
    same = with_rules(
        FRUIT, lambda y, r: replace(r, id=9 - r.id, negative=r.negative * (y != "apple"))
    )
    assert cli("diff", FRUIT_JSON, write("same.json", same.dumps())).status == 0
    assert cli("diff", FRUIT_JSON, write("same.json", same.dumps()), "--no-groups").status == 1
    wider = with_rules(
        FRUIT, lambda y, r: replace(r, positive=["red"]) if "red" in r.positive else r
    )
    ran = cli("diff", FRUIT_JSON, write("wider.json", wider.dumps()))
    assert (ran.status, ran.out.splitlines()) == (1, [
        "apple = true became possible",
        "    input     red, not round",
        "    now by    [1] apple when red",
        "1 difference",
    ])  # fmt: skip


def test_diff_says_what_it_did_not_compare(cli, write):
    one, other = (
        write(f"{n}.json", replace(FRUIT, metadata={"weights_sha256": n}).dumps()) for n in "ab"
    )
    for new in (one, other):
        ran = cli("diff", one, new)
        assert ran.status == 0 and "Not compared: which of the allowed decisions" in ran.out
        assert ("weights differ" in ran.out) == (new is other)


def test_diff_of_groups_and_tasks(cli, write):
    other = replace(FRUIT, groups=(), tasks=[FRUIT.tasks[0], replace(FRUIT.tasks[1], name="sold")])
    shown = cli("diff", FRUIT_JSON, write("other.json", other.dumps())).out
    assert all(
        s in shown for s in ("inputs became possible", "for_sale was removed", "sold was added")
    )


@given(st.data())
def test_diff_agrees_with_brute_force(data):
    old = data.draw(rulebooks(most_concepts=4, most_tasks=1))
    kept = [data.draw(st.just(rule) | rules(old.concepts, rule.id)) for rule in old.tasks[0].rules]
    new = replace(old, tasks=[Task("y0", kept)])

    def changes(true):
        before, after = ({rule.fires(true) for rule in book.tasks[0].rules} for book in (old, new))
        return {(value in after, value) for value in before ^ after}

    found = list(differences(old, new, NEVER))
    assert {(d.possible, d.value) for d in found} == set().union(*map(changes, inputs(old)))
    for each in found:
        alike = [t for t in inputs(old) if all((c in t) == v for c, v in each.essential.items())]
        assert set(each.concepts) in alike
        assert all((each.possible, each.value) in changes(true) for true in alike)


@pytest.fixture(scope="module")
def simplify(require):
    require("pyeda", module=True)
    return lambda book, seconds=60: list(simplifying.simplify(book, book.tasks, seconds))


def test_simplify(simplify, cli):
    book = parse_rulebook(
        "y <- a & b\ny <- a & !b\nz <- a\nz <- a & b\nno <- false\nfree <- a\nfree <- !a"
    )
    assert [(str(s.can_be_true), str(s.must_be_true)) for s in simplify(book)] == [
        ("a", "false"), ("a", "a & b"), ("false", "false"), ("true", "false"),
    ]  # fmt: skip
    assert str(simplify(MNIST)[2].can_be_true) == "d0_0 & d1_2 | d0_1 & d1_1 | d0_2 & d1_0"
    assert "can be true   !yellow & round" in cli("simplify", FRUIT_JSON, "--task", "apple").out


def test_simplify_agrees_with_brute_force(simplify, espresso):
    @settings(max_examples=60)
    @given(rulebooks(most_tasks=1))
    def agrees(book):
        (found,) = simplify(book)
        for true in inputs(book):
            values = [rule.fires(true) for rule in book.tasks[0].rules]
            assert evaluate(found.can_be_true, book, Decision(true, {}, {})) == any(values)
            assert evaluate(found.must_be_true, book, Decision(true, {}, {})) == all(values)

    agrees()


def test_simplify_is_bounded(simplify, cli, write):
    book = parse_rulebook("".join(f"y <- a{i} & b{i}\n" for i in range(26)))
    ran = cli("simplify", write("hard.json", book.dumps()), "--timeout", "0.2")
    assert ran.status == 3 and "not minimised" in ran.out and "a25 & b25" in ran.out


def test_a_script_that_simplifies_needs_no_guard_and_runs_once(simplify, write):
    call = f"cmr_verify.simplify({str(FRUIT_JSON)!r}).ok"
    script = write("script.py", f"import cmr_verify\nprint('started', flush=True)\nprint({call})")
    assert subprocess.check_output([sys.executable, script], text=True) == "started\nTrue\n"


def test_a_wrong_simplification_is_never_shown(simplify, monkeypatch):
    monkeypatch.setattr(simplifying._Espresso, "minimise", lambda self, cubes, _: cubes[:1])
    with pytest.raises(InternalError, match="not equivalent"):
        simplify(FRUIT)


def test_simplify_says_how_to_get_pyeda(cli, monkeypatch):
    monkeypatch.setattr(simplifying, "find_spec", lambda _: None)
    ran = cli("simplify", FRUIT_JSON)
    assert ran.status == 2 and 'pip install ".[pyeda]"' in ran.err


def test_diff_of_what_the_selector_reads(cli, write):
    blind = write("blind.json", replace(FRUIT, selector=Selector(FRUIT.concepts[:-1])).dumps())
    seeing = write("seeing.json", replace(FRUIT, selector=Selector(FRUIT.concepts)).dumps())
    assert "became possible for the selector to read bruised" in cli("diff", blind, seeing).out
    assert cli("diff", seeing, FRUIT_JSON).status == 0
