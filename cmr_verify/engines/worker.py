"""Solver calls that can only be stopped from another thread."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from cmr_verify.deadline import Deadline

T = TypeVar("T")

_GLANCE = 0.02  # Seconds between two looks at the clock.


def result_of(job: Future[T], interrupt: Callable[[], object], deadline: Deadline) -> T:
    """Wait for a job. When time is up, or on Ctrl-C, stop it before raising."""
    try:
        while not wait([job], _GLANCE).done:
            deadline.check()
    finally:
        while not job.done():
            interrupt()
            wait([job], _GLANCE)
    return job.result()
