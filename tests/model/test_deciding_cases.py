"""The decider and what the guards leave open, on every input of rulebooks made by hand."""

from itertools import compress, product
from math import inf, nan

import numpy as np
import pytest

from cmr_model.model import deciding
from cmr_model.model.deciding import Decider, Guarding, stages
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.selecting import choose
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import choosers, options

# Guards name tasks that are listed later, so the order of the stages is not that of the columns.
LAYERED = parse_rulebook("""
    concepts: [a, b, c]
    classes kind: [p, q, r]
    z <- a & !c
    z <- !p & y (priority 1)
    z <- false
    veto z <- q & b
    p <- a
    p <- b & c (priority 1)
    p <- false
    p <- false
    q <- !b
    q <- x & a (priority 1)
    q <- false
    r <- c (priority -1)
    r <- false
    veto q <- c & !a
    veto q <- y & !a
    y <- a
    y <- !b
    y <- b & c (priority 2)
    y <- false (priority -1)
    veto y <- a & c & !b
    x <- !c
""")
ONE_SET = parse_rulebook("concepts: [a, b]\nclasses kind: [p, q]\np <- a\nq <- b")
PLAIN = parse_rulebook("concepts: [a, b]\ny <- a\ny <- a & b\ny <- !b\nz <- b")
RANKED = parse_rulebook("""
    concepts: [a, b]
    classes kind: [p, q]
    p <- a (priority 2)
    p <- false (priority -1)
    q <- b (priority -2)
    q <- false (priority -1)
""")  # No rule has priority 0.
REVERSED = parse_rulebook("concepts: [a, b]\np <- a\nq <- b\nclasses kind: [q, p]")
BOOKS = [LAYERED, ONE_SET, REVERSED, RANKED, PLAIN]


def every_input(book, times=1):
    return np.array(list(product([False, True], repeat=len(book.concepts))) * times)


def some_logits(book, rows):
    shape = rows, sum(len(task.rules) for task in book.tasks)
    return np.random.default_rng(0).choice(np.float32([nan, -inf, inf, -1, 0, 1]), shape)


def guarding(book):
    return Guarding(book, [(task.name, rule) for task in book.tasks for rule in task.rules])


@pytest.mark.parametrize("book", BOOKS)
@pytest.mark.parametrize("has_logits", [False, True])
def test_the_choice_is_the_verifier_s(book, has_logits):
    concepts = every_input(book, 20)
    logits = some_logits(book, len(concepts)) if has_logits else None
    found, expected = Decider(book)(concepts, logits), choose(book, concepts, logits)
    ids = np.array([rule.id for task in book.tasks for rule in task.rules])
    assert found.selected.tolist() == ids[expected.selected].tolist()
    assert found.tasks.tolist() == expected.tasks.tolist()


@pytest.mark.parametrize("book", BOOKS)
def test_guards_read_the_tasks_that_are_given(book):
    names = list(book.task_by_name)
    concepts = every_input(book, 8)
    tasks = np.random.default_rng(0).random((len(concepts), len(names))) < 0.5
    found = Decider(book)(concepts, None, tasks)
    for row in range(len(concepts)):
        given = dict(zip(names, tasks[row], strict=True))
        decision = Decision(frozenset(compress(book.concepts, concepts[row])), {}, given)
        for unit in choosers(book):
            choices = set().union(*options(book, unit, decision))
            rules = [(y, book.task(y).rule_by_id[number]) for y, number in choices]
            for y in unit:
                able = any(name == y and rule.fires(decision.true) for name, rule in rules)
                vetoed = any(veto.fires(decision.true) for veto in book.task(y).vetoes)
                settled = vetoed or any(rule.priority > 0 for _, rule in rules)
                at = row, names.index(y)
                assert (found.rules_only[at], found.settled[at]) == (able, settled)


@pytest.mark.parametrize(("cells", "step"), [(1, 1), (12, 2), (18, 3), (1000, 166)])
def test_many_inputs_are_decided_in_steps_with_the_same_result(monkeypatch, cells, step):
    concepts = every_input(PLAIN, 2)
    logits = some_logits(PLAIN, len(concepts))
    whole = Decider(PLAIN)(concepts, logits)
    monkeypatch.setattr(deciding, "_CELLS", cells)
    assert Decider(PLAIN).step == step
    assert all(map(np.array_equal, Decider(PLAIN)(concepts, logits), whole))


def test_tasks_share_a_stage_unless_a_guard_or_a_class_set_parts_them():
    found = [([task.name for task in tasks], is_set) for tasks, is_set in stages(LAYERED)]
    assert found == [(["y", "x"], False), (["p", "q", "r"], True), (["z"], False)]


GUARDED = parse_rulebook("""
    concepts: [no, must, other]
    classes kind: [p, q]
    y <- must (priority 1)
    y <- other
    y <- false (priority -1)
    veto y <- no
    p <- must (priority 1)
    q <- other & must (priority 1)
    q <- other
    veto p <- no
    veto q <- no & other
""")


@pytest.mark.parametrize(
    ("concepts", "allowed", "forced", "chances"),
    [
        ([0, 0, 0], [1, 1, 1], [0, 0, 0], [0.3, 0.25, 0.75]),
        ([0, 0, 1], [1, 1, 1], [0, 0, 0], [0.3, 0.25, 0.75]),
        ([0, 1, 0], [1, 1, 0], [1, 1, 0], [1, 1, 0]),
        ([0, 1, 1], [1, 1, 1], [1, 1, 1], [1, 0.25, 0.75]),
        ([1, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 1]),
        ([1, 0, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]),
    ],
)
def test_what_the_guards_leave_open(concepts, allowed, forced, chances):
    concepts, tasks = np.array([concepts] * 2, bool), np.zeros((2, 3), bool)
    found = guarding(GUARDED)(concepts, tasks)
    assert [each[0].tolist() for each in found] == [allowed, forced]
    scores = np.float32([[0.3, 0.1, 0.3]] * 2)
    assert np.allclose(guarding(GUARDED).probabilities(concepts, tasks, scores), [chances] * 2)


@pytest.mark.parametrize(
    ("concepts", "labels", "contradicted"),
    [
        ([0, 0, 0], [0, 0, 0], False),
        ([0, 0, 0], [1, 1, 0], False),
        ([1, 0, 0], [1, 0, 1], True),  # against a veto
        ([1, 0, 0], [0, 0, 1], False),
        ([nan, 0, 0], [1, 0, 1], False),
        ([0, 1, 0], [0, 1, 0], True),  # against a must
        ([0, 1, 0], [nan, 1, 0], False),
        ([0, 1, 0], [1, 0, nan], True),
        ([0, 1, 1], [1, 0, 1], False),  # Either class meets a must.
        ([0, 1, 1], [1, 0, nan], False),
        ([0, 1, 1], [1, 0, 0], True),
    ],
)
def test_labels_that_a_guard_rules_out(concepts, labels, contradicted):
    found = guarding(GUARDED).contradicted(np.float32([concepts]), np.float32([labels]))
    assert found.tolist() == [contradicted]


@pytest.mark.parametrize(
    ("guard", "chance"), [("veto y <- a", 0), ("y <- a (priority 1)", 1), ("", 0.25)]
)
def test_one_guard_on_one_task_is_enough_to_move_a_probability(guard, chance):
    book = parse_rulebook(f"y <- b\nz <- a\ny <- false\n{guard}")
    concepts, tasks = np.ones((1, 2), bool), np.zeros((1, 2), bool)
    found = guarding(book).probabilities(concepts, tasks, np.float32([[0.25, 0]]))
    assert found.tolist() == [[chance, 0]]


def test_classes_that_all_score_0_share_the_probability():
    concepts, tasks = np.ones((1, 2), bool), np.zeros((1, 2), bool)
    found = guarding(ONE_SET).probabilities(concepts, tasks, np.zeros((1, 2), np.float32))
    assert found.tolist() == [[0.5, 0.5]]
