"""Exports go to solvers that share no code with ours."""

import json
import re
import subprocess

import pytest

from cmr_verify import check
from tests.verify.helpers import CASES, FRUIT_JSON, FRUIT_PROP

SOLVERS = {"dimacs": ["cadical", "-q", "-n"], "smtlib": ["cvc5", "--lang=smt2", "--strict-parsing"]}


@pytest.fixture(params=list(SOLVERS))
def satisfiable(request, cli, require):
    program, *flags = SOLVERS[request.param]
    command = [require(program), *flags]

    def satisfiable(*arguments):
        exported = cli("export", *arguments, "--to", request.param)
        assert exported.status == 0, exported.err
        said = subprocess.run(command, input=exported.out, capture_output=True, text=True).stdout
        answers = {"sat": True, "s SATISFIABLE": True, "unsat": False, "s UNSATISFIABLE": False}
        return answers[said.strip()]

    return satisfiable


@pytest.mark.parametrize(
    "run",
    [
        "language/corners.prop", "eq5/basic.prop", "cebab/reviews.prop", "celeba12/assumed.prop",
        "thresholds/loans.prop", "thresholds/loans.prop --no-groups",
        "mnist_add/through_a_task.prop",
        "loans/policy.prop", "numbers/ranges.prop", "pairs/pairs.prop", "road/safety.prop",
        pytest.param("mnist_add/sums.prop", marks=pytest.mark.slow),
    ],
)  # fmt: skip
def test_outside_solvers_give_the_same_verdicts(satisfiable, run):
    file, *flags = run.split()
    inputs = (CASES / file).with_name("rulebook.json"), CASES / file
    for result in check(*inputs, groups=not flags).results:
        one = (*inputs, *flags, "--only", result.name)
        if result.kind == "cover":
            holds = all(satisfiable(*one, "--instance", i + 1) for i in range(result.instances))
        else:
            holds = not satisfiable(*one)
        assert holds == (result.verdict == "holds"), result.name


def test_whole_files_theories_and_pairs(satisfiable):
    assert satisfiable(FRUIT_JSON)
    assert satisfiable(FRUIT_JSON, FRUIT_PROP)
    assert not satisfiable(FRUIT_JSON, "-e", "apple -> round\napple -> !yellow\ncover apple")
    assert not satisfiable(FRUIT_JSON, "-e", "rules_ignore(apple, bruised)")
    assert satisfiable(FRUIT_JSON, "-e", "rules_ignore(for_sale, bruised)")


def test_comparisons_with_several_constants_share_a_query(satisfiable):
    book = CASES / "loans/rulebook.json"
    assert not satisfiable(book, "-e", "assume age < 70\nage < 10 -> !loan\nage <= 17 -> !gold")
    assert satisfiable(book, "-e", "age < 10 -> !loan\nage <= 18 -> !gold")


@pytest.mark.parametrize("form", SOLVERS)
def test_the_map_names_every_atom(cli, form):
    text = cli("export", CASES / "language/rulebook.json", "--to", form).out
    named = [json.loads(line) for line in re.findall(r"^[c;] var \S+ (.*)", text, re.M)]
    assert text.isascii()
    assert all(atom in named for atom in (["größe"], ["E"], ["free"], ["selected", "free", 7]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-e", "assume red & green\nfalse"], "contradicts"),
        (["-e", "property p given false: false"], "contradicts"),
        (["-e", "independent(apple, red)"], "no two valid inputs"),
        (["-e", "cover apple"], "only covers"),
        (["-e", "cover c: forall y in tasks: y", "--only", "c"], "--instance"),
        ([FRUIT_PROP, "--only", "apples_are_rond"], "did you mean"),
        ([FRUIT_PROP, "--only", "green_apples", "--instance", "0"], "no instance 0"),
        (["-e", "red\nproperty given red: red"], "one query"),
        ([FRUIT_PROP, FRUIT_PROP], "one property file"),
    ],
)
def test_refusals(cli, arguments, message):
    ran = cli("export", FRUIT_JSON, *arguments, "--to", "dimacs")
    assert ran.status == 2 and message in ran.err
