"""A text being read, and errors that point into it."""

import unicodedata
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from cmr_verify.errors import PropertyError

_SHOWN = 100  # Characters of a long line shown on each side of an error.


class Source:
    """A text in NFC with plain line ends. Places in it are offsets."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        # Whatever an editor may show as a line break ends a comment here too.
        self.lines = unicodedata.normalize("NFC", text).splitlines() or [""]
        self.text = "\n".join(self.lines)
        self.warnings: list[str] = []  # About text that is valid, but likely a slip.

    @cached_property
    def starts(self) -> list[int]:
        """The offset of each line."""
        return list(accumulate((len(line) + 1 for line in self.lines[:-1]), initial=0))

    @cached_property
    def marks(self) -> str:
        """The combining marks in the text. Many scripts write their vowels so."""
        return "" if self.text.isascii() else "".join(sorted(filter(is_mark, set(self.text))))

    def line(self, at: int) -> int:
        """The number, from 1, of the line that holds an offset."""
        return bisect_right(self.starts, at)

    def error(
        self, at: int, message: str, hint: str, kind: type[PropertyError] = PropertyError
    ) -> PropertyError:
        """An error that shows the line, with a mark under the offset."""
        number = self.line(at)
        line, column = self.lines[number - 1], at - self.starts[number - 1]
        before = line[max(0, column - _SHOWN) : column].expandtabs()
        width = sum(_width(character) for character in before)
        excerpt = f"    {before}{line[column : column + _SHOWN]}\n    {' ' * width}^"
        return kind(message, hint, self.name, number, column + 1, excerpt)


def is_mark(character: str) -> bool:
    """Whether a character combines with the one before. A pattern's `\\w` leaves these out."""
    return unicodedata.category(character).startswith("M")


def _width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
