"""An option as a message names it: a flag in a command, and a keyword in Python.

A message is written once, as in `f"pass {flags.decimal(',')}"`. No finished text is searched or
rewritten, so a cell or a name that looks like a flag stays as it is.
"""

import inspect
import json
import re
from collections.abc import Mapping
from typing import Literal

COMMAND = "a command"
_PACKAGES = ("cmr_verify", "cmr_model")
_PLAIN_IN_A_SHELL = re.compile(r"[\w.,=|-]+")


class Flag:
    """One option. `str` gives its name, and a call gives it with a value.

    Args:
        flag: As the commands spell it.
        *homes: The functions that take it, as `caller` names them. Where the function at hand is
            not among them, the first two are named.
        takes: A "word", a "number", any "text" of the user's, or "nothing".
        keyword: Its name in Python, if that is not the flag's. For one that takes nothing, with
            its value.
        renamed: Functions that take the same under another name and in another form, and the name.
    """

    def __init__(
        self,
        flag: str,
        *homes: str,
        takes: Literal["word", "number", "text", "nothing"] = "word",
        keyword: str | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.flag, self.homes, self.takes, self.renamed = flag, homes, takes, renamed or {}
        self.keyword = keyword or flag[2:].replace("-", "_") + "=True" * (takes == "nothing")

    def __str__(self) -> str:
        in_python = self.keyword if self.takes == "nothing" else f"`{self.keyword}`"
        return self._either(self.flag, in_python)

    def __call__(self, value: object) -> str:
        """The option with this `value`, as it would be typed."""
        text = str(value)
        is_plain = self.takes != "text" and _PLAIN_IN_A_SHELL.fullmatch(text)
        literal = text if self.takes == "number" else json.dumps(text, ensure_ascii=False)
        typed = text if is_plain else f'"{text}"'
        return self._either(f"{self.flag} {typed}", f"{self.keyword}={literal}")

    def _either(self, in_a_command: str, in_python: str) -> str:
        if (called := caller()) == COMMAND:
            return in_a_command
        if called in self.renamed:
            return f"`{self.renamed[called]}`"
        if called in self.homes:
            return in_python
        places = (home.replace("Model.", "model.") for home in self.homes[:2])
        return f"{in_python} (in {' or '.join(places)})"


def caller() -> str:
    """What the user called: `COMMAND`, a function such as "cmr_model.train", or "Model.read".

    That is the outermost of our functions on the stack, since the user cannot pass anything to
    those that it calls in turn.
    """
    called, frame = "", inspect.currentframe()
    while frame:
        package, _, module = frame.f_globals.get("__name__", "").partition(".")
        if package in _PACKAGES:
            if module.partition(".")[0] == "cli":
                return COMMAND
            name = frame.f_code.co_qualname
            called = name if "." in name else f"{package}.{name}"
        frame = frame.f_back
    return called
