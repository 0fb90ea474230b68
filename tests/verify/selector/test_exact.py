import json
from dataclasses import replace
from itertools import product
from operator import eq, ge, le

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import (
    ContradictionError,
    InputError,
    InternalError,
    Rule,
    Rulebook,
    Selector,
    Task,
    Theory,
    check,
    entails,
)
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.engines import batching
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import conjunction, disjunction
from cmr_verify.logic.selecting import choose
from cmr_verify.rulebook.model import Decision
from cmr_verify.selector import enumeration
from cmr_verify.selector.exact import ExactEngine
from cmr_verify.selector.network import Network
from cmr_verify.selector.refinement import Regions
from tests.verify.helpers import CASES, FRUIT, decisions, inputs, with_rules
from tests.verify.selector.networks import bind, logits, random_tensors, selectors
from tests.verify.strategies import formulas, guarded_rulebooks, rulebooks

GOOD = "red & round -> apple"
FAMILIES = ["y -> c", "y -> !c | c0", "y & c -> c0", "!y | (c ^ c0)", "!(y & c & !c0)", "c -> y"]


def by_colour(lead=1.0):
    """Picks apple's first rule on red fruit, by this much, and its second on all other fruit."""
    tensors = {name: 0 * tensor for name, tensor in random_tensors(0, 1, 4).items()}
    tensors["shortcut.weight"][0] = 1 + lead
    tensors["output.bias"][1:3] = 1
    return tensors


@pytest.fixture
def run(write):
    def run(tensors=None, change=lambda book: book):
        book, data = bind(FRUIT, ["red"], tensors or by_colour())
        write("selector.safetensors", data)
        return write("rulebook.json", change(book).dumps())

    return run


def test_the_real_selector_proves_what_the_free_one_cannot(cli, run):
    free, exact = (cli("check", run(), "-e", GOOD, "--selector", s) for s in ("free", "exact"))
    assert (free.status, exact.status) == (1, 0)
    assert "free selector" in free.out and "exact selector" in exact.out
    assert entails(Theory(run(), selector="exact"), GOOD)
    covers = cli("check", run(), "-e", "cover red & selected(apple, 2)", "--selector=exact")
    assert "no choice that the model makes" in covers.out


@pytest.mark.parametrize(("lead", "tie"), [(-0.5, False), (0, True), (2e-7, True)])
def test_logits_within_rounding_count_as_either_choice(cli, run, lead, tie):
    ran = cli("check", run(by_colour(lead)), "-e", GOOD, "--selector=exact", "--format=json")
    report = json.loads(ran.out)
    (result,) = report["results"]
    assert (ran.status, report["scope"]["selector"], result["cause"]) == (1, "exact", "selector")
    assert result["witness"]["selected"] == {"apple": 2} and "essential" not in result["witness"]
    assert bool(result["warnings"]) == tie


def spoiled(value):
    tensors = by_colour()
    tensors["hidden.bias"][0] = value
    return tensors


@pytest.mark.parametrize(
    ("tensors", "change", "message"),
    [
        (None, lambda b: replace(b, selector=Selector("embedding")), "reads an embedding"),
        (None, lambda b: replace(b, selector=None), "does not say"),
        (None, lambda b: replace(b, metadata={}), "names no selector weights"),
        (None, lambda b: replace(b, metadata={"selector_sha256": "0"}), "does not belong"),
        (None, lambda b: replace(b, selector=Selector(["green"])), "other concepts or rules"),
        (
            None,
            lambda b: replace(b, tasks=[Task("apple", b.tasks[0].rules[:1]), b.tasks[1]]),
            "rules",
        ),
        (spoiled(np.nan), lambda b: b, "NaN"),
        (spoiled(1e35), lambda b: b, "overflow"),
        (by_colour() | {"output.bias": np.zeros(3)}, lambda b: b, "shapes"),
    ],
)
def test_refusals(cli, run, tensors, change, message):
    ran = cli("check", run(tensors, change), "-e", GOOD, "--selector=exact")
    assert ran.status == 2 and message in ran.err


@pytest.mark.parametrize("flag", ["--explain", "--certificate=unwritten"])
def test_evidence_is_for_the_free_selector(cli, run, flag):
    ran = cli("check", run(), "-e", GOOD, "--selector=exact", flag)
    assert ran.status == 2 and "free selector only" in ran.err


def test_a_witness_is_replayed_on_the_network(run, monkeypatch):
    monkeypatch.setattr(enumeration._Batch, "selectable", lambda self, *_: self.ones)
    with pytest.raises(InternalError, match="on the selector"):
        entails(Theory(run(), selector="exact"), GOOD)


@pytest.mark.parametrize("method", ["enumeration", "small batches", "refinement", "all"])
@settings(max_examples=50)
@given(st.data())
def test_verdicts_agree_with_brute_force(method, data):
    book, network, selects = data.draw(
        selectors(data.draw(rulebooks(most_tasks=2) | guarded_rulebooks()))
    )
    groups = data.draw(st.sampled_from([True, True, False]))
    assumed = data.draw(st.lists(formulas(book, 1), max_size=1))
    claims = data.draw(st.lists(formulas(book, 2), min_size=1, max_size=3))
    claims += [Theory(book).formula(f"selected(y0, {book.tasks[0].rules[0].id}) -> c0")]
    lines = [f"{kind} {claim}" for claim in claims for kind in ("property", "cover")]
    family = data.draw(st.sampled_from(FAMILIES))
    lines.append(f"forall y in tasks, c in concepts: {family}")
    files = [parse_properties("\n".join(lines + [f"assume {a}" for a in assumed]), book)]
    models = list(filter(selects, decisions(book if groups else book.without_groups(), assumed)))
    options = Options(network=network, groups=groups, engine="all" if method == "all" else "sat")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(enumeration, "_BATCH", 3 if method == "small batches" else 64)
        patch.setattr(enumeration, "MOST_INPUTS", 0 if method == "refinement" else 64)
        if not models:
            with pytest.raises(ContradictionError):
                run_check(book, files, options)
            return
        results = run_check(book, files, options).results
    everything = list(filter(selects, decisions(book if groups else book.without_groups())))

    def cover(claim):
        """Ties are exact here. On some input, every way to break them must do."""
        spoiled = {
            m.concepts
            for m in everything
            if not all(evaluate(each, book, m) for each in (claim, *assumed))
        }
        if any(m.concepts not in spoiled for m in everything):
            return "holds"
        return "unknown" if any(evaluate(claim, book, m) for m in models) else "violated"

    def prop(claim):
        return "holds" if all(evaluate(claim, book, m) for m in models) else "violated"

    assert [r.verdict for r in results[:-1]] == [test(c) for c in claims for test in (prop, cover)]
    instances = files[0].checks[-1].instances
    failing = [i for i, claim in enumerate(instances.formulas) if prop(claim) == "violated"]
    assert results[-1].verdict == ("violated" if failing else "holds")
    assert results[-1].bindings == (instances.bindings(failing[0]) if failing else {})


@pytest.mark.parametrize("method", ["enumeration", "refinement"])
@settings(max_examples=20)
@given(st.data())
def test_two_inputs_agree_with_brute_force(method, data):
    book = data.draw(guarded_rulebooks()).without_groups()
    book, network, selects = data.draw(selectors(book, whole=False))
    made = {d.concepts: d for d in decisions(book) if selects(d)}
    assert len(made) == 2 ** len(book.concepts)
    tests = {"independent": eq, "increasing": le, "decreasing": ge}
    asked = list(product(tests, book.task_by_name, book.concepts[:2]))
    text = "\n".join(f"{relation}({task}, {concept})" for relation, task, concept in asked)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(enumeration, "MOST_INPUTS", 0 if method == "refinement" else 64)
        results = run_check(book, [parse_properties(text, book)], Options(network=network)).results
    assert [result.verdict == "holds" for result in results] == [
        all(tests[relation](made[x - {c}].tasks[y], made[x | {c}].tasks[y]) for x in made)
        for relation, y, c in asked
    ]


@settings(max_examples=40)
@given(st.data())
def test_the_choices_are_those_that_a_model_makes(data):
    book, network, _ = data.draw(selectors(data.draw(guarded_rulebooks()), whole=False))
    engine, valid = ExactEngine("sat", book, (), network, {}), list(inputs(book))
    rules = [(task.name, rule.id) for task in book.tasks for rule in task.rules]
    points = np.array([engine.point("y0", true) for true in valid])
    values = np.array([[concept in true for concept in book.concepts] for true in valid])
    chosen = choose(book, values, network.logits_at(engine.rows(rules), points))
    for true, picks, outputs in zip(valid, *chosen, strict=True):
        tasks = dict(zip(book.task_by_name, outputs, strict=True))
        decision = Decision(true, dict(rules[pick] for pick in picks), tasks)
        assert {y: engine.choices(y, decision) for y in tasks} == {
            y: [rule_id] for y, rule_id in decision.selected.items()
        }


def test_comparisons_and_a_missing_number(write):
    book = Rulebook.load(CASES / "loans/rulebook.json")
    tensors = {name: 0 * tensor for name, tensor in random_tensors(0, 2, 7).items()}
    tensors["output.bias"][1], tensors["shortcut.weight"][2, 0] = 1, 2  # No loan from 65 on.
    book, data = bind(book, ["age>=65", "age=missing"], tensors)
    write("selector.safetensors", data)
    text = "forall n in [60, 70]: 20 < age < n & employed & !defaulted -> loan"
    report = check(write("rulebook.json", book.dumps()), text=text, selector="exact", engine="all")
    assert report.results[0].bindings == {"n": 70}


@settings(max_examples=40)
@given(guarded_rulebooks(most_concepts=3), st.booleans())
def test_no_weights_are_needed_only_where_the_rules_alone_decide(book, ranked):
    if ranked:
        ranks = iter(range(1, 99))
        tasks = [replace(t, rules=[*t.rules, Rule(11, never=True)]) for t in book.tasks]
        book = with_rules(
            replace(book, tasks=tasks),
            lambda _, rule: rule if rule.never else replace(rule, priority=next(ranks)),
        )
    try:
        Theory(book, selector="exact")
    except InputError:
        assert not (ranked and book.guarded)
    else:
        assert len({d.true for d in decisions(book)}) == len(list(inputs(book)))


def test_a_fault_in_batching_is_caught(run, monkeypatch):
    family = "forall c in [round, red]: apple -> c"
    assert check(run(), text=family, selector="exact").results[0].verdict == "violated"
    monkeypatch.setattr(batching, "conjunction", disjunction)
    monkeypatch.setattr(batching, "disjunction", conjunction)
    assert check(run(), text=family, selector="exact").ok
    for engine in ("naive", "smt"):
        assert check(run(), text=family, selector="exact", engine=engine).exit_status == 1
    with pytest.raises(InternalError, match="disagree"):
        check(run(), text=family, selector="exact", engine="all")


@pytest.mark.parametrize("engine", ["sat", "naive", "all"])
@pytest.mark.parametrize(
    ("text", "status", "tied"),
    [
        ("cover red & apple", 3, True),
        ("cover red & round & !apple", 3, True),
        ("cover red & apple & selected(for_sale, 1)", 3, True),  # Only apple's rules are tied.
        ("red & apple -> round", 1, True),
        ("assume red & apple\nround", 1, True),
        ("cover apple", 0, False),
        ("cover red & !apple", 0, False),  # Neither of the tied rules fires unless it is round.
        ("apple -> round", 0, False),
    ],
)
def test_a_near_tie_shows_nothing_to_be_possible(run, engine, text, status, tied):
    options = {"text": text, "selector": "exact", "strict": True, "engine": engine}
    report = check(run(by_colour(-2e-7)), **options)
    (result,) = report.results
    said = f"{result.reason} {result.warnings}"
    assert (report.exit_status, "rounding error" in said) == (status, tied)
    assert check(run(), **options).ok == ("round & !apple" not in text)


@settings(max_examples=60)
@given(rulebooks(most_concepts=7, most_tasks=1), st.integers(0, 10**6))
def test_a_region_never_holds_an_input_that_selects_its_rule(book, seed):
    tensors = random_tensors(seed, len(book.concepts), len(book.tasks[0].rules), 6, whole=False)
    book, data = bind(book, book.concepts, tensors)
    network = Network(data, book)
    points = np.array([[c in true for c in book.concepts] for true in inputs(book)], dtype=float)
    selectable, regions = network.selectable("y0", points), Regions(network, book)
    for (column, rule_id), row in product(enumerate(network.rows["y0"]), range(0, len(points), 5)):
        if not selectable[row, column]:
            pinned = regions.pinned("y0", rule_id, points[row])
            inside = (points[:, pinned] == points[row, pinned]).all(1)
            assert not selectable[inside, column].any()


@pytest.mark.parametrize("scale", [1e-21, 1, 1e6])
def test_the_error_bound_covers_float32(scale):
    names = [f"c{i}" for i in range(200)]
    book = parse_rulebook(f"concepts: [{', '.join(names)}]\ny <- c0\ny <- c1")
    tensors = {k: v * np.float32(scale) for k, v in random_tensors(1, 200, 2, 300, False).items()}
    book, data = bind(book, names, tensors)
    network = Network(data, book)
    points = np.random.default_rng(0).integers(0, 2, (200, 200)).astype(float)
    off = np.abs(network.logits("y", points) - [logits(tensors, point) for point in points])
    assert off.max() > 0 and (off <= network.error).all()


def test_a_space_too_large_to_enumerate(write):
    names = [f"c{i}" for i in range(60)]
    book = parse_rulebook(f"concepts: [{', '.join(names)}]\ny <- c0 & c1\ny <- false")
    tensors = {name: t / 100 for name, t in random_tensors(2, 60, 2, 20, whole=False).items()}
    tensors["shortcut.weight"][0, :2], tensors["output.bias"][0] = 4, -6
    book, data = bind(book, names, tensors)
    write("selector.safetensors", data)
    theory = Theory(Rulebook.load(write("rulebook.json", book.dumps())), selector="exact")
    assert entails(theory, "y <-> c0 & c1")
    assert not entails(theory, "c0 -> selected(y, 1)")
    files = [parse_properties("y <-> c0 & c1", book)]
    for options in ({"engine": "naive"}, {"timeout": 0}):
        report = run_check(book, files, Options(network=Network(data, book), **options))
        assert report.results[0].verdict == "unknown"
