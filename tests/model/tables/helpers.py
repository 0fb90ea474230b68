from itertools import compress
from pathlib import Path

from cmr_model.data import files
from cmr_model.data.choices import Choices
from cmr_model.data.layout import Layout

FAULTS = Path(__file__).with_name("faults")


def learn(source, layout=None, schema=None, **choices):
    """The problem of a table whose target is `y`."""
    choices = Choices(**{"targets": ("y",), **choices})
    return files.load_problem(source, choices, Layout(**layout or {}), schema)


def decide(problem, source, needed=None, **layout):
    """New rows, as `predict` reads them."""
    stored = problem.preprocessing, problem.vocabulary
    return files.load_decidable(source, *stored, Layout(**layout), needed)


def true(problem, samples=None):
    """The true concepts of each row."""
    rows = (problem.train if samples is None else samples).inputs
    return [set(compress(problem.vocabulary.concepts, row)) for row in rows]


def column(cells):
    """Records with these cells as `x`."""
    return [{"x": cell, "y": at % 2} for at, cell in enumerate(cells)]
