"""How far slow work has come. Each message to the package's log starts a phase."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cmr_model.cli.reporting import say
from cmr_model.core.progress import Step, is_main_process
from cmr_verify.toolkit import harmless

_log = logging.getLogger("cmr_model")


class _Relay(logging.Handler):
    def __init__(self, on_phase: Callable[[str], None]) -> None:
        super().__init__()
        self._on_phase = on_phase

    def emit(self, record: logging.LogRecord) -> None:
        self._on_phase(record.getMessage())


def show_phases() -> None:
    """Print a line as each phase starts."""
    _log.setLevel(logging.INFO)
    _log.handlers = [_Relay(lambda phase: say(phase, err=True))]


@contextmanager
def progress_bars() -> Iterator[Callable[[Step], None] | None]:
    """On a terminal, draw a bar for each phase in place of its line. Gives what takes the steps."""
    if not (sys.stderr and sys.stderr.isatty() and is_main_process()):
        yield None
        return
    bars, usual = _Bars(), _log.handlers
    _log.handlers = [_Relay(bars.start)]
    try:
        with bars.display:
            yield bars.advance
            bars.finish()
    finally:
        _log.handlers = usual


class _Bars:
    """A phase that reports no steps has a bar that only pulses."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        self.display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1)),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            progress.TextColumn("{task.fields[time_is]}"),
            console=Console(stderr=True),
            refresh_per_second=4,
            speed_estimate_period=300,
            redirect_stdout=False,
        )

    def start(self, phase: str) -> None:
        self.finish()
        self.display.add_task(harmless(phase), total=None, time_is="")

    def advance(self, step: Step) -> None:
        if not (tasks := self.display.tasks):
            self.start("training")
        elif step.done < tasks[-1].completed:  # The same work again, at a pace of its own.
            self.start(tasks[-1].description)
        time_is = "left" if step.done < step.total else "taken"
        last = self.display.task_ids[-1]
        self.display.update(last, completed=step.done, total=step.total, time_is=time_is)

    def finish(self) -> None:
        for task in self.display.tasks[-1:]:
            total = task.total or 1
            self.display.update(task.id, completed=total, total=total, time_is="taken")
