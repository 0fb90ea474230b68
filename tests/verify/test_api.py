import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import cmr_verify
from cmr_verify import (
    CmrError,
    ContradictionError,
    InputError,
    Rule,
    Task,
    Theory,
    UnknownError,
    atom,
    check,
    counterexample,
    entails,
    selected,
)
from tests.verify.helpers import CASES, ENGINES, FRUIT, FRUIT_JSON, FRUIT_PROP, MNIST


@pytest.mark.parametrize("engine", [*ENGINES, "all"])
def test_entails_and_counterexample(engine):
    theory = Theory(FRUIT)
    assert entails(theory, "apple -> round", engine=engine) is True
    assert entails(theory, "apple -> red", assume=["!green"], engine=engine) is True
    assert entails(theory, "apple -> red", engine=engine) is False
    assert entails(theory, atom("apple").implies(atom("red")), "!green", engine=engine) is True
    assert counterexample(theory, "apple -> round", engine=engine) is None
    witness = counterexample(theory, "apple -> red", assume=~atom("bruised"), engine=engine)
    assert witness.concepts == ("green", "round")
    assert (witness.selected, witness.tasks) == ({"apple": 2}, {"apple": True})
    assert witness.essential == {"green": True, "round": True}


@pytest.mark.parametrize("engine", ENGINES)
def test_comparisons_between_the_cuts(engine):
    theory = Theory(CASES / "loans/rulebook.json")
    for _ in range(2):
        assert entails(theory, "age < 17.5 -> !loan", engine=engine)
        assert entails(theory, "!gold", assume="age <= 10", engine=engine)
        assert not entails(theory, "!gold", assume="age <= 18", engine=engine)
        witness = counterexample(theory, "age < 21 -> !loan", engine=engine)
        assert "age>=18" in witness.concepts and witness.thresholds == {"age>=21": False}
    with pytest.raises(InputError, match="without groups"):
        entails(Theory(theory.rulebook, groups=False), "age < 21 -> !loan")


def test_without_groups():
    assert entails(Theory(FRUIT_JSON), "exactly(1, group(colour))")
    assert not entails(Theory(FRUIT_JSON, groups=False), "exactly(1, group(colour))")


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda t: entails(t, "false", assume=["red", "green"]), ContradictionError),
        (lambda t: counterexample(t, "false", assume=["red", "green"]), ContradictionError),
        (lambda t: entails(t, "true", timeout=0), UnknownError),
        (lambda t: counterexample(t, "true", assume=["red"], timeout=0), UnknownError),
        (lambda t: entails(t, "true", timeout=float("nan")), InputError),
        (lambda t: entails(t, "true", engine="fast"), InputError),
        (lambda t: entails(t, atom("aple") | ~atom("aple")), InputError),
        (lambda t: entails(t, ~selected("apple", 9)), InputError),
        (lambda t: entails(t, "assume false\nred"), InputError),
        (lambda t: entails(t, "true\nred"), InputError),
        (lambda t: entails(t, "forall v in []: red"), InputError),
        (lambda t: entails(t, ""), InputError),
        (lambda t: entails(t, True), InputError),
        (lambda t: entails(FRUIT, "true"), InputError),
        (lambda t: check(FRUIT), InputError),
        (lambda t: check(FRUIT, []), InputError),
        (lambda t: check(FRUIT, 3), InputError),
    ],
)
def test_no_answer_raises(call, kind):
    theory = Theory(FRUIT)
    for _ in range(2):  # A failure leaves nothing behind that would answer the next time.
        with pytest.raises(kind):
            call(theory)


def test_a_failed_report_is_false():
    report = check(FRUIT_JSON, [FRUIT_PROP])
    assert not report
    assert [r.verdict for r in report.results] == ["holds", "violated", "violated", "holds"]
    assert check(FRUIT, text="apple -> round")


def test_threads_and_many_assumptions_share_one_theory():
    theory = Theory(MNIST)

    def ask(n):
        return entails(theory, f"!sum_{n % 19}", [f"d0_{n % 10}", f"d1_{n % 3}"])

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(ask, range(200)))
    assert answers == [n % 19 != n % 10 + n % 3 for n in range(200)]


def test_all_errors_share_one_base():
    errors = [getattr(cmr_verify, name) for name in cmr_verify.__all__ if name.endswith("Error")]
    assert len(errors) > 1 and all(issubclass(error, CmrError) for error in errors)


def test_a_check_imports_nothing_heavy():
    script = (
        "import sys, cmr_verify, cmr_verify.cli.check\n"
        f"cmr_verify.check({str(FRUIT_JSON)!r}, {str(FRUIT_PROP)!r})\n"
        "print({'torch', 'z3', 'numpy', 'rich', 'sympy', 'cmr_model'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_assumptions_as_a_mapping():
    theory = Theory(FRUIT)
    assert not entails(theory, "apple -> green", assume={"green": False})
    assert entails(theory, "apple -> red", assume={"green": False, "round": True})
    with pytest.raises(InputError, match="True or False"):
        entails(theory, "red", assume={"red": "no"})


def test_a_task_built_in_python_is_normalised_as_a_file_is():
    task = Task("cafe\u0301", [Rule(1, ["a"], [])])
    assert task == Task("caf\u00e9", (Rule(1, ("a",), ()),))


def test_every_public_function_documents_its_parameters():
    public = [getattr(cmr_verify, name) for name in cmr_verify.__all__]
    for function in [*filter(inspect.isfunction, public), cmr_verify.Theory]:
        documented = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.M)
        assert documented == list(inspect.signature(function).parameters), function
