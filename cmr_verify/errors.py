"""The exceptions that users may catch, and help with wording them."""

import re
from collections.abc import Iterable

CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # all but the tab and the line feed


class CmrError(Exception):
    """The base of every error: a fact, and apart from it a hint at what to do."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __reduce__(self) -> tuple[object, ...]:
        """By its attributes, so that any kind comes back whole from another process."""
        return Exception.__new__, (type(self), *self.args), vars(self)

    def __str__(self) -> str:
        return self._fact() + (f"\nhint: {self.hint}" if self.hint else "")

    def _fact(self) -> str:
        return self.message


class InputError(CmrError):
    """Bad input or usage. Nothing was checked."""


class RulebookError(InputError):
    """A rulebook that breaks the format."""


class PropertyError(InputError):
    """A mistake in a property file or a formula, with its place."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        file: str = "",
        line: int = 0,
        column: int = 0,
        excerpt: str = "",
    ) -> None:
        super().__init__(message, hint)
        self.file = file
        self.line = line
        self.column = column
        self.excerpt = excerpt

    def _fact(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}\n{self.excerpt}"


class ContradictionError(PropertyError):
    """Assumptions that no input meets, under which anything would hold."""


class FormulaError(InputError, TypeError):
    """A formula object used as something it is not, or the reverse."""


class UnknownError(CmrError):
    """No answer: time ran out, or the question is too large for the engine."""


class NoRepairError(CmrError):
    """No edit of the rules makes the properties hold without cheating."""


class InternalError(CmrError):
    """A self-check failed. No verdict of this run can be trusted."""


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """A hint that names the nearest known word, if any is near."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold()[:200], folded, n=1)
    return f'did you mean "{folded[nearest[0]]}"?' if nearest else None


def some_of(items: Iterable[object], most: int = 12) -> str:
    """The first few items, for a message."""
    listed = [str(item) for item in items]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def harmless(text: str) -> str:
    """Text without the control characters that could drive a terminal."""
    return re.sub(CONTROLS, "\ufffd", text)
