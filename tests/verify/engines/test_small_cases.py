"""Guards on each engine, the naive engine's limit, and the look-ahead, on cases made by hand."""

import pytest

from cmr_verify import atom
from cmr_verify.engines import make_engine, naive
from cmr_verify.engines.lookahead import look_ahead
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import ENGINES, result

TWO_CLASSES = parse_rulebook("classes kind: [p, q]\np <- a\nq <- b")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_veto_holds_its_task_back(engine):
    book = parse_rulebook("y <- a\nveto y <- b")
    assert result("b -> !y", book, engine=engine).verdict == "holds"


@pytest.mark.parametrize("engine", ENGINES)
def test_no_class_is_true_where_every_rule_is_kept_from_firing(engine):
    found = result("p | q", TWO_CLASSES, engine=engine)
    assert found.verdict == "violated"
    assert found.witness.essential == {"a": False, "b": False}


@pytest.mark.parametrize(
    ("tasks", "most_worlds", "verdict"), [(5, 32, "holds"), (5, 31, "unknown"), (4, 3, "holds")]
)
def test_the_naive_engine_gives_up_only_past_both_limits(monkeypatch, tasks, most_worlds, verdict):
    """Each task has two outcomes, so five have 32 together."""
    monkeypatch.setattr(naive, "MOST_WORLDS", most_worlds)
    book = parse_rulebook("\n".join(f"y{i} <- a\ny{i} <- !a" for i in range(tasks)))
    assert result("any(tasks) | !y0", book, engine="naive").verdict == verdict


def test_the_look_ahead_finds_the_least_input():
    engine = make_engine("sat", parse_rulebook("concepts: [a, b]\ny <- a"))
    assert look_ahead(engine, [atom("y"), atom("b") | atom("a")]).concepts == {"a"}
