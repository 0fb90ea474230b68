"""Mutation testing of the trusted core: python benchmarks/mutation.py [FILE...]

Each mutant is one small change to one file, in a scratch copy of the checkout. It is killed if a
test that reaches its line fails. Prints the survivors. Needs `coverage`, and a system with fork.
"""

import ast
import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import coverage
import hypothesis
import pytest

CORE = [
    "rulebook/model.py",
    "rulebook/reading.py",
    "rulebook/validation.py",
    "language/tokens.py",
    "language/parser.py",
    "language/terms.py",
    "language/sets.py",
    "language/expansion.py",
    "language/properties.py",
    "logic/formula.py",
    "logic/family.py",
    "encoding/theory.py",
    "logic/evaluate.py",
    "checking/verdicts.py",
    "checking/questions.py",
]
# The quickest first. The slow engines add nothing to what these say about the core.
TESTS = [
    "rulebook/test_format.py",
    "language/test_errors.py",
    "language/test_meaning.py",
    "logic/test_formula.py",
    "checking/test_verdicts.py",
    "test_cases.py",
    "test_api.py",
    "cli/test_check.py",
    "checking/test_two_inputs.py",
    "language/test_rules.py",
    "engines/test_engines.py",
    "test_differential.py",
]
LEFT_OUT = "not smt and not ctrl_c and not brute_force and not (test_case and naive)"
CPU_SECONDS = 40

SWAPS: dict[type, type] = {
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE,
    ast.GtE: ast.Gt, ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot, ast.IsNot: ast.Is,
    ast.And: ast.Or, ast.Or: ast.And, ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add,
    ast.BitAnd: ast.BitOr, ast.BitXor: ast.BitOr,
}  # fmt: skip
OPPOSITES = {"all": "any", "conjunction": "disjunction", "TRUE": "FALSE"}
OPPOSITES |= {other: one for one, other in OPPOSITES.items()}


def changes(node: ast.AST) -> Iterator[ast.AST]:
    """What may stand in place of a node."""
    match node:
        case ast.Compare(left, [op], rest) if type(op) in SWAPS:
            yield ast.Compare(left, [SWAPS[type(op)]()], rest)
        case ast.BoolOp(op, values):
            yield ast.BoolOp(SWAPS[type(op)](), values)
        case ast.BinOp(left, op, right) if type(op) in SWAPS:
            yield ast.BinOp(left, SWAPS[type(op)](), right)
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield ast.Constant(value + 1)
        case ast.Name(name, ast.Load()) if name in OPPOSITES:
            yield ast.Name(OPPOSITES[name])
        case ast.Raise() | ast.Expr(ast.Call()) | ast.AugAssign():
            yield ast.Pass()


def mutants(source: str) -> Iterator[tuple[range, str, str]]:
    """The lines, a description and the whole source of each mutant inside a function."""
    data = source.encode()
    starts = [0, *(i + 1 for i, byte in enumerate(data) if byte == ord("\n"))]
    functions = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef)]
    inside = dict.fromkeys(n for f in functions for line in f.body for n in ast.walk(line))
    texts = {n for whole in inside if isinstance(whole, ast.JoinedStr) for n in ast.walk(whole)}
    zips = {n.value for n in inside if isinstance(n, ast.keyword) and n.arg == "strict"}
    for node in inside:
        if node in texts or node in zips or not isinstance(node, ast.expr | ast.stmt):
            continue
        last = node.end_lineno or node.lineno
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[last - 1] + (node.end_col_offset or 0)
        for change in changes(node):
            new = ast.unparse(change) if isinstance(node, ast.stmt) else f"({ast.unparse(change)})"
            mutated = (data[:start] + new.encode() + data[end:]).decode()
            yield range(node.lineno, last + 1), f"{ast.unparse(node)[:70]} => {new[:70]}", mutated


def passes(tests: list[str], recorder: coverage.Coverage | None = None) -> bool:
    """Run tests in a child process, which finds the test libraries already imported."""

    class Plugin:
        def pytest_runtest_setup(self, item: pytest.Item) -> None:
            if recorder:
                recorder.switch_context(item.nodeid.partition("[")[0])

    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    if recorder:
        recorder.start()
    else:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    options = ["-xq", "--tb=no", "--assert=plain", "--hypothesis-profile=mutation", "-k", LEFT_OUT]
    status = 1
    try:
        status = pytest.main([*options, *tests], [Plugin()])
        if recorder:
            recorder.stop()
            recorder.save()
    finally:
        os._exit(status)


def main(files: list[str]) -> None:
    hypothesis.settings.register_profile(
        "mutation",
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    paths = [f"tests/verify/{name}" for name in TESTS]
    if not passes(paths, coverage.Coverage(include=["cmr_verify/*"])):
        sys.exit("the tests fail without any mutation")
    reached = coverage.CoverageData()
    reached.read()
    total = survived = 0
    for path in (Path("cmr_verify", name).resolve() for name in files):
        source, by_line = path.read_text("utf-8"), reached.contexts_by_lineno(str(path))
        for lines, change, mutated in mutants(source):
            tests = {test for line in lines for test in by_line.get(line, ()) if test}
            by_file = ([t for t in sorted(tests) if t.startswith(f"{file}::")] for file in paths)
            for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
                cached.unlink()
            path.write_text(mutated, "utf-8")
            total += 1
            if all(map(passes, filter(None, by_file))):
                survived += 1
                print(f"{path.parent.name}/{path.name}:{lines[0]}: {change}", flush=True)
        path.write_text(source, "utf-8")
    print(f"{total - survived} of {total} mutants killed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ignored = shutil.ignore_patterns(".*", "runs", "__pycache__")
        os.chdir(shutil.copytree(Path(__file__).parents[1], Path(scratch, "copy"), ignore=ignored))
        sys.path.insert(0, str(Path.cwd()))
        main(sys.argv[1:] or CORE)
