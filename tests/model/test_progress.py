"""One bar, or one line, for each phase."""

import logging
import re
import sys

import pytest

from cmr_model.cli.progress import progress_bars, show_phases
from cmr_model.core.progress import Step

LOG = logging.getLogger("cmr_model.some_learner")


@pytest.fixture(autouse=True)
def phases(monkeypatch):
    monkeypatch.setattr(logging.getLogger("cmr_model"), "handlers", [])
    show_phases()


def test_without_a_terminal_each_phase_has_one_line(capsys):
    with progress_bars() as on_step:
        LOG.info("searching")
        LOG.info("training")
    assert on_step is None and capsys.readouterr().err == "searching\ntraining\n"


def test_on_a_terminal_each_phase_has_a_bar_with_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with pytest.raises(KeyboardInterrupt), progress_bars() as on_step:
        LOG.info("reading [bold]")
        LOG.info("training")
        for done in range(1, 51):
            on_step(Step(done, 100))
        raise KeyboardInterrupt
    screen = re.sub(r"\x1b\[[0-9;?]*\w", "", capsys.readouterr().err)
    first, second = screen.strip().splitlines()[-2:]
    assert re.match(r"reading \[bold\] .* 100% \d\d:\d\d taken", first)
    assert re.match(r"training .* 50% \d\d:\d\d left", second)
