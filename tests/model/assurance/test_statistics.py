"""The bound and the guarantee by simulation; open labels and `safe` against enumeration."""

from itertools import compress, product
from math import comb

import numpy as np
import pytest

from cmr_model import Predictions, Vocabulary
from cmr_model.assurance.calibration import Calibration, used
from cmr_model.assurance.rates import measure, trials_needed, truth_of, upper_bound
from cmr_model.assurance.words import ceiling
from cmr_model.core.samples import Raw, Samples
from cmr_verify import Group, Rule, Rulebook, Task
from cmr_verify.checking.verdicts import premise
from cmr_verify.language.properties import parse_properties
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.rulebook.model import Decision
from cmr_verify.specifying.requirements import agreeing, factors_of, requirements_of

BOOK = Rulebook(
    ["a", "b", "x", "y", "p", "q", "n>=2", "n>=6", "n=missing"],
    [Task("go", [Rule(1, ["x"], ["a"]), Rule(2, never=True)]), Task("stop", [Rule(1, ["b"])])],
    [
        Group("one", "exactly_one", ("x", "y")),
        Group("some", "at_most_one", ("p", "q")),
        Group("n", "ordered", ("n>=2", "n>=6"), "n=missing"),
    ],
)
TEXTS = [
    "a -> stop",
    "a | !a -> x ^ y",  # No label leaves this open, though three-valued logic would.
    "assume p -> a\nb & !q -> !go",
    "forall c in [a, p, y]: c -> !go | b",
    "fires(go, 1) -> selected(go, 1) | n >= 6",
    "n < 4 -> stop -> a",
    "assume n != 3\nat_least(2, [a, b, p, go]) -> n > 4.5",
    "go ^ stop",
]
ROAD = Rulebook(["person", "red"], [Task("stop", [Rule(1, ["person"])])])


def required(text, book=BOOK):
    return requirements_of([parse_properties(text, book)], book)


def predictions(book, concepts, tasks, selected=None, chances=None):
    names = Vocabulary(book.concepts, list(book.task_by_name), book.groups)
    selected = np.ones(tasks.shape, int) if selected is None else selected
    arrays = np.arange(len(tasks)) + 1, concepts, selected, tasks, tasks, tasks * 1.0
    return Predictions(names, *arrays, concept_probabilities=chances)


def valid(book):
    every = product([False, True], repeat=len(book.concepts))
    return np.array([row for row in every if book.admits(set(compress(book.concepts, row)))])


def random_rows(random, size):
    inputs = valid(BOOK)
    true, seen = inputs[random.integers(len(inputs), size=(2, size))]
    selected = np.column_stack([random.integers(1, 3, size), np.ones(size, int)])
    chances = inputs[random.integers(len(inputs), size=(size, 3))].mean(1) * 0.5 + true * 0.5
    return true, predictions(BOOK, seen, random.random((size, 2)) < 0.5, selected, chances)


def outcomes(text, inputs, decision, number=np.nan):
    """What the plain evaluator makes of each input, at every number that it allows."""
    file = parse_properties(text, BOOK)
    theory, found = required(text)[0].theory, set()
    claims = list(file.checks[0].instances.formulas)
    for row in inputs:
        true = set(compress(BOOK.concepts, row))
        places = [None] if "n=missing" in true else [1, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7]
        for n in places if np.isnan(number) else [number]:
            cuts = theory.numbers["n"].cuts
            reached = {name for name in cuts if n is not None and cuts[name].reached(n)}
            if reached - theory.added == true & cuts.keys():
                world = Decision(frozenset(true | reached), decision.selected, decision.tasks)
                if not all(evaluate(each.formula, theory, world) for each in file.assumptions):
                    found.add("outside")
                elif not all(evaluate(claim, theory, world) for claim in claims):
                    found.add("fails")
                else:
                    applies = any(evaluate(premise(claim), theory, world) for claim in claims)
                    found.add("passes" if applies else "idle")
    return found


def rate_of(text, said, labels, raw=None, book=BOOK):
    rows = Samples(labels, labels, said.tasks, raw=raw or Raw())
    return measure(required(text, book)[0], truth_of(book, said, rows), said, 0.95)


@pytest.mark.parametrize("text", TEXTS)
def test_missing_labels_are_read_as_enumeration_reads_them(text):
    random, inputs = np.random.default_rng(1), valid(BOOK)
    true, said = random_rows(random, 60)
    labels = np.where(random.random(true.shape) < random.random((60, 1)) * 0.7, np.nan, true)
    numbers = np.where(true[:, 6] & ~true[:, 7], random.choice([3, 4, 4.5, np.nan], 60), np.nan)
    labels[~np.isnan(numbers), 6:] = [1, 0, 0]
    found = [
        outcomes(text, inputs[((inputs == row) | np.isnan(row)).all(1)], decision, number)
        for row, decision, number in zip(labels, said.decisions(), numbers, strict=True)
    ]
    rate = rate_of(text, said, labels, Raw({"n": numbers}))
    assert rate.failing.tolist() == [each == {"fails"} for each in found]
    assert rate.may_fail.tolist() == ["fails" in each for each in found]
    assert rate.rows == found.count({"fails"}) + found.count({"passes"})
    assert rate.open == sum("fails" in each and len(each) > 1 for each in found)
    assert rate.outside == found.count({"outside"})
    assert rate.upper_bound >= rate_of(text, said, true * 1.0, Raw({"n": numbers})).upper_bound


@pytest.mark.parametrize("text", TEXTS)
def test_safe_is_what_enumeration_of_the_plausible_values_gives(text):
    random, inputs = np.random.default_rng(2), valid(BOOK)
    true, said = random_rows(random, 80)
    calibration = Calibration.of(BOOK, said, Samples(true, true, said.tasks), 0.3, "")
    said, factors = random_rows(random, 60)[1], used(required(text), BOOK)
    plausible, values = calibration.plausible(factors, said, BOOK), agreeing(factors, BOOK, inputs)
    expected = []
    for row, decision in enumerate(said.decisions()):
        kept = np.ones(len(inputs), bool)
        for factor in factors:
            kept &= (values[factor] & plausible[factor][row]).any(1)
        found = outcomes(text, inputs[kept], decision)
        expected.append("fails" not in found and bool(found - {"outside"}))
    assert calibration.safe(required(text), said, BOOK).tolist() == expected
    assert any(expected) and not all(expected)


def test_only_the_errors_that_break_a_row_are_blamed():
    def row(*true):
        return np.array([[name in true for name in BOOK.concepts]])

    said = predictions(BOOK, row("x", "q"), np.array([[True, False]]))
    truth = row("a", "b", "y", "q") * 1.0
    for text, errors in {
        "a & (b | q) -> stop": ("a missed",),
        "a & y -> stop": ("a missed", "y taken for x"),
        "q -> stop": ("none: it fails on the perceived concepts too",),
    }.items():
        assert rate_of(text, said, truth).examples == ((1, errors, ("go",)),)


@pytest.mark.parametrize(("events", "trials"), [(0, 1), (0, 299), (14, 138), (9, 10)])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
def test_the_bound_is_where_the_binomial_tail_meets_the_confidence(events, trials, confidence):
    p = upper_bound(events, trials, confidence)
    tail = sum(comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(events + 1))
    assert tail == pytest.approx(1 - confidence)
    assert float(ceiling(p)[:-1]) >= 100 * p - 1e-12


def test_no_rows_bound_nothing_and_the_rows_needed_are_the_fewest():
    assert upper_bound(0, 0, 0.95) == upper_bound(5, 5, 0.95) == 1
    assert [trials_needed(k, 0.01, 0.95) for k in range(3)] == [299, 473, 628]


def scenes(random, size, rare=0.1):
    true = random.random((size, 2)) < [rare, 0.5]
    chances = 1 / (1 + np.exp(-(3 * true - 2 + random.normal(size=true.shape))))
    seen = chances > 0.5
    return true, predictions(ROAD, seen, seen[:, :1], chances=chances)


def test_the_bound_covers_the_true_rate_also_when_failures_lose_their_labels():
    random, missed = np.random.default_rng(3), 0.158655  # the normal tail beyond 1
    whole, hidden = [], []
    for _ in range(400):
        true, said = scenes(random, 1000)
        whole.append(rate_of("person -> stop", said, true * 1.0, book=ROAD).upper_bound)
        labels = np.where(true & ~said.concepts, np.nan, true)
        hidden.append(rate_of("person -> stop", said, labels, book=ROAD).upper_bound)
    assert 0.01 < np.mean(np.array(whole) < missed) <= 0.05 + 0.02
    assert hidden == whole


@pytest.mark.parametrize(
    ("rare", "rows", "level"), [(0.1, 390, 0.1), (0.9, 21, 0.05), (0.02, 99, 0.1)]
)
def test_failing_and_safe_is_no_likelier_than_the_level(rare, rows, level):
    random, wanted = np.random.default_rng(4), required("person -> stop", ROAD)
    (factor,), bad, uncovered = factors_of(["person"], ROAD), [], []
    true, said = scenes(random, 20_000, rare)
    for _ in range(300):
        labels, earlier = scenes(random, rows, rare)
        found = Calibration.of(ROAD, earlier, Samples(labels, labels, earlier.tasks), level, "")
        bad.append((true[:, 0] & ~said.tasks[:, 0] & found.safe(wanted, said, ROAD)).mean())
        uncovered.append(1 - found.plausible([factor], said, ROAD)[factor][true[:, 0], 0].mean())
    error = 3 * np.std(uncovered) / 300**0.5
    assert np.mean(bad) <= np.mean(uncovered) * true[:, 0].mean() + 1e-9
    assert np.mean(uncovered) <= level + error  # for the rare value by itself
    assert np.mean(uncovered) > level / 3 or rare * rows < 1 / level


def test_a_value_is_always_plausible_until_it_has_enough_rows():
    for count, floor in ((8, 0), (9, 0.6), (19, 0.61)):
        true = np.ones((count, 2), bool)
        said = predictions(ROAD, true, true[:, :1], chances=true * 0.6 + np.c_[:count] / 100)
        found = Calibration.of(ROAD, said, Samples(true, true, said.tasks), 0.1, "")
        assert [each.probability for each in found.floors["person"]] == pytest.approx([floor, 0])
        assert ("person" in found.always_plausible()) == (count == 8)
