"""Each property and cover that `[tool.cmr-verify]` names, as a test."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from cmr_verify.checking.runner import run_check
from cmr_verify.cli.config import Check, Loaded, read_config
from cmr_verify.errors import CmrError, harmless
from cmr_verify.reports import findings, github, outline


class PropertyWarning(UserWarning):
    """A statement passes, with a warning."""


class Properties:
    """The hooks of a project that has the table."""

    def __init__(self, config: Path) -> None:
        self.checks: dict[Path, list[Check]] = {}
        self.collected: set[Path] = set()
        try:
            for check in read_config(config):
                for file in check.properties:
                    own = replace(check, properties=(file,))
                    self.checks.setdefault(Path(file).resolve(), []).append(own)
        except CmrError as error:
            raise pytest.UsageError(_shown(error)) from None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "PropFile | None":
        if (path := file_path.resolve()) not in self.checks:
            return None
        return PropFile.from_parent(parent, path=file_path, checks=self.checks[path])

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, PropFile):
            self.collected.add(collector.path.resolve())

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """A run of the whole project has every file, also those outside `testpaths`."""
        here, root = config.invocation_params.dir, config.rootpath.resolve()
        named = {(here / argument).resolve() for argument in config.args}
        bare = config.args_source is not pytest.Config.ArgsSource.ARGS
        if root in named or (bare and here.resolve() == root):
            for path in [path for path in self.checks if path not in self.collected]:
                file = PropFile.from_parent(session, path=path, checks=self.checks[path])
                items.extend(session.genitems(file))


class PropFile(pytest.File):
    """A property file, with each rulebook that it is checked against."""

    def __init__(self, *, checks: list[Check], **node: Any) -> None:
        super().__init__(**node)
        self.checks = checks

    def collect(self) -> Iterator[pytest.Item]:
        tests = [test for check in self.checks for test in self._tests(check)]
        names = outline.distinct(name for name, _ in tests)
        for name, (_, loaded) in zip(names, tests, strict=True):
            yield Statement.from_parent(self, name=name, loaded=loaded)

    def _tests(self, check: Check) -> Iterator[tuple[str, Loaded]]:
        try:
            loaded = check.load()
        except CmrError as error:
            raise self.CollectError(_shown(error)) from None
        (file,) = loaded.files
        rulebook = check.rulebook.removeprefix(str(self.config.rootpath)).lstrip("/\\")
        for statement in file.checks:
            name = statement.name + (f"[{rulebook}]" if self.checks[1:] else "")
            alone = loaded._replace(files=[replace(file, checks=[statement])])
            yield _shown(name).replace("::", ": :"), alone  # `::` parts a test's id.


class Statement(pytest.Item):
    """A property or a cover. It fails unless it would let `cmr-verify check` pass."""

    def __init__(self, *, loaded: Loaded, **node: Any) -> None:
        super().__init__(**node)
        self.loaded = loaded
        self.add_marker("cmr_verify")

    def runtest(self) -> None:
        report = run_check(*self.loaded)
        (result,) = report.results
        if not report.ok:
            raise CmrError(findings.message(result, report))
        for warning in result.warnings:
            self.warn(PropertyWarning(_shown(f"{result.name}: {warning}")))
        self.add_report_section("call", "cmr-verify", _shown(findings.message(result, report)))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CmrError):
            return _shown(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[str, int, str]:
        (statement,) = self.loaded.files[0].checks
        return statement.source.name, statement.line - 1, self.name


def _shown(text: object) -> str:
    return github.inert(harmless(str(text)))
