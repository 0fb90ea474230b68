"""Espresso in a process of its own, since nothing else can stop it.

The process runs this file, and answers each line of JSON with one. Unlike a process of
`multiprocessing`, it does not import the caller's script again.
"""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from cmr_verify.deadline import Deadline
from cmr_verify.engines.worker import result_of
from cmr_verify.errors import InternalError

Cube = dict[str, bool]

_START_SECONDS = 30  # For the process to start, which is not charged to a formula.


class Espresso:
    """Starts its process when first asked. Call `stop` afterwards."""

    _process: "subprocess.Popen[str] | None" = None

    def minimise(
        self, names: list[str], on: list[Cube], free: list[Cube], seconds: float | None
    ) -> list[Cube]:
        """A prime and irredundant cover of `on`, which may take in what is `free`.

        Raises `UnknownError` after so many seconds.
        """
        try:
            if self._process is None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                )
                _exchange(self._process, [["x"], [{"x": True}], []], _START_SECONDS)
            return _exchange(self._process, [names, on, free], seconds)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End the process, if there is one."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:  # What it has not read can no longer be written.
                process.kill()


def _exchange(
    process: "subprocess.Popen[str]", question: object, seconds: float | None
) -> list[Cube]:
    def ask() -> str:
        assert process.stdin and process.stdout
        with suppress(OSError):
            print(json.dumps(question), file=process.stdin, flush=True)
        return process.stdout.readline()

    deadline = Deadline(seconds)
    deadline.check()
    with ThreadPoolExecutor(1) as thread:
        answer = result_of(thread.submit(ask), process.kill, deadline)
    if not answer:
        raise InternalError("Espresso's process ended without an answer")
    cubes: list[Cube] = json.loads(answer)
    return cubes


def minimise(names: list[str], on: list[Cube], free: list[Cube]) -> list[Cube]:
    """As `Espresso.minimise`, in this process and with no limit."""
    from pyeda.boolalg.espresso import DTYPE, FTYPE, espresso

    codes = {False: 1, True: 2, None: 3}
    cover = [
        (tuple(codes[cube.get(name)] for name in names), (output,))
        for cubes, output in ((on, 1), (free, 2))
        for cube in cubes
    ]
    return [
        {
            name: code == codes[True]
            for name, code in zip(names, row, strict=True)
            if code != codes[None]
        }
        for row, _ in espresso(len(names), 1, cover, intype=FTYPE | DTYPE)
    ]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this.
    for line in sys.stdin:
        print(json.dumps(minimise(*json.loads(line))), flush=True)
