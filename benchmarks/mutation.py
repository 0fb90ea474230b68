"""Mutation testing: python -m benchmarks.mutation [--since REVISION] [FILE...]

The files are those that docs/reference/guarantees.md lists. With --since REVISION, only the lines
that changed after it are mutated. Each mutant is one small change inside one function, made in a
forked process. It is killed if a test that reaches its line fails. Those tests run quickest first,
for a few seconds at most, so a survivor may yet fail a slower test. Prints the survivors. Needs
`coverage`, and a system with fork.
"""

import argparse
import ast
import gc
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType

import coverage
import hypothesis
import pytest

from tests.verify.trusted import ROOT, trusted_files

TESTS = [
    "language",
    "logic",
    "rulebook",
    "checking",
    "engines",
    "cli",
    "reports",
    "evidence",
    "selector",
    "trees",
]
TESTS += ["test_api.py", "test_cases.py", "test_differential.py"]
LEFT_OUT = "not ctrl_c"
TEST_SECONDS = 4
CPU_SECONDS = 15  # A mutant that takes longer is taken to loop.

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


def changed_lines(path: Path, revision: str) -> set[int]:
    diff = subprocess.check_output(
        ["git", "diff", "-U0", revision, "--", path], text=True, cwd=ROOT
    )
    hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))?", diff, re.M)
    return {int(first) + i for first, count in hunks for i in range(int(count or 1))}


def succeeds(work: Callable[[], bool]) -> bool:
    """Do some work in a child process."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    status = 1
    try:
        status = int(not work())
    finally:
        os._exit(status)


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from codes(constant) if isinstance(constant, CodeType) else ()


class Mutation:
    """A pytest plugin. Tests are collected once, and each mutant forks from there."""

    def __init__(self, files: list[str], scratch: Path, since: str | None) -> None:
        self.since = since
        self.paths = [ROOT / "cmr_verify" / name for name in files]
        self.reach, self.times = str(scratch / "coverage"), scratch / "times.json"

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items}
        if not succeeds(partial(self.record, session)):
            sys.exit("the tests fail without any mutation")
        reached, seconds = coverage.CoverageData(self.reach), json.loads(self.times.read_text())
        reached.read()
        total = survived = 0
        for path in self.paths:
            # A module that is imported only when needed would have no functions to change.
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            import_module(module.removesuffix(".__init__"))
            by_line = reached.contexts_by_lineno(str(path))
            functions = [f for f in gc.get_objects() if type(f) is FunctionType]
            functions = [f for f in functions if f.__code__.co_filename == str(path)]
            changed = changed_lines(path, self.since) if self.since else None
            for lines, change, source in mutants(path.read_text("utf-8")):
                if changed is not None and changed.isdisjoint(lines):
                    continue
                tests = {test for line in lines for test in by_line.get(line, ()) if test}
                ordered = [items[test] for test in sorted(tests, key=seconds.__getitem__)]
                total += 1
                if succeeds(
                    partial(self.survives, functions, compile(source, path, "exec"), ordered)
                ):
                    survived += 1
                    print(f"{path.parent.name}/{path.name}:{lines[0]}: {change}", flush=True)
        print(f"{total - survived} of {total} mutants killed")
        return True

    def record(self, session: pytest.Session) -> bool:
        """Run every test, noting its time and the lines it reaches."""
        recorder, seconds = coverage.Coverage(self.reach, include=list(map(str, self.paths))), {}
        caches = [o for o in gc.get_objects() if type(o) is type(cache(int))]
        recorder.start()
        for item in session.items:
            for cached in caches:  # Or only the first test would reach a cached function's lines.
                if cached.__module__.startswith("cmr_verify"):
                    cached.cache_clear()
            recorder.switch_context(item.nodeid)
            start = time.process_time()
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            seconds[item.nodeid] = time.process_time() - start
        recorder.stop()
        recorder.save()
        self.times.write_text(json.dumps(seconds))
        return not session.testsfailed

    def survives(
        self, functions: list[FunctionType], module: CodeType, tests: list[pytest.Item]
    ) -> bool:
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        mutated = {code.co_qualname: code for code in codes(module)}
        for function in functions:
            if "<" not in (name := function.__code__.co_qualname):
                function.__code__ = mutated[name]
                cached = function.__globals__.get(name)
                getattr(cached, "cache_clear", lambda: None)()
        for item in tests:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            if item.session.testsfailed:
                return False
            if time.process_time() > TEST_SECONDS:
                break
        return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--since")
    parser.add_argument("files", nargs="*", default=trusted_files())
    arguments = parser.parse_args()
    hypothesis.settings.register_profile(
        "mutation",
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    options = ["-qs", "--tb=no", "--hypothesis-profile=mutation", "-k", LEFT_OUT]
    with tempfile.TemporaryDirectory() as folder:
        plugin = Mutation(arguments.files, Path(folder), arguments.since)
        tests = [str(ROOT / "tests/verify" / name) for name in TESTS]
        sys.exit(pytest.main([*options, f"--basetemp={folder}/tests", *tests], [plugin]))
