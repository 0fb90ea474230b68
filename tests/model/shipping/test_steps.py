"""Each part of a graph on its own, against the NumPy code that it stands for."""

from itertools import product
from math import inf, nan, nextafter
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from cmr_model import Vocabulary
from cmr_model.core.samples import Raw
from cmr_model.data.columns import Boolean, Categorical, Column, Numeric, Score
from cmr_model.data.schema import Schema
from cmr_model.exports import logic
from cmr_model.exports.assumptions import add_assumptions
from cmr_model.exports.columns import ColumnSteps, input_name
from cmr_model.exports.graph import Graph
from cmr_model.exports.logic import (
    CONCEPT_LOGITS,
    CONCEPTS,
    EMBEDDING,
    LOGITS,
    PROBABILITIES,
    SAFE,
    SELECTED,
    TASKS,
)
from cmr_model.exports.outputs import add_outputs, refuse, refuse_not_finite
from cmr_model.exports.selectors import CLASS_SCORES, add_selector
from cmr_model.model.classifiers import GivenScores, Trees
from cmr_model.model.deciding import Decider
from cmr_model.model.perceivers import GivenConcepts, Perception
from cmr_model.model.proofs import Proof
from cmr_model.model.selectors import Layer, SelectorLayers
from cmr_verify import Group
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.toolkit import Specification
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from tests.model.test_deciding_cases import BOOKS, PLAIN, every_input, some_logits

onnxruntime.set_default_logger_severity(4)
NARROW = float(np.float32(0.7))  # below 0.7


def fed(feeds):
    graph = Graph()
    for name, array in feeds.items():
        graph.input(name, array.dtype, *array.shape[1:])
    return graph


def run(graph, feeds, *outputs):
    """`outputs` are names, or else descriptions."""
    ends = [onnx.ValueInfoProto(name=end) if isinstance(end, str) else end for end in outputs]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = graph.model(ends).SerializeToString()
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def refused(graph, feeds):
    return np.hstack(run(graph, feeds, *graph.refusals)).any(1).tolist()


# Logic


@pytest.mark.parametrize("book", BOOKS)
@pytest.mark.parametrize("has_logits", [False, True])
def test_the_graph_chooses_as_the_decider_does(book, has_logits):
    feeds = {CONCEPTS: every_input(book, 20)}
    if has_logits:
        feeds[LOGITS] = some_logits(book, len(feeds[CONCEPTS]))
    logic.add_logic(graph := fed(feeds), Decider(book), has_logits)
    expected = Decider(book)(*feeds.values())
    assert all(map(np.array_equal, run(graph, feeds, SELECTED, TASKS), expected))


@pytest.mark.parametrize("kind", ["exactly_one", "at_most_one", "ordered"])
@pytest.mark.parametrize("shift", [[0, 0, 0, 0], [1, 0, -1, 1]])
def test_the_graph_decodes_concepts_as_the_perceiver_does(kind, shift):
    names = Vocabulary(list("abcd"), ["y"], [Group("g", kind, ("d", "a", "c"))])
    perceiver = GivenConcepts(names, np.float32(shift))
    feeds = {CONCEPT_LOGITS: np.float32(list(product([-2, 0, 1, 3], repeat=4)))}
    logic.add_decoder(graph := fed(feeds), perceiver)
    assert np.array_equal(*run(graph, feeds, CONCEPTS), perceiver.decode(feeds[CONCEPT_LOGITS])[0])


@pytest.mark.parametrize(("columns", "width"), [([1], 0), ([], 2), ([1, 0], 2)])
def test_the_graph_gives_the_selector_s_logits(columns, width):
    draw = np.random.default_rng(0)

    def layer(inputs, outputs):
        weights = draw.standard_normal((inputs + 1, outputs), np.float32)
        return Layer(weights[1:], weights[0]) if inputs else None

    layers = layer(len(columns), 3), layer(width, 3), layer(3 + len(columns), 4)
    selector = SelectorLayers(PLAIN, columns, *layers)
    feeds = {CONCEPTS: every_input(PLAIN), EMBEDDING: draw.standard_normal((4, 2), np.float32)}
    add_selector(graph := fed(feeds), selector, PLAIN)
    expected = selector.logits(Perception(None, feeds[CONCEPTS], None, feeds[EMBEDDING]))
    np.testing.assert_allclose(*run(graph, feeds, LOGITS), expected, atol=1e-5)
    feeds[EMBEDDING][0] = -inf
    assert refused(graph, feeds) == [bool(width), False, False, False]
    assert len(graph.refusals) == 1 + bool(width)


def require_same_ranking(graph, feeds, selector, scores):
    found, logits = run(graph, feeds, CLASS_SCORES, LOGITS)
    assert found.tolist() == scores.tolist()
    expected = scores[:, selector.rule_columns]
    assert np.array_equal(*(each[:, None] > each[..., None] for each in (logits, expected)))


YES_OR_NO = parse_rulebook("concepts: [a, b, c]\ny <- true\ny <- false\nz <- true")
LEAF = Tree([[]], [-1], [-1], [0.5])
DEEP = Tree([["c"], ["a", "b"], *[[]] * 3], [2, 3, -1, -1, -1], [1, 4, -1, -1, -1], [0, 0, 1, 2, 3])
WIDE = DEEP._replace(values=np.arange(10).reshape(5, 2) % 3)


@pytest.mark.parametrize(
    "trees",
    [[LEAF], [DEEP, LEAF, DEEP._replace(values=[0, 0, 4, 1e-12, 2], output=1)], [WIDE, WIDE]],
)
def test_the_graph_sums_and_ranks_as_the_trees_do(trees):
    ensemble = Ensemble.of(trees, [Output("y"), Output("y", False)], base=[-0.5, 2])
    selector, feeds = Trees(YES_OR_NO, ensemble, ()), {CONCEPTS: every_input(YES_OR_NO)}
    add_selector(graph := fed(feeds), selector, YES_OR_NO)
    scores = selector.class_scores(Perception(None, feeds[CONCEPTS], None))
    require_same_ranking(graph, feeds, selector, scores)


def test_a_graph_of_trees_may_have_one_concept_and_one_score():
    book, stump = (
        parse_rulebook("y <- a"),
        Tree([["a"], [], []], [1, -1, -1], [2, -1, -1], [0, 1, 2]),
    )
    feeds = {CONCEPTS: every_input(book)}
    add_selector(graph := fed(feeds), Trees(book, Ensemble.of([stump], [Output("y")]), ()), book)
    assert run(graph, feeds, CLASS_SCORES)[0].tolist() == [[1, 0], [2, 0]]


@pytest.mark.parametrize("logit", [False, True])
def test_the_graph_ranks_given_scores_in_float64_and_refuses_odd_ones(logit):
    selector = GivenScores(YES_OR_NO, [Score("x", "score", "y", logit=logit)])
    add_selector(graph := Graph(), selector, YES_OR_NO)
    feeds = {"x": np.array([0, 0.25, 0.5, nextafter(0.5, 1), 1])}
    scores = selector.class_scores(Perception(None, None, None, scores=feeds["x"][:, None]))
    require_same_ranking(graph, feeds, selector, scores)
    values = [0, 1, -0.1, 1.5e38, -1.5e38, 2e38, -2e38, nan]
    assert refused(graph, {"x": np.array(values)}) == [0, 0, *[not logit] * 3, 1, 1, 1]


# Columns


def read(column, values, step=ColumnSteps.concepts):
    """The row that the graph makes of each value, or None where it is refused."""
    graph = Graph()
    result = step(ColumnSteps(graph, Schema((column,), ("NA", "-1", "2,5"))), column)
    feeds = {"x": np.array(values, float if isinstance(column, Numeric) else object)}
    rows = zip(run(graph, feeds, result)[0].tolist(), refused(graph, feeds), strict=True)
    return [None if is_refused else row for row, is_refused in rows]


def test_a_number_is_compared_exactly_with_each_cut():
    values = [nextafter(18, 0), 18, 65, nextafter(65, inf)]
    found = read(Numeric("x", "concept", cuts=(18, ">65")), values)
    assert found == [[0, 0], [1, 0], [1, 0], [1, 1]]
    assert read(Numeric("x", "concept", cuts=(18,)), values) == [[0], [1], [1], [1]]


@pytest.mark.parametrize(("missing", "absent"), [(False, None), (True, [0, 1])])
def test_a_missing_number_needs_its_concept_and_an_odd_one_is_refused(missing, absent):
    found = read(Numeric("x", "concept", missing, cuts=(-5,)), [nan, -1, inf, -inf, 2.5])
    assert found == [absent, absent, None, None, None]


def test_a_number_that_rounding_may_have_moved_across_a_cut():
    assert read(Numeric("x", "concept", cuts=(0.7,)), [NARROW, 0.7, 0.6]) == [None, [1], [0]]
    assert read(Numeric("x", "concept", cuts=(0.7,), float32=True), [NARROW, 0.6]) == [[1], [0]]
    assert read(Numeric("x", "concept", cuts=(f">={2**53 + 1}",)), [2**53, 0]) == [None, [0]]


@pytest.mark.parametrize(("missing", "absent"), [(False, None), (True, [0, 0, 1])])
def test_a_text_that_is_not_listed_is_refused(missing, absent):
    column = Categorical("x", "concept", missing, values=("paid", "none"))
    first, second = ([*row, 0][: 2 + missing] for row in ([1, 0], [0, 1]))
    assert read(column, ["paid", "NONE", "NA", "other"]) == [first, second, absent, None]


def test_an_encoder_gets_the_fill_and_a_flag_for_a_missing_number():
    features, column = ColumnSteps.features, Numeric("x", "input", True, fill=7)
    assert read(column, [3, nan, -2e18], features) == [[3, 0], [7, 1], None]
    assert read(Numeric("x", "input"), [3, nan], features) == [[3], None]
    assert read(Boolean("x", "input"), ["yes", "no"], features) == [[1], [0]]


def test_no_column_gets_the_name_of_an_output_a_step_or_another_column():
    names = ["age", "input:age", "tasks", "input:tasks", "/x"]
    expected = ["age", "input:age", "input:tasks", "input:input:tasks", "input:/x"]
    assert [input_name(Column(name, "ignore")) for name in names] == expected


# Outputs


def with_outputs(values, marks):
    """A row is refused if it has NaN or infinity, or else if it has a number below 0."""
    size = len(values)
    feeds = {"x": np.float32(values), SELECTED: np.full((size, 1), 7)}
    feeds |= {CONCEPTS: np.ones((size, 2), bool), TASKS: np.ones((size, 1), bool)}
    refuse_not_finite(graph := fed(feeds), "x", "the values")
    refuse(graph, graph.any(graph("Less", "x", np.float32(0))), "below zero")
    graph("Cast", TASKS, to=onnx.TensorProto.FLOAT, name=PROBABILITIES)
    ends = add_outputs(graph, 2, 1, marks)
    found = run(graph, feeds, *ends)
    return {end.name: array.tolist() for end, array in zip(ends, found, strict=True)}


def test_a_plain_graph_stops_at_a_refused_row_and_says_why():
    expected = {"concepts": [[1, 1]] * 2, "selected": [[7]] * 2, "tasks": [[1]] * 2}
    assert with_outputs([[0, 1], [2, 3]], marks=False) == expected | {"probabilities": [[1]] * 2}
    for value, reason in ((nan, r"\(1\): the values are NaN"), (-1, r"\(2\): below zero")):
        with pytest.raises(Exception, match=f"no decision {reason}"):
            with_outputs([[0, 1], [2, value]], marks=False)


def test_a_runtime_that_goes_on_past_a_refused_row_gives_no_rows():
    feeds = {CONCEPTS: np.ones((2, 1), bool), SELECTED: np.ones((2, 1), np.int64)}
    feeds[TASKS] = np.array([[False], [True]])
    refuse(graph := fed(feeds), TASKS, "it says yes")
    ends = add_outputs(graph, 1, 1, marks=False)
    for node in graph.nodes:
        if node.op_type == "Reshape":  # As OpenVINO drops it.
            node.op_type = "Identity"
            del node.input[1]
    assert [each.shape for each in run(graph, feeds, *ends)] == [(0, 1)] * 3


@pytest.mark.parametrize(
    ("marks", "refusals", "safe"), [(True, [1, 0, 0], [0, 1, 0]), (False, [0, 0, 0], [1, 1, 0])]
)
def test_the_safe_flag_is_an_output_and_false_of_a_refused_row(marks, refusals, safe):
    feeds = {CONCEPTS: np.ones((3, 1), bool), SELECTED: np.ones((3, 1), np.int64)}
    feeds |= {TASKS: np.array(refusals, bool)[:, None], "flag": np.array([True, True, False])}
    refuse(graph := fed(feeds), TASKS, "it says yes")
    graph("Identity", "flag", name=SAFE)
    (end,) = (each for each in add_outputs(graph, 1, 1, marks) if each.name == "safe")
    assert run(graph, feeds, end)[0].tolist() == safe


def test_a_marked_row_has_its_first_reason_and_no_decision():
    found = with_outputs([[0, 1], [nan, -1], [0, -1], [inf, 0]], marks=True)
    np.testing.assert_equal(found.pop("probabilities_if_decided"), [[1], [nan], [nan], [nan]])
    assert found == {
        "concepts": [[1, 1], *[[0, 0]] * 3],
        "selected": [[7], [0], [0], [0]],
        "tasks_if_decided": [[1], [0], [0], [0]],
        "decided": [True, False, False, False],
        "reason": [0, 1, 2, 1],
    }


# Assumptions

AGES = parse_rulebook("""
    concepts: ["age>=18", "age>=65", a, b]
    group age: ordered ["age>=18", "age>=65"]
    y <- a
    y <- b
    z <- !b
""")


@pytest.mark.parametrize(
    "assumed",
    [
        *("a & !z", "a | y | z", "a ^ b ^ y", "a <-> z", "a -> y", "a & true", "a | false"),
        *(f"{count}(2, [a, b, y])" for count in ("at_most", "at_least", "exactly")),
        *("selected(y, 2)", "selected(z, 1) & a", "fires(y, 2)"),
        *("age < 10", "age > 30", "age >= 90", "age < 30 | age >= 40", "age < 70 & age >= 10"),
    ],
)
@pytest.mark.parametrize("has_numbers", [False, True])
def test_the_graph_refuses_the_rows_that_the_model_does(prop, assumed, has_numbers):
    text = f"assume it: {assumed}\nproperty p: y -> a | b"
    proof = Proof([Specification.read(prop(text)).check(AGES)])
    ages, a, b = np.array(list(product([5, 10, 18, 30, 35, 40, 65, 70, 90], *[[0, 1]] * 2))).T
    concepts = np.column_stack([ages >= 18, ages >= 65, a, b]).astype(bool)
    decided = Decider(AGES)(concepts, some_logits(AGES, len(concepts)))
    feeds = {CONCEPTS: concepts, SELECTED: decided.selected, TASKS: decided.tasks}
    feeds["age"] = 1.0 * ages[:, None]
    columns = ColumnSteps(graph := fed(feeds), Schema(()))
    columns.numbers["age"] = "age"
    add_assumptions(graph, proof, AGES, columns if has_numbers else None)
    said = SimpleNamespace(concepts=concepts, **decided._asdict())
    outside = proof.outside(said, Raw({"age": 1.0 * ages} if has_numbers else {}), frozenset())
    assert outside and refused(graph, feeds) == [row in outside for row in range(len(ages))]


def test_a_constant_is_a_step_in_a_graph_of_one_task(prop):
    book = parse_rulebook("y <- a")
    proof = Proof([Specification.read(prop("assume a | false\nproperty p: y")).check(book)])
    feeds = {CONCEPTS: np.array([[True], [False]]), SELECTED: np.ones((2, 1), np.int64)}
    add_assumptions(graph := fed(feeds), proof, book, None)
    assert refused(graph, feeds) == [False, True]
