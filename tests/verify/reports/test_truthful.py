"""Every input that fits what a report prints gives the printed outcome."""

import json
import random
import re
from itertools import compress, product

import pytest

from cmr_verify import Group, Rule, Rulebook, Selector, Task, check
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.printing import format_literal, format_name
from cmr_verify.reports.formats import render
from cmr_verify.rulebook.model import Decision
from tests.verify.reports.reading import READABLE, counterexamples, fits

CUTS = {"age>=25": 25, "age>=45": 45, "age>65": 65.25}
AGES = [20, 25, 30, 45, 65, 65.5, 70]
TASKS = ["x", "y", "z"]


def rulebook(draw):
    concepts = [*CUTS, *["age=missing"] * draw.randrange(2), "red", "green", "paid", "rich"]

    def rule(number):
        names = draw.sample(concepts, draw.randrange(4))
        positive = [name for name in names if draw.random() < 0.5]
        return Rule(number, positive, [name for name in names if name not in positive])

    tasks = [Task(name, [rule(i + 1) for i in range(draw.randint(1, 3))]) for name in TASKS]
    groups = [Group("age", "ordered", CUTS), Group("colour", "exactly_one", ["red", "green"])]
    return Rulebook(concepts, tasks, groups, Selector(concepts[-3:]))


def statements(draw, book):
    def literals(names, most):
        chosen = draw.sample(list(names), draw.randint(1, most))
        return [format_literal(name, draw.random() < 0.5) for name in chosen]

    for _ in range(12):
        yield f"{' & '.join(literals(book.position, 3))} -> {' | '.join(literals(TASKS, 2))}"
    for task in TASKS:
        yield f"{draw.choice(['increasing', 'decreasing'])}({task}, group(age))"
        for relation in ("independent", "rules_ignore"):
            items = ["group(age)", "group(colour)", "paid", "rich", format_name("age>=45")]
            yield f"{relation}({task}, {', '.join(draw.sample(items, draw.randint(1, 3)))})"


def inputs(book):
    """Each is the true concepts and the age. Nothing ties `age=missing` to the thresholds."""
    others = [concept for concept in book.concepts if concept not in CUTS]
    for age, bits in product([None, *AGES], product([False, True], repeat=len(others))):
        true = {cut for cut in CUTS if age is not None and age >= CUTS[cut]}
        true.update(compress(others, bits))
        if book.admits(true) and (age is not None or "age=missing" in true):
            yield frozenset(true), age


def decide(book, true, selected):
    values = {y: book.task(y).rule_by_id[rule].fires(true) for y, rule in selected.items()}
    return Decision(true, selected, values)


def confirm(book, decision, kind, name, number, outcome):
    """Each clause of the sentence under a rule."""
    task, true = book.task(name), decision.concepts
    assert decision.selected[name] == number
    for clause in re.split(r", so |; | \(", outcome):
        if clause in ("fires", "does not fire"):
            assert task.rule_by_id[number].fires(true) == (clause == "fires")
        elif said := re.fullmatch(r'"?([^ "]+)"? is (true|false)\)?', clause):
            assert decision.tasks.get(said[1], said[1] in true) == (said[2] == "true")
        elif said := re.fullmatch(r"rule (\d+) would have fired", clause):
            assert task.rule_by_id[int(said[1])].fires(true)
        else:
            assert clause == "none of its rules fires"
            assert not any(rule.fires(true) for rule in task.rules)


def confirm_one(book, result, said, rules):
    def fitting(label):
        found = [true for true, age in inputs(book) if fits([said[label]], true, age)]
        assert found
        return [decide(book, true, result.witness.selected) for true in found]

    assert not any(evaluate(result.instance, book, each) for each in fitting("input"))
    assert rules
    for decision, (_, *rule) in product(
        fitting("such as" if "such as" in said else "input"), rules
    ):
        confirm(book, decision, *rule)


def confirm_two(book, result, said, rules):
    sides = {}
    for side, witness in (("first", result.witness), ("second", result.witness.other)):
        found = {true for true, age in inputs(book) if fits([said["both"], said[side]], true, age)}
        assert found == {frozenset(witness.concepts)}
        sides[side] = decide(book, found.pop(), witness.selected)
    assert rules
    for side, kind, task, number, outcome in rules:
        if side:
            confirm(book, sides[side], kind, task, number, outcome)
        else:
            rule = book.task(task).rule_by_id[number]
            (firing,) = (side for side in sides if rule.fires(sides[side].concepts))
            assert outcome == f"fires on the {firing} alone"


@pytest.mark.parametrize("seed", range(12))
def test_every_input_that_fits_gives_the_printed_outcome(seed):
    draw = random.Random(seed)
    book = rulebook(draw)
    text = "\n".join(f"property p{i}: {each}" for i, each in enumerate(statements(draw, book)))
    report = check(book, text=text)
    violated = {result.name: result for result in report.results if result.verdict == "violated"}
    printed = counterexamples("text", report)
    assert printed.keys() == violated.keys() and len(printed) > 3
    for name, result in violated.items():
        (confirm_two if result.witness.other else confirm_one)(book, result, *printed[name])
    for form in READABLE:
        assert counterexamples(form, report) == printed, form

    for entry in json.loads(render("json", [report]))["results"]:
        if "essential" in (witness := entry["witness"] or {}):
            for true, _ in inputs(book):
                if all((name in true) == value for name, value in witness["essential"].items()):
                    decision = decide(book, true, witness["selected"])
                    assert not evaluate(violated[entry["name"]].instance, book, decision)
