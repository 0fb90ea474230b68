"""Small selector networks, and what they select by the plainest means."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from cmr_verify import Selector
from cmr_verify.files import sha256
from cmr_verify.selector.network import HASH_KEY, Network, selector_bytes
from tests.verify.helpers import choice, choosers, options


def bind(book, inputs, tensors):
    """The rulebook tied to these weights, and their file's content."""
    rules = [(task.name, rule.id) for task in book.tasks for rule in task.rules]
    data = selector_bytes(inputs, rules, tensors)
    return replace(book, selector=Selector(inputs), metadata={HASH_KEY: sha256(data)}), data


def random_tensors(seed, reads, rules, width=4, whole=True):
    """Whole numbers are exact in float32, and often tie."""
    chance = np.random.default_rng(seed)
    shapes = {
        "hidden.weight": (width, reads), "hidden.bias": (width,), "output.weight": (rules, width),
        "shortcut.weight": (rules, reads), "output.bias": (rules,),
    }  # fmt: skip
    return {
        name: (chance.integers(-2, 3, shape) if whole else chance.normal(size=shape)).astype(
            np.float32
        )
        for name, shape in shapes.items()
    }


def logits(tensors, values):
    """In float32, as a model computes them."""
    point = np.array(values, dtype=np.float32)
    hidden = np.maximum(tensors["hidden.weight"] @ point + tensors["hidden.bias"], 0)
    return (
        tensors["output.weight"] @ hidden
        + tensors["shortcut.weight"] @ point
        + tensors["output.bias"]
    )


@st.composite
def selectors(draw, book, whole=True):
    """The bound rulebook, its network, and a test of whether a decision's selections are its."""
    inputs = draw(st.permutations(book.concepts))[draw(st.integers(0, 2)) :]
    rules = [(task.name, rule.id) for task in book.tasks for rule in task.rules]
    tensors = random_tensors(draw(st.integers(0, 10**6)), len(inputs), len(rules), whole=whole)
    book, data = bind(book, inputs, tensors)

    def selects(decision):
        scores = dict(
            zip(rules, logits(tensors, [c in decision.concepts for c in inputs]), strict=True)
        )
        contests = []
        for tasks in choosers(book):
            picked = choice(book, tasks, decision)
            contests.append((picked, set().union(*options(book, tasks, decision))))
            contests += [
                ({(y, decision.selected[y])}, {(y, r.id) for r in book.task(y).rules if r.never})
                for y in tasks
                if tasks[1:] and not decision.tasks[y]
            ]
        return all(
            scores[rule] == max(map(scores.get, rivals))
            for picked, rivals in contests
            for rule in picked
        )

    return book, Network(data, book), selects
