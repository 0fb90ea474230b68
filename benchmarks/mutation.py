"""Mutation testing: python -m benchmarks.mutation [PART | FILE]... [--since REVISION]

The parts are `verifier` and `trees`, which are the trusted files of docs/reference/guarantees.md,
and `model`, which is the code that reads a row and decides on it. By default all three are run.

A mutant is one small change inside one function. It is killed if a test that reaches its line
fails, or takes far longer than usual. One that cannot change any result is listed, with the reason,
in equivalent_mutants.toml. The exit status is 1 if any other survives, or if that list is stale.

What was learnt is kept in build/mutation, so a run can be stopped and resumed, and a rerun tries
each survivor only on tests that it has not met. Editing a test file makes its tests new. Editing
the mutated package starts afresh. After editing the tests' helpers or data, delete the folder.

Needs `coverage`, and a system with fork. Processes that a test starts run the unchanged code.
"""

import argparse
import ast
import gc
import hashlib
import json
import math
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import coverage
import hypothesis
import pytest

from tests.verify.trusted import ROOT, trusted_files

EQUIVALENT = ROOT / "benchmarks/equivalent_mutants.toml"
CACHE = ROOT / "build/mutation"
LEFT_OUT = "not ctrl_c"
EQUIVALENT_SECONDS = 0.5  # A listed mutant is tried too, briefly, in case its reason is wrong.
MEMORY_BYTES = 4 << 30
CACHED = type(cache(int))  # The type of a function under functools.cache.

SWAPS: dict[type, type] = {
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE,
    ast.GtE: ast.Gt, ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot, ast.IsNot: ast.Is,
    ast.And: ast.Or, ast.Or: ast.And, ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add,
    ast.BitAnd: ast.BitOr, ast.BitXor: ast.BitOr,
}  # fmt: skip
OPPOSITES = {"all": "any", "conjunction": "disjunction", "TRUE": "FALSE"}
OPPOSITES |= {other: one for one, other in OPPOSITES.items()}


class Part(NamedTuple):
    """Files to mutate, and the tests that are to notice. Both are from the repository's root."""

    files: list[str]
    tests: list[str]


def under(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names.split()]


TRUSTED = [f"cmr_verify/{name}" for name in trusted_files()]
TREES = [file for file in TRUSTED if file.startswith("cmr_verify/trees/")]
PARTS = {
    "verifier": Part(
        [file for file in TRUSTED if file not in TREES],
        under("tests/verify", "language logic rulebook checking engines cli reports evidence")
        + under("tests/verify", "arithmetic selector test_api.py test_cases.py")
        + under("tests/verify", "test_differential.py"),
    ),
    "trees": Part(TREES, ["tests/verify/trees"]),
    "model": Part(
        under("cmr_model/data", "lookup.py encoding.py columns.py")
        + under("cmr_model/model", "deciding.py proofs.py")
        + under("cmr_model/exports", "logic.py selectors.py columns.py outputs.py assumptions.py")
        + under("cmr_verify/specifying", "premises.py"),
        under("tests/model", "test_deciding_cases.py test_premises.py shipping/test_steps.py")
        + under("tests/model", "tables policies"),
    ),
}


@dataclass(frozen=True)
class Mutant:
    file: str  # From the root of the repository.
    function: str  # Its qualified name.
    first_line: int  # Of the function, which tells a property's getter from its setter.
    name: str  # The function and the change. It holds no line number, so it outlasts edits.
    lines: range
    span: slice  # The bytes of the file that are replaced.
    replacement: str

    def apply(self, functions: list[FunctionType]) -> None:
        """Change the code of whichever of these functions is the mutated one."""
        path = ROOT / self.file
        source = bytearray(path.read_bytes())
        source[self.span] = self.replacement.encode()
        place = (str(path), self.function, self.first_line)
        code = next(c for c in codes(compile(source, path, "exec")) if place_of(c) == place)
        for function in functions:
            if place_of(function.__code__) == place:
                function.__code__ = code


def place_of(code: CodeType) -> tuple[str, str, int]:
    return code.co_filename, code.co_qualname, code.co_firstlineno


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def changed(node: ast.AST) -> ast.AST | None:
    """What stands in place of a node in its mutant, if it has one."""
    match node:
        case ast.Compare(left, [op], rest) if type(op) in SWAPS:
            return ast.Compare(left, [SWAPS[type(op)]()], rest)
        case ast.BoolOp(op, values):
            return ast.BoolOp(SWAPS[type(op)](), values)
        case ast.BinOp(left, op, right) if type(op) in SWAPS:
            return ast.BinOp(left, SWAPS[type(op)](), right)
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            return operand
        case ast.Constant(bool(value)):
            return ast.Constant(not value)
        case ast.Constant(int(value)):
            return ast.Constant(value + 1)
        case ast.Name(name, ast.Load()) if name in OPPOSITES:
            return ast.Name(OPPOSITES[name])
        case ast.Raise() | ast.Expr(ast.Call()) | ast.AugAssign():
            return ast.Pass()
    return None


def functions_in(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    """Functions and methods by qualified name. A nested function is part of the one around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from functions_in(child, f"{prefix}{child.name}.")
        else:
            yield from functions_in(child, prefix)


def nodes_in(node: ast.AST, parent: ast.AST) -> Iterator[tuple[Any, ast.AST]]:
    """Each node that may be changed, with its parent: not f-strings, nor `strict=` of `zip`."""
    match node, parent:
        case (ast.JoinedStr(), _) | (ast.keyword("strict"), ast.Call(ast.Name("zip"))):
            return
    yield node, parent
    for child in ast.iter_child_nodes(node):
        yield from nodes_in(child, node)


def mutants(file: str) -> Iterator[Mutant]:
    source = (ROOT / file).read_bytes()
    starts = [0, *(match.end() for match in re.finditer(b"\n", source))]
    seen: Counter[str] = Counter()
    for title, function in functions_in(ast.parse(source)):
        first_line = min(node.lineno for node in [function, *function.decorator_list])
        for node, parent in (pair for line in function.body for pair in nodes_in(line, function)):
            change = changed(node)
            if change is None:
                continue
            new = ast.unparse(change)
            name = f"{title}: {ast.unparse(node)} => {new}"
            if isinstance(node, ast.Constant | ast.Name):
                name += f" in {ast.unparse(parent).splitlines()[0]}"
            seen[name] += 1
            if seen[name] > 1:
                name += f" #{seen[name]}"
            start = starts[node.lineno - 1] + node.col_offset
            end = starts[node.end_lineno - 1] + node.end_col_offset
            lines = range(node.lineno, node.end_lineno + 1)
            # Not `pass`: the function must keep its free variables, such as that of `super()`.
            is_dropped = isinstance(node, ast.stmt)
            replacement = f"if False: {ast.unparse(node)}" if is_dropped else f"({new})"
            yield Mutant(file, title, first_line, name, lines, slice(start, end), replacement)


def changed_lines(file: str, revision: str) -> set[int]:
    command = ["git", "diff", "-U0", revision, "--", file]
    diff = subprocess.check_output(command, text=True, cwd=ROOT)
    hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))?", diff, re.M)
    return {int(first) + i for first, count in hunks for i in range(int(count or 1))}


def digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def cpu_seconds() -> float:
    """Of this process and of those that it waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def in_child(work: Callable[[], None]) -> int:
    """Work in a forked process. Gives its exit status, or minus the signal that ended it."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        with suppress(ProcessLookupError):  # A test that was cut short may leave a solver running.
            os.killpg(child, signal.SIGKILL)


class Journal(dict[str, Any]):
    """A dictionary kept in a file, which grows by a line at each change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.read()

    def read(self) -> None:
        self.update(json.loads(line) for line in self.path.read_text().splitlines())

    def put(self, key: str, value: Any) -> None:
        self[key] = value
        with self.path.open("a") as file:
            file.write(json.dumps([key, value]) + "\n")


class Mutation:
    """A pytest plugin. Tests are collected once, and each mutant forks from there."""

    def __init__(self, files: list[str], since: str | None, seconds: float, scratch: Path) -> None:
        self.files, self.since, self.seconds = files, since, seconds
        self.packages = sorted({Path(file).parts[0] for file in files})
        sources = sorted(path for name in self.packages for path in (ROOT / name).rglob("*.py"))
        folder = CACHE / digest(sources)
        self.records = Journal(folder / "tests.jsonl")
        self.results = Journal(folder / "mutants.jsonl")
        self.started = scratch / "started"  # A child lists here the tests that it begins.
        self.stop_at_failure = False
        self.trusted: set[str] = set()  # Tests seen to pass alone, in their time limit.
        self.killers: dict[str, list[str]] = {}  # By file, the latest first.
        self.passed = False

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed or not session.items:
            raise session.Failed("the tests could not be collected")
        versions = {path: digest([path]) for path in {item.path for item in session.items}}
        self.tests = {f"{item.nodeid} {versions[item.path]}": item for item in session.items}
        for file in self.files:  # A module that is imported late would have no function to change.
            import_module(".".join(Path(file).with_suffix("").parts).removesuffix(".__init__"))
        self.find_functions()
        in_child(self.record)
        self.records.read()
        for test in [test for test in self.tests if test not in self.records]:
            self.leave_out(test)
        for test in self.tests:  # Or every mutant would import them again.
            for module in self.records[test]["imports"]:
                with suppress(ImportError):
                    import_module(module)
        self.find_functions()
        gc.freeze()
        self.passed = self.judge_all()
        return True

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """End a mutant before pytest describes the failure, which takes longer than most tests."""
        failed = call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception)
        if self.stop_at_failure and failed and not item.get_closest_marker("xfail"):
            os._exit(1)

    def find_functions(self) -> None:
        gc.unfreeze()
        callables = [o for o in gc.get_objects() if type(o) in (FunctionType, CACHED)]
        ours = [o for o in callables if str(o.__module__).split(".")[0] in self.packages]
        self.functions = [o for o in ours if type(o) is FunctionType]
        self.caches = [o for o in ours if type(o) is CACHED]

    def run(self, test: str) -> None:
        for cached in self.caches:  # Or only the first test would reach a cached function's lines.
            cached.cache_clear()
        item = self.tests[test]
        with (
            Path(os.devnull).open("w") as silence,
            redirect_stdout(silence),
            redirect_stderr(silence),
        ):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)

    def leave_out(self, test: str) -> None:
        print(f"\nleft out, as it fails with no mutation: {self.tests.pop(test).nodeid}")

    def record(self) -> None:
        """Run each new test. If it passes, note its time, its imports and the lines it reaches."""
        gc.freeze()
        batch = time.time()
        recorder = coverage.Coverage(None, include=[f"{ROOT / name}/*" for name in self.packages])
        recorder.set_option("run:disable_warnings", ["no-data-collected"])
        recorder.start()
        for test, item in self.tests.items():
            if test in self.records:
                continue
            failures, modules, start = item.session.testsfailed, set(sys.modules), cpu_seconds()
            self.run(test)
            seconds = cpu_seconds() - start
            data = recorder.get_data()
            lines = {os.path.relpath(f, ROOT): data.lines(f) for f in data.measured_files()}
            data.erase()
            if item.session.testsfailed == failures:
                record = {
                    "batch": batch,
                    "seconds": seconds,
                    "imports": [name for name in list(sys.modules) if name not in modules],
                    "lines": {file: reached for file, reached in lines.items() if reached},
                }
                self.records.put(test, record)
        recorder.stop()
        print(flush=True)

    def attempt(self, mutant: Mutant | None, tests: list[str], seconds: float) -> tuple[int, int]:
        """Run tests until one fails or the time is spent. Gives the status, and how many began."""

        def work() -> None:
            self.stop_at_failure = True
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            silence = os.open(os.devnull, os.O_WRONLY)
            os.dup2(silence, 1)
            os.dup2(silence, 2)
            if mutant:
                mutant.apply(self.functions)
            for test in tests:
                with self.started.open("a") as file:
                    file.write(".")
                usual = self.records[test]["seconds"]  # Under coverage, so it is generous already.
                signal.setitimer(signal.ITIMER_PROF, 1 + 2 * usual)  # Ends a mutant that loops,
                signal.setitimer(signal.ITIMER_REAL, 30 + 20 * usual)  # and one that waits.
                self.run(test)
                if cpu_seconds() > seconds:
                    break

        self.started.write_text("")
        status = in_child(work)
        begun = len(self.started.read_text())
        if not begun:
            pytest.exit(f"could not make the mutant {mutant}")
        return status, begun

    def candidates(self, mutant: Mutant, tried: set[str]) -> list[str]:
        """Untried tests that reach a mutant: the latest killers, then the newest and quickest."""
        lines = set(mutant.lines)
        tests = [
            test
            for test in self.tests
            if test not in tried
            and not lines.isdisjoint(self.records[test]["lines"].get(mutant.file, ()))
        ]
        tests.sort(key=lambda test: (-self.records[test]["batch"], self.records[test]["seconds"]))
        latest = [test for test in self.killers.get(mutant.file, []) if test in tests][:5]
        return list(dict.fromkeys(latest + tests))

    def judge(self, mutant: Mutant, listed: bool) -> dict[str, Any]:
        """The test that kills a mutant, if any, and those that it passed."""
        key = f"{mutant.file} {mutant.name}"
        result = self.results.get(key, {"killer": None, "passed": []})
        if result["killer"] in self.tests or (listed and result["passed"] and not result["killer"]):
            return result
        result = {"killer": None, "passed": result["passed"]}
        while tests := self.candidates(mutant, set(result["passed"])):
            status, begun = self.attempt(
                mutant, tests, EQUIVALENT_SECONDS if listed else self.seconds
            )
            if status == 0:
                result["passed"] += tests[:begun]
                break
            result["passed"] += tests[: begun - 1]
            killer = tests[begun - 1]
            if killer in self.trusted or self.attempt(None, [killer], math.inf)[0] == 0:
                self.trusted.add(killer)
                result["killer"] = killer
                result["timed_out"] = -status in (signal.SIGPROF, signal.SIGALRM)
                break
            self.leave_out(killer)
        self.results.put(key, result)
        return result

    def judge_all(self) -> bool:
        """Print the survivors, the stale entries and the counts. True if it finds neither."""
        equivalent = tomllib.loads(EQUIVALENT.read_text("utf-8"))
        stale = [f"{file}: no such file" for file in equivalent if not (ROOT / file).exists()]
        counts: Counter[str] = Counter()
        for file in self.files:
            listed, found = equivalent.get(file, {}), list(mutants(file))
            names = {mutant.name for mutant in found}
            stale += [f"{file}: {name}: no such mutant" for name in listed if name not in names]
            if self.since:
                lines = changed_lines(file, self.since)
                found = [mutant for mutant in found if not lines.isdisjoint(mutant.lines)]
            for mutant in found:
                result = self.judge(mutant, mutant.name in listed)
                killer = result["killer"]
                if mutant.name in listed:
                    counts["equivalent"] += 1
                    if killer and not result["timed_out"]:
                        stale.append(f"{file}: {mutant.name}: killed by {killer}")
                elif killer:
                    counts["killed"] += 1
                    counts["timed out"] += result["timed_out"]
                    others = [test for test in self.killers.get(file, []) if test != killer]
                    self.killers[file] = [killer, *others]
                else:
                    counts["surviving"] += 1
                    untried = len(self.candidates(mutant, set(result["passed"])))
                    note = f"  ({untried} tests not tried yet)" if untried else ""
                    print(f"{file}:{mutant.lines[0]}: {mutant.name}{note}", flush=True)
        for entry in stale:
            print(f"stale in {EQUIVALENT.name}: {entry}")
        print(
            f"{counts['killed']} killed ({counts['timed out']} by the time limit), "
            f"{counts['equivalent']} equivalent, {counts['surviving']} surviving"
        )
        return not stale and not counts["surviving"]


def run_part(part: Part, since: str | None, seconds: float) -> None:
    """In a process of its own, since pytest runs only once in each. Ends it with the status."""
    options = ["-qs", "--no-summary", "--hypothesis-profile=mutation", "-k", LEFT_OUT]
    options += ["-p", "no:faulthandler"]  # A mutant may crash a library.
    with tempfile.TemporaryDirectory() as folder:
        plugin = Mutation(part.files, since, seconds, Path(folder))
        tests = [str(ROOT / test) for test in part.tests]
        pytest.main([*options, f"--basetemp={folder}/tests", *tests], [plugin])
    sys.exit(not plugin.passed)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", nargs="*", default=list(PARTS), help="parts, or files to mutate")
    parser.add_argument("--since", help="mutate only the lines that changed after this revision")
    parser.add_argument("--tests", nargs="+", help="test files or folders, in place of a part's")
    parser.add_argument(
        "--seconds",
        type=float,
        default=math.inf,
        help="CPU time after which a mutant begins no further test; a rerun goes on from there",
    )
    arguments = parser.parse_args()
    files = []
    for name in arguments.what:
        path = Path(name).resolve()
        if name not in PARTS and not (path.is_file() and path.is_relative_to(ROOT)):
            parser.error(f"{name} is neither a part nor a file of this repository")
        files += PARTS[name].files if name in PARTS else [path.relative_to(ROOT).as_posix()]
    if arguments.tests:
        parts = [Part(files, [os.path.relpath(test, ROOT) for test in arguments.tests])]
    elif others := set(files).difference(*(part.files for part in PARTS.values())):
        parser.error(f"{min(others)} is in no part, so it needs --tests")
    else:
        parts = [Part([f for f in part.files if f in files], part.tests) for part in PARTS.values()]
    hypothesis.settings.register_profile(
        "mutation",
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    failed = False
    for part in (part for part in parts if part.files):
        process = get_context("fork").Process(
            target=run_part, args=(part, arguments.since, arguments.seconds)
        )
        process.start()
        process.join()
        failed |= process.exitcode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
