"""Rulebooks to test with, and a brute-force oracle that shares nothing with the engines."""

from dataclasses import replace
from itertools import compress, product
from pathlib import Path

from cmr_verify import Rulebook, check
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.rulebook.model import Decision

ROOT = Path(__file__).resolve().parents[2]
CASES = Path(__file__).parent / "cases"
ENGINES = ["sat", "smt", "naive"]
FRUIT_JSON = ROOT / "examples/fruit/rulebook.json"
FRUIT_PROP = ROOT / "examples/fruit/fruit.prop"
FRUIT = Rulebook.load(FRUIT_JSON)
MNIST = Rulebook.load(CASES / "mnist_add/rulebook.json")
LOANS = Rulebook.load(CASES / "thresholds/rulebook.json")
PLAIN = parse_rulebook("""
concepts: [a, b, c, x_0, x_1, x_2]
group xs: at_most_one [x_0, x_1, x_2]
y <- a
y <- b & !c
[4] z <- x_0
""")


def result(text, rulebook=PLAIN, **options):
    """The result of a property file with one thing to check."""
    (only,) = check(rulebook, text=text, **options).results
    return only


def inputs(rulebook):
    """Every set of true concepts that meets the groups."""
    for bits in product([False, True], repeat=len(rulebook.concepts)):
        true = frozenset(compress(rulebook.concepts, bits))
        if rulebook.admits(true):
            yield true


def decisions(rulebook, assumptions=()):
    """Every model of the theory and the assumptions."""
    for true in inputs(rulebook):
        for rules in product(*(task.rules for task in rulebook.tasks)):
            picked = dict(zip(rulebook.task_by_name, rules, strict=True))
            names = true
            for _ in picked:  # A rule may name tasks, but not in a circle.
                names = true | {task for task, rule in picked.items() if rule.fires(names)}
            decision = Decision(
                true,
                {task: rule.id for task, rule in picked.items()},
                {task: task in names for task in picked},
            )
            if all(
                choice(rulebook, tasks, decision) in options(rulebook, tasks, decision)
                for tasks in choosers(rulebook)
            ) and all(evaluate(formula, rulebook, decision) for formula in assumptions):
                yield decision


def choosers(rulebook):
    """The names in each class set, and each other task's by itself."""
    sets = [each.tasks for each in rulebook.classes]
    return sets + [(y,) for y in rulebook.task_by_name if not any(y in each for each in sets)]


def choice(rulebook, tasks, decision):
    """What a decision selects for them; for a class set, leaving out the `never` rules."""
    picks = [(y, rulebook.task(y).rule_by_id[decision.selected[y]]) for y in tasks]
    return {(y, rule.id) for y, rule in picks if len(tasks) == 1 or not rule.never}


def options(rulebook, tasks, decision):
    """Each choice that the guards allow, given the decision's concepts and other tasks."""
    true = decision.concepts | {task for task, value in decision.tasks.items() if value}
    vetoed = {y for y in tasks if any(veto.fires(true) for veto in rulebook.task(y).vetoes)}
    rules = [(y, rule) for y in tasks for rule in rulebook.task(y).rules]
    enabled = [(y, rule) for y, rule in rules if y not in vetoed and rule.fires(true)]
    top = [(y, r) for y, r in enabled if all(r.priority >= other.priority for _, other in enabled)]
    if len(tasks) > 1:
        return [{(y, rule.id)} for y, rule in top] or [set()]
    if vetoed:
        return [{(y, rule.id)} for y, rule in rules if rule.never]
    if any(rule.priority > 0 for _, rule in enabled):
        return [{(y, rule.id)} for y, rule in top]
    return [{(y, rule.id)} for y, rule in rules if rule.priority == 0]


def pigeonhole(holes):
    """A true property that takes any solver very long, and its rulebook."""
    names = ", ".join(f"p{i}_{j}" for i in range(holes + 1) for j in range(holes))
    rulebook = parse_rulebook(f"concepts: [{names}]\ny <- true")
    return rulebook, (
        f"property hard: (forall i in 0..{holes}: exists j in 0..{holes - 1}: p{{i}}_{{j}}) -> "
        f"exists j in 0..{holes - 1}, i in 0..{holes}, k in 0..i - 1: p{{i}}_{{j}} & p{{k}}_{{j}}"
    )


def holds(formula, rulebook, assumptions=()):
    """Whether a formula is true in every model."""
    return all(evaluate(formula, rulebook, model) for model in decisions(rulebook, assumptions))


def with_rules(rulebook, change):
    """The rulebook with `change(task name, rule)` in place of each rule."""
    tasks = [replace(t, rules=[change(t.name, rule) for rule in t.rules]) for t in rulebook.tasks]
    return replace(rulebook, tasks=tasks)
