import signal
import subprocess
import sys
import time

import pytest

from cmr_verify import InternalError, Theory, UnknownError, check, entails
from cmr_verify.engines.base import Unknown, Unsat
from cmr_verify.engines.naive import NaiveEngine
from cmr_verify.engines.sat import SatEngine
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import ENGINES, FRUIT_JSON, PLAIN, pigeonhole, result


def wide(concepts, tasks=1):
    """Each task can be true or false on any input."""
    names = ", ".join(f"c{i}" for i in range(concepts))
    rules = "".join(f"y{t} <- c0\ny{t} <- !c0\n" for t in range(tasks))
    return parse_rulebook(f"concepts: [{names}]\n{rules}")


def endless(engine):
    """A rulebook and a true property that keep this engine busy for minutes."""
    if engine != "naive":
        return pigeonhole(16)
    return wide(24), "property hard: forall k in 0..99999: at_least(0, concepts)"


@pytest.mark.parametrize("engine", [*ENGINES, "all"])
def test_a_timeout_gives_unknown_and_the_next_statement_its_own_time(engine):
    book, text = endless(engine)
    report = check(book, text=f"{text}\ncover true", engine=engine, timeout=0.5)
    assert [r.verdict for r in report.results] == ["unknown", "holds"]
    assert "out of time after 0.5 s" in report.results[0].reason
    assert (report.ok, report.exit_status) == (False, 3)


@pytest.mark.parametrize("engine", ENGINES)
def test_ctrl_c(engine, write):
    book, text = endless(engine)
    # The engine is loaded, and says so, before the signal comes.
    script = (
        f"import cmr_verify.engines.{engine}, cmr_verify.cli, signal\n"
        "import cmr_verify.checking.runner as r\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "judge = r.judge\n"
        "r.judge = lambda *a: print('busy', flush=True) or judge(*a)\n"
        "cmr_verify.cli.main()"
    )
    arguments = ["check", write("b.json", book.dumps()), write("p.prop", text), "--engine", engine]
    process = subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=-1, stderr=-1, text=True
    )
    try:
        assert process.stdout.readline() == "busy\n"
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, out, err.strip()) == (130, "", "interrupted")


@pytest.mark.parametrize("engine", ["sat", "smt"])
def test_a_theory_works_on_after_a_timeout(engine):
    book, text = pigeonhole(16)
    theory = Theory(book)
    with pytest.raises(UnknownError, match="out of time"):
        entails(theory, text.removeprefix("property hard:"), engine=engine, timeout=0.2)
    assert entails(theory, "y", engine=engine)
    assert not entails(theory, "p0_0", engine=engine)


def test_the_naive_engine_takes_24_concepts_and_4_tasks():
    text = "!(all(concepts) & all(tasks))"
    assert len(result(text, wide(24, 4), engine="naive").witness.concepts) == 24
    beyond = result(text, wide(25), engine="naive")
    assert beyond.verdict == "unknown"
    assert "25 concepts matter" in beyond.reason
    assert result(text, wide(25), engine="all").verdict == "violated"


def test_the_naive_engine_counts_outcomes_and_not_rules():
    book = parse_rulebook("".join(f"y{t} <- c{r % 12}\n" for t in range(4) for r in range(200)))
    assert result("any(tasks) -> any(concepts)", book, engine="naive").verdict == "holds"
    many = result("at_least(0, tasks)", wide(1, 30), engine="naive")
    assert "too many outcomes" in many.reason


def test_the_naive_engine_leaves_out_the_rest_of_a_large_group():
    names = ", ".join(f"c{i}" for i in range(100))
    book = parse_rulebook(f"group g: exactly_one [{names}]\ny <- c0")
    assert result("y -> !c1", book, engine="naive").verdict == "holds"
    assert result("c0 | c1", book, engine="naive").witness.concepts == ("c2",)


@pytest.mark.parametrize("kind", ["property", "cover"])
def test_an_unanswered_instance_is_no_pass_and_hides_no_violation(kind):
    head = f"let big = at_least(0, concepts)\n{kind} forall v in "
    assert result(head + "[big, y0]: v | !v", wide(25), engine="naive").verdict == "unknown"
    found = result(head + "[big, y0]: v & !v", wide(25), engine="naive")
    assert (found.verdict, found.bindings) == ("violated", {"v": "y0"})
    assert "earlier instance" in found.warnings[0]
    assert result(head + "[big, y0]: v & !v", wide(25), engine="all").bindings == {"v": "big"}


@pytest.mark.parametrize("text", ["apple", "cover apple", "forall v in [red, green]: !v"])
def test_a_disagreement_is_an_internal_fault(cli, monkeypatch, text):
    monkeypatch.setattr(NaiveEngine, "_solve", lambda self, goals, _: Unsat(goals))
    ran = cli("check", FRUIT_JSON, "-e", text, "--engine", "all")
    assert (ran.status, ran.out) == (4, "")
    assert "engines disagree" in ran.err and "naive: no model" in ran.err


def test_a_disagreement_on_the_first_failing_instance_is_one_too(monkeypatch):
    honest = SatEngine.first
    monkeypatch.setattr(SatEngine, "first", lambda *a: honest(*a)._replace(member=1))
    with pytest.raises(InternalError, match="disagree"):
        result("forall v in [a, b]: v", engine="all")


def test_unknown_disagrees_with_nothing(monkeypatch):
    monkeypatch.setattr(SatEngine, "_solve", lambda *_: Unknown("tired"))
    report = check(PLAIN, text="z -> x_0\ny\ncover y", engine="all")
    assert [r.verdict for r in report.results] == ["holds", "violated", "holds"]


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ("!y", Decision(frozenset(), {"y": 1}, {"y": True})),
        ("cover y", Decision(frozenset(), {"y": 1}, {"y": False})),
        ("cover a", Decision(frozenset({"a", "x_0", "x_1"}), {}, {})),
        ("assume b\ncover a", Decision(frozenset({"a"}), {}, {})),
    ],
)
def test_a_witness_that_does_not_replay_is_never_shown(monkeypatch, text, decision):
    monkeypatch.setattr(SatEngine, "_solve", lambda *_: decision)
    with pytest.raises(InternalError, match="does not replay"):
        result(text)


def test_a_premise_is_possible_only_on_a_witness_that_replays(monkeypatch):
    monkeypatch.setattr(SatEngine, "first", lambda *_: Unsat())
    monkeypatch.setattr(SatEngine, "_solve", lambda *_: Decision(frozenset(), {}, {}))
    with pytest.raises(InternalError, match="does not replay"):
        result("a & !a -> b")
