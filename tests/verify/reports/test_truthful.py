"""Every input that fits what a report prints gives the printed outcome."""

import json
import random
import re
from itertools import compress, product

import pytest

from cmr_verify import ClassSet, Group, Rule, Rulebook, Selector, Task, check
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.printing import format_literal
from cmr_verify.reports.formats import render
from cmr_verify.rulebook.model import Decision
from cmr_verify.rulebook.names import format_name
from tests.verify.helpers import choice, choosers, options
from tests.verify.reports.reading import READABLE, counterexamples, fits, is_so

CUTS = ["age>=25", "age>=45", "age>65"]
AGES = [20, 25, 27, 30, 40, 45, 50, 65, 70]  # On and between all the constants here.
SIGNS = ["<", "<=", ">", ">=", "==", "!="]
TASKS = ["w", "x", "y", "z"]


def rulebook(draw, version):
    missing = ["age=missing"] * draw.randrange(2)
    concepts = [*CUTS, *missing, "red", "green", "paid", "rich"]
    classes = [ClassSet("kind", ["x", "y"])] * (version == 2 and draw.random() < 0.7)

    def rule(number, names, priority=0):
        names = draw.sample(names, draw.choice([0, 1, 1, 2, 3]))
        positive = [name for name in names if draw.random() < 0.5]
        negative = [name for name in names if name not in positive]
        return Rule(number, positive, negative, priority=priority)

    def task(name, earlier):
        ids = range(1, draw.randint(2, 4))
        if version == 1:
            return Task(name, [rule(i, concepts) for i in ids])
        is_class, named = bool(classes) and name in "xy", concepts + earlier
        ranks = [draw.choice([0, 0, 1, 2, -is_class]) for _ in ids]
        rules = [rule(i, named if r > 0 else concepts, r) for i, r in zip(ids, ranks, strict=True)]
        never = Rule(9, never=True, priority=-draw.randrange(2) if 0 in ranks else 0)
        vetoes = [rule(i, named) for i in range(1, draw.randint(1, 3))]
        return Task(name, [*rules, never], [v for v in vetoes if v.positive or v.negative])

    tasks = list(map(task, TASKS, [[], ["w"], ["w"], ["w", "x", "y"]]))
    groups = [
        Group("age", "ordered", CUTS, *missing[: version - 1]),
        Group("colour", "exactly_one", ["red", "green"]),
    ]
    return Rulebook(concepts, tasks, groups, Selector(concepts[-3:]), classes=classes)


def statements(draw, book):
    def literals(names, most):
        chosen = draw.sample(list(names), draw.randint(1, most))
        return [format_literal(name, draw.random() < 0.5) for name in chosen]

    for number in range(14):
        compared = f"age {draw.choice(SIGNS)} {draw.choice([25, 30, 65])}"
        premises = literals(book.position, 2) + [compared] * (number % 2)
        yield f"{' & '.join(premises)} -> {' | '.join(literals(TASKS, 2))}"
    for task in TASKS:
        yield f"{draw.choice(['increasing', 'decreasing'])}({task}, group(age))"
        for relation in ("independent", "rules_ignore"):
            items = ["group(age)", "group(colour)", "paid", "rich", format_name("age>=45")]
            yield f"{relation}({task}, {', '.join(draw.sample(items, draw.randint(1, 3)))})"


class World:
    """The inputs that meet the groups and are not of the excluded age, and decisions on them."""

    def __init__(self, book, excluded):
        self.book, self.inputs = book, []
        others = [concept for concept in book.concepts if concept not in CUTS]
        for age, bits in product([None, *AGES], product([False, True], repeat=len(others))):
            true = frozenset(compress(others, bits)) | reached(CUTS, age)
            known = age is not None or "age=missing" in true
            if book.admits(true) and known and not (excluded and is_so(excluded, true, age)):
                self.inputs.append((true, age))

    def decide(self, true, age, witness):
        """The witness's rules on this input, where the guards must allow them."""
        book, selected = self.book, witness.selected
        names = true = true | reached(witness.thresholds, age)
        for y in book.in_order(selected):
            names |= {y} if book.task(y).rule_by_id[selected[y]].fires(names) else set()
        decision = Decision(true, selected, {y: y in names for y in selected})
        for tasks in choosers(book):
            if tasks[0] in selected:
                assert choice(book, tasks, decision) in options(book, tasks, decision)
        return decision

    def fitting(self, said, witness):
        found = [
            self.decide(true, age, witness)
            for true, age in self.inputs
            if fits(said, true | reached(witness.thresholds, age), age)
        ]
        assert found
        return found

    def breaks(self, result, decision):
        theory = self.book.with_thresholds(result.witness.thresholds)
        return not evaluate(result.instance, theory, decision)


def reached(thresholds, age):
    return {name for name in thresholds if is_so(re.sub("(>=?)", r" \1 ", name), (), age)}


def confirm(book, decision, kind, name, number, outcome):
    """Each clause of the sentence under a rule or a veto."""
    task, true = book.task(name), decision.true
    if number is None:
        number = decision.selected[name]
        assert task.rule_by_id[number].never
    (rule,) = (r for r in (task.vetoes if kind == "veto" else task.rules) if r.id == number)
    unit = next(tasks for tasks in choosers(book) if name in tasks)
    allowed = options(book, unit, decision)
    if kind == "rule" and ", but " not in outcome:
        assert decision.selected[name] == number
    for clause in re.split(r", so |, but |[;:] | \(", outcome):
        if clause in ("fires", "applies", "does not fire"):
            assert rule.fires(true) == (clause != "does not fire")
        elif said := re.fullmatch(r"(.+) is (true|false)\)?", clause):
            assert (said[1].replace(" ", "") in true) == (said[2] == "true")
        elif said := re.fullmatch(r"age is (not )?missing\)", clause):
            assert ("age=missing" in true) != bool(said[1])
        elif said := re.fullmatch(r"rule (\d+) would have fired", clause):
            assert task.rule_by_id[int(said[1])].fires(true) and {(name, int(said[1]))} in allowed
        elif said := re.fullmatch(r"rule (\d+) of (\w) comes first", clause):
            assert decision.selected[said[2]] == int(said[1]) and decision.tasks[said[2]]
            assert book.task(said[2]).rule_by_id[int(said[1])].priority > rule.priority
        elif said := re.match(r"the model (prefers|could also pick) rule (\d+) of (\w)", clause):
            assert {(name, number)} in allowed and {(said[3], int(said[2]))} in allowed
            assert decision.tasks[said[3]] == (said[1] == "prefers")
        elif clause == "this rule leaves the model no choice":
            assert all(task.rule_by_id[each].fires(true) for ((_, each),) in allowed)
        elif clause == "no rule of kind that applies comes before it":
            assert {(name, number)} in allowed
        else:
            assert clause == "none of its rules fires"
            assert not any(each.fires(true) for each in task.rules)


def confirm_one(world, result, said, rules):
    assert all(world.breaks(result, d) for d in world.fitting([said["input"]], result.witness))
    decisions = world.fitting([said.get("such as", said["input"])], result.witness)
    for decision, (_, *rule) in product(decisions, rules):
        confirm(world.book, decision, *rule)


def confirm_two(world, result, said, rules):
    sides = {}
    for side, witness in (("first", result.witness), ("second", result.witness.other)):
        found = world.fitting([said["both"], said[side]], witness)
        assert {each.concepts for each in found} == {witness.decision.concepts}
        sides[side] = found[0]
    for side, kind, name, number, outcome in rules:
        if side:
            confirm(world.book, sides[side], kind, name, number, outcome)
            continue
        task = world.book.task(name)
        (rule,) = (r for r in (task.vetoes if kind == "veto" else task.rules) if r.id == number)
        given = set(rule.positive).intersection(TASKS if "concepts" in outcome else ())
        (met,) = (side for side in sides if rule.fires(sides[side].concepts | given))
        assert outcome.endswith(f" on the {met} alone")


@pytest.mark.parametrize(
    ("version", "seed"), [*product([1, 2], range(8)), *product([2], range(8, 14))]
)
def test_every_input_that_fits_gives_the_printed_outcome(version, seed):
    draw = random.Random(seed)
    book, excluded = rulebook(draw, version), "age == 30" * (seed % 4 == 0)
    lines = [f"property p{i}: {each}" for i, each in enumerate(statements(draw, book))]
    report = check(book, text="\n".join(lines + [f"assume !({excluded})"] * bool(excluded)))
    violated = {result.name: result for result in report.results if result.verdict == "violated"}
    printed, world = counterexamples("text", report), World(book, excluded)
    assert printed.keys() == violated.keys() and len(printed) > 3
    for name, (said, rules) in printed.items():
        assert rules
        (confirm_two if "both" in said else confirm_one)(world, violated[name], said, rules)
    for form in READABLE[1:]:
        assert counterexamples(form, report) == printed, form

    for entry in json.loads(render("json", [report]))["results"]:
        if "essential" in (witness := entry["witness"] or {}):
            result, essential = violated[entry["name"]], witness["essential"].items()
            for true, age in world.inputs:
                every = true | reached(witness.get("thresholds", ()), age)
                if all((name in every) == value for name, value in essential):
                    assert world.breaks(result, world.decide(true, age, result.witness))
