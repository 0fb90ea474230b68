"""A point in time at which work is given up."""

import math
import time

from cmr_verify.errors import InputError, UnknownError


class Deadline:
    """So many seconds from now, or never."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
            raise InputError(f"a timeout is a number of seconds, not {seconds!r}")
        self.seconds = seconds
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def check(self) -> None:
        """Raise `UnknownError` if the time is up."""
        if self.passed:
            raise UnknownError(f"out of time after {self.seconds:g} s", "raise the timeout")


NEVER = Deadline()
