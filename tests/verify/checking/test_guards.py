"""Guarded rulebooks, against a plain enumeration of the allowed selections."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import PropertyError, Rulebook, Selector, check
from cmr_verify.checking.results import NeededGuard
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import conforms, evaluate
from cmr_verify.logic.selecting import choose
from cmr_verify.rulebook.guards import acting
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import (
    CASES,
    ENGINES,
    choice,
    choosers,
    decisions,
    inputs,
    options,
    result,
)
from tests.verify.strategies import formulas, guarded_rulebooks

LOANS = Rulebook.load(CASES / "loans/rulebook.json")
ROAD = Rulebook.load(CASES / "road/rulebook.json")


@settings(max_examples=60)
@given(guarded_rulebooks(most_concepts=3))
def test_replay_accepts_the_allowed_decisions_and_no_others(book):
    allowed = list(decisions(book))
    assert {model.concepts for model in allowed} == set(inputs(book))
    names = list(book.task_by_name)
    for true, ids in product(inputs(book), product(*(t.rule_by_id for t in book.tasks))):
        for values in product([False, True], repeat=len(names)):
            picks, tasks = (dict(zip(names, each, strict=True)) for each in (ids, values))
            decision = Decision(true, picks, tasks)
            assert conforms(book, decision) == (decision in allowed)


@pytest.mark.parametrize(
    ("true", "selected"),
    [
        ("age>=18 rich", {"loan": 3, "gold": 2, "plain": 1}),  # A priority rule is passed over.
        ("age>=18 rich", {"loan": 1, "gold": 1, "plain": 1}),  # Two classes.
        ("age>=18 rich", {"loan": 1, "gold": 2, "plain": 2}),  # None, although one could be.
        ("rich", {"loan": 1, "gold": 1, "plain": 2}),  # A veto is ignored.
    ],
)
def test_replay_refuses_what_a_guard_forbids(true, selected):
    tasks = {task: rule_id == 1 for task, rule_id in selected.items()}
    assert not conforms(LOANS, Decision(frozenset(true.split()), selected, tasks))


@pytest.mark.parametrize("engine", ENGINES)
def test_small_class_sets(engine):
    book = parse_rulebook("classes k: [y, z]\ny <- !a\nz <- !a\nw <- y (priority 1)\nw <- false")
    text = "!a -> y ^ z\na -> !(y | z)\nfires(w, 1) <-> y\nw <-> y\ncover y\ncover z & !a"
    assert check(book, text=text, engine=engine)


def test_a_witness_must_list_the_tasks_that_guards_need():
    true = frozenset({"age>=18", "rich"})
    assert conforms(LOANS, Decision(true, {"loan": 1}, {"loan": True}))
    assert not conforms(
        LOANS, Decision(true, {"gold": 2, "plain": 1}, {"gold": False, "plain": True})
    )
    assert set(result("plain", LOANS).witness.tasks) == {"loan", "gold", "plain"}


@settings(max_examples=80)
@given(st.data())
def test_a_model_takes_the_allowed_rule_with_the_highest_logit(data):
    book = data.draw(guarded_rulebooks())
    rows, keys = list(inputs(book)), [(t.name, r.id) for t in book.tasks for r in t.rules]
    random = np.random.default_rng(data.draw(st.integers(0, 9)))
    logits = random.choice([np.nan, -np.inf, np.inf, 0, 1, 2], (len(rows), len(keys)))
    concepts = np.array([[c in true for c in book.concepts] for true in rows])
    given_logits = data.draw(st.booleans())
    chosen = choose(book, concepts, logits if given_logits else None)
    for true, picks, values, scores in zip(rows, *chosen, logits, strict=True):
        tasks = dict(zip(book.task_by_name, values.tolist(), strict=True))
        decision = Decision(true, dict(keys[pick] for pick in picks), tasks)
        assert conforms(book, decision)
        score = np.nan_to_num(scores, nan=-9, neginf=-9) if given_logits else np.zeros(len(keys))
        for names in choosers(book):
            allowed = [keys.index(key) for each in options(book, names, decision) for key in each]
            best = sorted(allowed, key=lambda place: (-score[place], place))[:1]
            assert choice(book, names, decision) == {keys[place] for place in best}


@settings(max_examples=100)
@given(st.data())
def test_the_essential_part_is_the_least_that_keeps_the_decision(data):
    book = data.draw(guarded_rulebooks())
    claim = data.draw(formulas(book, 2))
    witness = result(str(claim), book, engine=data.draw(st.sampled_from(["sat", "naive"]))).witness
    if witness is None or book.guarded.isdisjoint(witness.tasks):
        return
    relevant = {task for task in witness.tasks if task in book.guarded or task in str(claim)}
    same = {
        m.concepts
        for m in decisions(book)
        if witness.selected.items() <= m.selected.items() and not evaluate(claim, book, m)
        and all(m.tasks[y] == witness.tasks[y] for y in book.needed(relevant & book.guarded))
    }  # fmt: skip

    def keeps(part):
        return all(t in same for t in inputs(book) if all((c in t) == v for c, v in part.items()))

    assert keeps(witness.essential)
    if book.needed(book.guarded & witness.tasks.keys()) == witness.tasks.keys():
        for spare in witness.essential:
            assert not keeps({c: v for c, v in witness.essential.items() if c != spare})


def test_a_veto_that_changes_nothing_still_brings_its_tasks():
    book = parse_rulebook("y <- a\nveto z <- y\nz <- false")
    assert set(result("z", book).witness.tasks) == {"y", "z"}


def test_a_counterexample_keeps_the_concepts_of_the_veto_that_acted():
    found = result("age >= 18 & rich -> loan", LOANS)
    assert found.witness.essential == {"age>=18": True, "rich": True, "defaulted": True}
    assert found.cause == "rules"
    assert result("age >= 18 & employed & !defaulted -> loan", LOANS).cause == "selector"


@pytest.mark.parametrize(
    ("true", "task", "act"),
    [
        ("sign", "go", ("veto", "go", 1)),
        ("red", "stop", ("priority", "stop", 2)),
        ("green pedestrian", "go", ("outranked", "stop", 1)),
        ("pedestrian blocked", "swerve", ("tie", "stop", 1)),
        ("blocked", "go", None),
        ("green blocked sign", "lamp", None),
    ],
)
def test_the_guard_that_acted(true, task, act):
    models = [
        m for m in decisions(ROAD) if m.concepts == set(true.split()) and not m.tasks["swerve"]
    ]
    found = acting(ROAD, task, models[0])
    assert (found and (found.kind, found.task, found.rule.id)) == act


def test_a_priority_rule_acts_on_a_task_of_its_own():
    model = next(m for m in decisions(ROAD) if m.tasks["swerve"])
    assert acting(ROAD, "lamp", model) == ("priority", "lamp", ROAD.task("lamp").rules[0])


def test_an_explanation_names_the_guards():
    def guards(text):
        return result(text, LOANS, explain=True).explanation.guards

    assert guards("defaulted -> !loan") == (NeededGuard("loan", "veto", 1),)
    assert guards("age >= 18 & rich & !defaulted -> loan") == (NeededGuard("loan", "rule", 1),)


@settings(max_examples=100)
@given(st.data())
def test_a_property_holds_with_only_what_its_explanation_names(data):
    book = data.draw(guarded_rulebooks())
    task, concept = (data.draw(st.sampled_from(each)) for each in (book.tasks, book.concepts))
    signs = data.draw(st.sampled_from([("", ""), ("!", ""), ("", "!"), ("!", "!")]))
    found = result(f"{signs[0]}{concept} -> {signs[1]}{task.name}", book, explain=True)
    if found.verdict != "holds":
        return
    kept = {(rule.task, rule.id): rule.literals for rule in found.explanation.rules}

    def stripped(task):
        def cut(rule):
            names = kept.get((task.name, rule.id), {})
            sides = ([n for n in side if n in names] for side in (rule.positive, rule.negative))
            return replace(rule, positive=next(sides), negative=next(sides))

        named = found.explanation.guards
        vetoes = [v for v in task.vetoes if NeededGuard(task.name, "veto", v.id) in named]
        return replace(task, rules=list(map(cut, task.rules)), vetoes=vetoes)

    groups = [group for group in book.groups if group.name in found.explanation.groups]
    bare = replace(book, tasks=list(map(stripped, book.tasks)), groups=groups)
    assert result(found.text, bare, engine="naive").verdict == "holds"


def test_an_assumption_on_a_rule_that_names_a_task_is_about_behaviour():
    assert "assumed, not proved" in result("assume fires(lamp, 1)\n!red", ROAD).warnings[0]
    assert not result("assume fires(lamp, 2)\nsign", ROAD).warnings
    with pytest.raises(PropertyError, match="about tasks or selectors"):
        check(ROAD, text="assume fires(lamp, 1)\nindependent(horn, sign)")


def one_ranking(book, one, other):
    """Whether one ranking of the rules explains both decisions."""
    return not any(
        choice(book, names, one) != choice(book, names, other)
        and choice(book, names, one) in options(book, names, other)
        and choice(book, names, other) in options(book, names, one)
        for names in choosers(book)
    )


def needed_by(book, name):
    needed = {name}
    for _ in book.tasks:
        needed |= {y for names in choosers(book) if needed & set(names) for y in names}
        needed |= {y for task in needed for y in book.task(task).concepts if y in book.task_by_name}
    return needed


@settings(max_examples=150)
@given(st.data())
def test_two_inputs_agree_with_enumeration(data):
    book = data.draw(guarded_rulebooks(most_concepts=3))
    concept = st.sampled_from(book.concepts)
    if data.draw(st.integers(0, 3)):
        book = replace(
            book, selector=Selector(data.draw(st.lists(concept, unique=True, max_size=1)))
        )
    op = data.draw(st.sampled_from(["independent", "increasing", "decreasing", "rules_ignore"]))
    groups = [g for g in book.groups if g.kind == "ordered" or not op.endswith("creasing")]
    if groups and data.draw(st.booleans()):
        group = data.draw(st.sampled_from(groups))
        items = {*group.concepts, *([group.missing] if not op.endswith("creasing") else [])} - {
            None
        }
        text = f"{op}(y0, group({group.name}))"
    else:
        items = {data.draw(concept)}
        text = f"{op}(y0, {min(items)})"
    read = set(book.selector.inputs) if book.selector else set(book.concepts)
    ordered = (g for g in book.groups if g.kind == "ordered" and items & set(g.members))
    varying = items.union(*(group.concepts for group in ordered if op != "rules_ignore"))
    pairs = [
        (one, other)
        for one, other in product(decisions(book), repeat=2)
        if one.concepts ^ other.concepts <= varying
        and one.concepts & items != other.concepts & items
        and (one.concepts & items < other.concepts & items or not op.endswith("creasing"))
        and (read & (one.concepts ^ other.concepts) or one_ranking(book, one, other))
    ]
    if not pairs:
        with pytest.raises(PropertyError, match="no two valid inputs"):
            check(book, text=text)
        return
    bodies = [r for y in needed_by(book, "y0") for r in book.task(y).rules + book.task(y).vetoes]

    def met(rule, true):
        return set(rule.positive) & set(book.concepts) <= true and not true & set(rule.negative)

    fails = {
        "independent": lambda x, y: x.tasks["y0"] != y.tasks["y0"],
        "rules_ignore": lambda x, y: any(met(r, x.concepts) != met(r, y.concepts) for r in bodies),
        "increasing": lambda x, y: x.tasks["y0"] > y.tasks["y0"],
        "decreasing": lambda x, y: x.tasks["y0"] < y.tasks["y0"],
    }[op]
    failing = [pair for pair in pairs if fails(*pair)]
    found = result(text, book, engine="all")
    assert found.verdict == ("violated" if failing else "holds")
    if failing:
        shown = found.witness, found.witness.other
        assert set(found.witness.tasks) == needed_by(book, "y0")
        assert any(
            all(
                set(w.concepts) == m.concepts and w.selected.items() <= m.selected.items()
                for w, m in zip(shown, pair, strict=True)
            )
            for pair in failing
        )
