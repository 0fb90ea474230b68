"""Trees from plain arrays: their file, their scores, and verdicts against brute force."""

import json
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import combinations, compress, product

import numpy as np
import pytest
import safetensors.numpy

from cmr_verify import InputError, Rulebook, Selector, UnknownError, check
from cmr_verify.checking.pairing import Pair
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.factors import factor_of
from cmr_verify.logic.formula import atom
from cmr_verify.logic.pairs import operands
from cmr_verify.rulebook.guards import allowed
from cmr_verify.rulebook.model import Decision
from cmr_verify.trees.contests import Margin
from cmr_verify.trees.engine import TreeEngine
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from cmr_verify.trees.regions import Regions, factors_of, values_of
from cmr_verify.trees.selector import TREES_FILE, TreeSelector, with_trees
from tests.verify.helpers import FRUIT_JSON

HEAD = """
concepts: ["n>=1", "n>=2", "n>=3", "n=missing", "k=a", "k=b", "k=c", f, unread]
group n: ordered ["n>=1", "n>=2", "n>=3"] missing "n=missing"
group k: at_most_one ["k=a", "k=b", "k=c"]
"""
PLAIN = parse_rulebook(HEAD + "[2] y <- false\n[1] y <- true")
GUARDED = parse_rulebook(
    HEAD
    + """
classes c: [y, u, v]
z <- true
z <- false
z <- "n>=3" & f (priority 1)
veto y <- z & "k=a"
y <- true
y <- unread & f (priority 1)
u <- true
u <- unread & "n>=2" (priority 1)
v <- true
"""
)
OUTPUTS = {PLAIN: [Output("y")], GUARDED: [*map(Output, "yuvz")]}
TESTS = [
    ["n>=1"], ["n>=2"], ["n>=3"], ["n>=2", "n=missing"], ["n=missing"], ["k=a"],
    ["k=b", "k=c"], ["f"],
]  # fmt: skip
STATEMENTS = """
"n>=2" & f & "k=a" -> y
"n>=1" & !"n>=3" & !f & "k=b" -> !y
"n>=3" & ("k=a" | "k=c") & f -> selected(y, 1)
cover y & "n=missing" & f & "k=b"
increasing(y, group(n))
decreasing(y, group(n))
increasing(y, "n>=2")
decreasing(y, f)
independent(y, f)
independent(y, group(k))
independent(y, "k=a", "k=b")
independent(y, unread)
property given f & "k=a": independent(y, group(n))
"""


def stump(concept, no, yes, output=0):
    return Tree([[concept], [], []], [1, -1, -1], [2, -1, -1], [0, no, yes], output)


def generated(seed, outline):
    """Whole votes tie often and exactly. Logits never tie."""
    chance, outputs, votes = random.Random(seed), OUTPUTS[outline], seed % 2 == 0
    if votes and outline is PLAIN:
        outputs = [*outputs, Output("y", False)]
    trees = []
    for output in [*range(len(outputs))] * chance.randint(1, 3):
        tests = [*chance.choices(TESTS, k=3), [], [], [], []]
        values = [chance.randrange(3) if votes else chance.gauss(0, 1) for _ in tests]
        trees.append(Tree(tests, [1, 3, 5, *[-1] * 4], [2, 4, 6, *[-1] * 4], values, output))
    return trees, outputs, Ensemble.of(trees, outputs, link="share" if votes else "softmax")


def inputs(rulebook):
    rows = product([False, True], repeat=len(rulebook.concepts))
    sets = (frozenset(c for c, v in zip(rulebook.concepts, row, strict=True) if v) for row in rows)
    return list(filter(rulebook.admits, sets))


def walked(tree, true):
    node = 0
    while tree.no[node] >= 0:
        node = tree.no[node] if true.isdisjoint(tree.tests[node]) else tree.yes[node]
    return tree.values[node]


def decision(rulebook, trees, outputs, true):
    """Read off the plain trees and the rulebook."""

    def score(pick):
        output = Output(pick[0].name, not pick[1].never)
        return sum(walked(tree, true) for tree in trees if outputs[tree.output] == output)

    picks, values = {}, {}
    for unit in rulebook.units:
        known = true | {task for task, value in values.items() if value}
        winner, rule = max(allowed(unit, known), key=score)
        for task in unit:
            own = rule if task is winner else next(r for r in task.rules if r.never)
            picks[task.name], values[task.name] = own.id, own.fires(known)
    return Decision(true, picks, values)


def holds(statement, rulebook, decisions):
    formula = statement.instances.formulas[0]
    decisions = [
        d for d in decisions if all(evaluate(g.formula, rulebook, d) for g in statement.given)
    ]
    if not statement.relates_two_inputs:
        values = (evaluate(formula, rulebook, each) for each in decisions)
        return any(values) if statement.kind == "cover" else all(values)
    subject, items = operands(formula)
    task = subject.label
    # A threshold compares every value below it with every value above.
    numbers = (g for g in rulebook.groups if g.kind == "ordered" and set(items) & set(g.concepts))
    varying = set(items).union(*(group.concepts for group in numbers))
    for one, other in combinations(decisions, 2):
        differing = one.concepts ^ other.concepts
        if differing <= varying and differing & set(items) and one.tasks[task] != other.tasks[task]:
            higher = max(one, other, key=lambda each: len(each.concepts))
            if formula.op != ("increasing" if higher.tasks[task] else "decreasing"):
                return False
    return True


def agree(seed, outline, engine="sat"):
    pytest.importorskip("ortools")
    trees, outputs, ensemble = generated(seed, outline)
    rulebook = with_trees(outline, ensemble)
    decisions = {true: decision(rulebook, trees, outputs, true) for true in inputs(rulebook)}
    file = parse_properties(STATEMENTS, rulebook)
    report = check(rulebook, file, selector="exact", engine=engine)
    for statement, result in zip(file.checks, report.results, strict=True):
        expected = holds(statement, rulebook, decisions.values())
        assert result.verdict == ("holds" if expected else "violated"), statement.text
        for witness in filter(None, [result.witness, result.witness and result.witness.other]):
            assert witness.selected.items() <= decisions[witness.decision.concepts].selected.items()


@pytest.mark.parametrize(("seed", "outline"), [(0, PLAIN), (1, PLAIN), (2, GUARDED), (3, GUARDED)])
def test_verdicts(seed, outline, monkeypatch):
    monkeypatch.setattr("cmr_verify.trees.engine._PAIR_FACTOR", 1)  # A search in vain is slow.
    agree(seed, outline, "all" if seed == 1 else "sat")


@pytest.mark.slow
@pytest.mark.parametrize("attempts", [0, 2])
@pytest.mark.parametrize("outline", [PLAIN, GUARDED])
def test_many_verdicts(outline, attempts, monkeypatch):
    monkeypatch.setattr("cmr_verify.trees.engine.ATTEMPTS", attempts)
    for seed in range(4, 20):
        agree(seed + 100 * attempts, outline)


def matrix(names, sets):
    return np.array([[name in true for name in names] for true in sets])


@pytest.mark.parametrize("seed", range(12))
def test_trends_are_those_of_the_single_trees(seed):
    trees, outputs, ensemble = generated(seed, GUARDED)
    chance, sets = random.Random(seed), [s for s in inputs(GUARDED) if "unread" not in s]
    varying, only_up = set(chance.sample(GUARDED.concepts, 3)), seed % 3 > 0
    pairs = [(a, b) for a in sets for b in sets if a ^ b <= varying and (a <= b or not only_up)]
    changes = {(t.output, np.sign(walked(t, b) - walked(t, a))) for t in trees for a, b in pairs}
    trend = Regions(ensemble, GUARDED).trend(varying, only_up, NEVER)
    for found, sign in zip(trend, (1, -1), strict=True):
        assert found.tolist() == [(place, sign) in changes for place in range(len(outputs) + 1)]


def test_the_values_of_groups():
    book = parse_rulebook(HEAD.replace("at_most_one", "exactly_one") + "y <- true")
    for rulebook in (PLAIN, book):
        for factor in factors_of(rulebook.concepts, rulebook):
            found = [frozenset(compress(factor.members, row)) for row in values_of(factor)]
            assert Counter(found) == Counter(factor_of(factor.members[0], rulebook).values)


@pytest.mark.parametrize("seed", range(6))
def test_the_leaves_that_facts_leave(seed):
    ensemble, chance, sets = generated(seed, GUARDED)[2], random.Random(seed), inputs(GUARDED)
    some = chance.choice(sets)
    facts = {name: name in some for name in chance.sample(GUARDED.concepts, 4)}
    fitting = [s for s in sets if all((name in s) == value for name, value in facts.items())]
    regions = Regions(ensemble, GUARDED)
    found = np.flatnonzero(regions.reached(regions.where(facts), NEVER))
    assert set(found) == set(ensemble.leaves(matrix(ensemble.inputs, fitting)).ravel())


def test_the_same_bits_in_any_batch_and_margins_that_cover_float32(monkeypatch):
    chance, sets = np.random.default_rng(0), inputs(PLAIN)
    trees = [stump(TESTS[i % 8][0], *chance.normal(size=2) * 10.0 ** (i % 4)) for i in range(300)]
    ensemble = Ensemble.of(trees, [Output("y")], base=0.3)
    selector, rows = TreeSelector.load(with_trees(PLAIN, ensemble)), matrix(PLAIN.concepts, sets)
    logits = selector.logits(rows)
    exact = [[0, sum((walked(tree, true) for tree in trees), 0.3)] for true in sets]
    np.testing.assert_allclose(logits, exact, rtol=1e-12)
    monkeypatch.setattr("cmr_verify.trees.ensemble._AT_ONCE", 1000)
    assert (selector.logits(rows) == logits).all() and (
        selector.logits(rows[5:6]) == logits[5]
    ).all()
    assert selector.logits(rows[:0]).shape == (0, 2)
    weights, offset, slack = Margin.of(ensemble, 0, 1)
    leaves = ensemble.leaves(matrix(ensemble.inputs, sets))
    narrow = chance.permuted(ensemble.values[leaves, 0], axis=1).astype(np.float32).cumsum(1)[:, -1]
    off = abs((narrow + np.float32(0.3)) / ensemble.unit - weights[leaves].sum(1) - offset)
    assert 0 < off.max() <= slack


def verdict(trees, text, **options):
    rulebook = with_trees(PLAIN, Ensemble.of(trees, [Output("y")]))
    return check(rulebook, text=text, selector="exact", **options).results[0]


def test_near_ties():
    pytest.importorskip("ortools")
    # Where f is true the sum is 1e-9, but float32 makes it 0.
    trees = [stump("f", -2, 1 + 1e-9), stump("k=a", -1, -1)]
    assert "rounding error" in verdict(trees, "f -> y").reason
    assert verdict(trees, "cover y").verdict == "unknown"
    broken = verdict(trees, "f -> !y")
    assert broken.verdict == "violated" and "rounding error" in broken.warnings[0]
    assert verdict(trees, "y -> f").vacuous
    assert verdict(trees, "increasing(y, f)").verdict == "holds"
    assert verdict(trees, "independent(y, group(k))").verdict == "holds"


OPPOSED = [stump("f", 0, 3), stump("f", 0, -2), stump("k=a", -0.5, 0.5)]


def test_without_the_solver(monkeypatch):
    monkeypatch.setitem(sys.modules, "ortools.sat.python", None)
    assert ".[trees]" in verdict(OPPOSED, "increasing(y, f)").reason
    assert verdict(OPPOSED, "decreasing(y, f)").verdict == "violated"
    assert verdict(OPPOSED, 'increasing(y, "k=a")').verdict == "holds"
    assert verdict(OPPOSED, "f -> y").verdict == "holds"
    rising = [stump("n>=2", -1, 1)]  # No tree reads these constants.
    assert verdict(rising, "n >= 2.5 -> y").verdict == "holds"
    assert verdict(rising, "n < 1.5 -> !y").verdict == "holds"
    assert verdict(rising, "n >= 1.5 -> y").verdict == "violated"


def test_what_a_pair_fixes_is_told_apart_by_input(monkeypatch):
    """The goal fixes f in each input differently, and the solver must prune each by its own."""
    pytest.importorskip("ortools")
    monkeypatch.setattr("cmr_verify.trees.engine.ATTEMPTS", 0)
    rulebook = with_trees(PLAIN, Ensemble.of(OPPOSED, [Output("y")]))
    pair = Pair(
        parse_properties("decreasing(y, f)", rulebook).checks[0].instances.formulas[0], rulebook
    )
    engine = TreeEngine(
        "sat", pair.rulebook, pair.setting([]), TreeSelector.load(rulebook), pair.copies
    )
    found = engine.solve([~atom("f"), atom("f'"), ~pair.claim()], NEVER)
    assert found.tasks == {"y": False, "y'": True}


@pytest.mark.parametrize("stop", [UnknownError("out of time"), KeyboardInterrupt()])
def test_the_solver_is_stopped(stop):
    pytest.importorskip("ortools")
    from cmr_verify.trees.solving import Program

    class Stopping(Deadline):
        def check(self):
            raise stop

    program = Program(Ensemble.of(OPPOSED, [Output("y")]), {}, NEVER)
    chance, names = random.Random(0), [atom(f"x{i}") for i in range(600)]
    for _ in range(2600):  # Random clauses near the threshold, which it would need hours for.
        a, b, c = (x if chance.random() < 0.5 else ~x for x in chance.sample(names, 3))
        program.require(a | b | c)
    program._deadline = Stopping()
    with pytest.raises(type(stop)):
        program.solve([])


def test_the_file_belongs_to_its_rulebook(tmp_path):
    one, other = (with_trees(PLAIN, generated(seed, PLAIN)[2]) for seed in (1, 3))
    one.save(tmp_path / "one.json")
    (file,) = tmp_path.glob("*.safetensors")
    other.save(tmp_path / "other.json")
    loaded = Rulebook.load(tmp_path / "one.json")
    assert TreeSelector.load(loaded).ensemble.to_bytes() == file.read_bytes()
    file = file.rename(tmp_path / TREES_FILE)
    assert TreeSelector.load(loaded).origin.path == str(file)
    with pytest.raises(InputError, match="does not belong"):
        TreeSelector(*other.companions.values(), loaded)
    with pytest.raises(InputError, match="selector does not"):
        TreeSelector.load(replace(one, selector=Selector(one.selector.inputs[1:])))
    with pytest.raises(InputError, match="names no trees"):
        TreeSelector.load(replace(one, metadata={"trees_sha256": "../" * 21 + "x"}))
    with pytest.raises(InputError, match="meet the groups"):
        check(one, text="y", selector="exact", groups=False)
    with pytest.raises(InputError, match="not declared: w"):
        with_trees(PLAIN, Ensemble.of(OPPOSED, [Output("w")]))
    with pytest.raises(InputError, match="not of one group"):
        with_trees(
            PLAIN, Ensemble.of([OPPOSED[0]._replace(tests=[["f", "k=a"], [], []])], [Output("y")])
        )
    file.unlink()
    with pytest.raises(InputError, match="not beside it"):
        TreeSelector.load(loaded)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("no", 0, 0, "after its parent"),
        ("yes", 0, 4, "in the same tree"),
        ("yes", 0, 1, "one parent"),
        ("no", 1, 2, "a leaf has a child"),
        ("test", 0, 2, "names no test"),
        ("test_inputs", 0, -1, "names no input"),
        ("test_starts", 1, 0, "into tests"),
        ("tree_starts", 3, 8, "into trees"),
        ("tree_outputs", 0, 1, "adds to no output"),
        ("values", 0, 1.0, "no leaf has a value"),
        ("values", 1, np.nan, "NaN"),
        ("base", 0, 1e31, "overflow"),
        ("header", "version", 2, "cannot read version 2"),
        ("header", "scale", -1.0, "positive number"),
        ("header", "link", "share", "cannot be negative"),
        ("header", "link", "probit", "unknown link"),
        ("header", "inputs", ["f", "f"], "listed twice"),
        ("header", "outputs", [["y", "yes"]], "true or false"),
        ("header", "outputs", 3, "not a file of trees"),
    ],
)
def test_a_damaged_file(name, place, value, message):
    data = Ensemble.of(OPPOSED, [Output("y")]).to_bytes()
    arrays = {key: array.copy() for key, array in safetensors.numpy.load(data).items()}
    listing = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    header = json.loads(listing["__metadata__"]["cmr-trees"])
    (header if name == "header" else arrays[name])[place] = value
    with pytest.raises(InputError, match=message):
        Ensemble.from_bytes(safetensors.numpy.save(arrays, {"cmr-trees": json.dumps(header)}))


@pytest.mark.parametrize("yes", [0, 1, 3, -1])
def test_nodes_that_are_no_tree(yes):
    with pytest.raises(InputError, match="not well formed"):
        Ensemble.of([OPPOSED[0]._replace(yes=[yes, -1, -1])], [Output("y")])


def test_other_rulebooks_load_nothing_for_trees():
    code = (
        "import sys, cmr_verify.cli.check, cmr_verify as v;"
        f"v.check({str(FRUIT_JSON)!r}, text='apple -> round');"
        "heavy = 'numpy', 'ortools', 'treelite', 'cmr_verify.trees.';"
        "print([m for m in sys.modules if m.startswith(heavy)])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
