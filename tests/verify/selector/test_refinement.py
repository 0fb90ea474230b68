"""Refinement against enumeration under guards, and the allowance for rounding."""

from itertools import product

import numpy as np
import pytest

from cmr_verify import atom, selected
from cmr_verify.deadline import NEVER
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import conforms
from cmr_verify.selector import real_selector
from cmr_verify.selector.bound import View
from cmr_verify.selector.enumeration import Enumeration
from cmr_verify.selector.network import Network
from cmr_verify.selector.refinement import Refinement, Regions
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from cmr_verify.trees.selector import TreeSelector, with_trees
from tests.verify.selector.networks import bind, random_tensors

GUARDED = parse_rulebook("""
    concepts: [a, b, c, left, right]
    group side: exactly_one [left, right]
    classes kind: [p, q]
    p <- a
    p <- c
    p <- false
    p <- false
    q <- b
    q <- false
    y <- a (priority 1)
    y <- b (priority 1)
    y <- c
    y <- !c
""")
TWO_RULES = parse_rulebook("y <- a\ny <- !a")


@pytest.mark.parametrize("seed", range(8))
def test_refinement_finds_the_selections_that_enumeration_does(seed):
    rules = [selected(task.name, rule.id) for task in GUARDED.tasks for rule in task.rules]
    book, data = bind(GUARDED, ["left", "right"], random_tensors(seed, 2, len(rules), whole=False))
    network = Network(data, book)
    views = {task: View(task, network.inputs) for task in book.task_by_name}
    refining, listing = (kind(book, (), network, views) for kind in (Refinement, Enumeration))
    for goals in product(rules, [atom("a") & atom("b"), ~atom("a"), ~atom("b")]):
        found = refining.model(goals, NEVER)
        assert (found is None) == (listing.model(goals, NEVER) is None)
        assert found is None or conforms(book, found)


def constant(logits, errors):
    tensors = {name: 0 * tensor for name, tensor in random_tensors(0, 1, 2).items()}
    book, data = bind(TWO_RULES, ["a"], tensors | {"output.bias": np.float32(logits)})
    network = Network(data, book)
    network.error = np.array(errors)
    return network


@pytest.mark.parametrize(("lead", "may_win"), [(1, True), (1.25, False)])
def test_a_rule_may_win_if_rounding_can_just_tie_it(lead, may_win):
    assert constant([0, lead], [0.5, 0.5]).may_win([0, 1], np.zeros((1, 1)))[0, 0] == may_win


def test_the_best_rule_is_the_one_that_is_highest_at_worst():
    assert Regions(constant([1, 0.5], [1, 0]), TWO_RULES).best([0, 1], np.zeros(1)) == 1


def test_trees_are_read_only_for_the_exact_selector():
    book = with_trees(TWO_RULES, Ensemble.of([Tree([()], [-1], [-1], [1])], [Output("y")]))
    assert isinstance(real_selector(book, "exact"), TreeSelector)
    assert real_selector(book, "free") is None
