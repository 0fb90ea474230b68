"""Parses one line of a rule list: `never … when …`, `if … then …`, `otherwise …` and the like."""

from itertools import chain, combinations, product
from math import comb, prod
from typing import NamedTuple

from cmr_verify.language.condition_parser import ConditionParser, Literal
from cmr_verify.language.conjunctions import MOST_PARTS
from cmr_verify.language.tokens import Token
from cmr_verify.language.typed import Blank, Condition, Within

_OPENINGS = frozenset({"decide", "never", "if", "else", "otherwise", "may", "the"})
_HINT = "write never Y when A, if A then Y, else if B then Y, or otherwise not Y"

Way = tuple[Literal | Condition, ...]  # Conditions that are all to be true.


class ListLine(NamedTuple):
    """A line as it was typed.

    Attributes:
        at: Its place in the text.
        kind: "decide", "never", "if", "else if", "otherwise", "choice", "else choice" or "may".
        ids: Those in its brackets.
        task: What it says, or for "decide" its title. It is None for `no class` and for a choice.
        holds: Whether it says the task, and not its negation.
        ways: Its condition is true where one of these is.
        goes_on: Whether it ends in `unless ruled out`.
    """

    at: int
    kind: str
    ids: tuple[int, ...] = ()
    task: str | None = None
    holds: bool = True
    ways: tuple[Way, ...] = ((),)
    goes_on: bool = False


def is_list_line(tokens: list[Token]) -> bool:
    """Whether these `tokens` begin so. Before `<-` or `==`, any such word is a task's name."""
    kinds = [token.kind for token in tokens]
    start = kinds.index("]") + 1 if kinds[0] == "[" and "]" in kinds else 0
    if start == len(tokens) or tokens[start].text.lower() not in _OPENINGS:
        return False
    return kinds[start + 1 : start + 2] not in (["<-"], ["=="])


class ListParser(ConditionParser):
    """Its words are special only where they stand, so each may be a name elsewhere."""

    def line(self) -> ListLine:
        """The whole statement."""
        at, ids = self.token.at, self._ids()
        line = self._statement(at)._replace(ids=ids, goes_on=self.takes("unless", "ruled", "out"))
        self.expect("end", _HINT)
        return line

    def _statement(self, at: int) -> ListLine:
        if self.takes("decide"):
            if self.peek().kind not in ("end", "=="):
                self._require("whether")
            return ListLine(at, "decide", task=self._outcome()[0])
        if self.takes("otherwise", "no", "class"):
            return ListLine(at, "otherwise")
        if self.takes("otherwise"):
            return ListLine(at, "otherwise", (), *self._outcome())
        if (is_veto := self.takes("never")) or self.takes("may", "say"):
            task, holds = self._outcome()
            if is_veto and not holds:
                raise self.source.error(at, "never rules out a yes", "write if A then Y instead")
            ways = self._either() if holds and self.takes("when") else [()]
            return ListLine(at, "never" if is_veto else "may", (), task, holds, tuple(ways))
        opening = "else " * self.takes("else")
        if any(self.takes("the", chooser, "chooses") for chooser in ("selector", "classifier")):
            return ListLine(at, f"{opening}choice")
        self._require("if")
        ways = [()] if self.accept("true") else self._either()
        self._require("then")
        place, (task, holds) = self.token.at, self._outcome()
        if not holds:
            hint = "to rule a task out, write never Y when A above the list"
            raise self.source.error(place, "only otherwise can say no", hint)
        return ListLine(at, f"{opening}if", (), task, ways=tuple(ways))

    def _require(self, word: str) -> None:
        if not self.takes(word):
            raise self.unexpected(f"'{word}'", _HINT)

    def _ids(self) -> tuple[int, ...]:
        ids: list[int] = []
        hint = "ids are written [3] or [3, 5..7]"
        if self.accept("["):
            while not ids or self.accept(","):
                first = last = self._whole_number(hint)
                if self.accept(".."):
                    last = self._whole_number(hint)
                if not 0 < first <= last <= first + MOST_PARTS:
                    raise self.source.error(self.tokens[0].at, "these are no ids of a line", hint)
                ids += range(first, last + 1)
            self.expect("]", hint)
        return tuple(ids)

    def _whole_number(self, hint: str) -> int:
        if self.token.kind != "number" or len(self.token.text) > 100:
            raise self.unexpected("a whole number", hint)
        return int(self.advance().text)

    def _outcome(self) -> tuple[str, bool]:
        holds = not self.accept("!")
        name = self.name()
        if holds and self.token.kind in ("==", "!="):
            holds = self.advance().kind == "=="
            return self.value_of(name), holds
        return name, holds

    # Conditions

    def _either(self) -> list[Way]:
        at, ways = self.token.at, self._all()
        while self.accept("|"):
            ways += self._all()
            self._require_few(at, len(ways))
        match ways:
            case [(Within(holds=True) as within,), (Blank(holds=True) as blank,)]:
                if within.name == blank.name:  # One conjunction may say this.
                    return [(within._replace(or_blank=True),)]
        return ways

    def _all(self) -> list[Way]:
        at, factors = self.token.at, [self._factor_of_a_body()]
        while self.accept("&"):
            factors.append(self._factor_of_a_body())
        return self._together(at, factors)

    def _factor_of_a_body(self) -> list[Way]:
        at = self.token.at
        if self.takes("at", "least"):
            return self._count(at)
        if self.token.kind != "(":
            return [(self.condition(),)]
        opening, ways = self.descend(), self._either()
        self.close(opening)
        return ways

    def _count(self, at: int) -> list[Way]:
        hint = "write at least 2 of (a, b, c)"
        least = self._whole_number(hint)
        if not self.takes("of") or self.token.kind != "(":
            raise self.unexpected("'of ('", hint)
        opening, items = self.descend(), [self._either()]
        while self.accept(","):
            items.append(self._either())
        self.close(opening)
        if not 0 < least <= len(items):
            raise self.source.error(at, f"the count must be from 1 to {len(items)}", hint)
        self._require_few(at, comb(len(items), least))
        ways: list[Way] = []
        for chosen in combinations(items, least):
            ways += self._together(at, list(chosen))
            self._require_few(at, len(ways))
        return ways

    def _together(self, at: int, factors: list[list[Way]]) -> list[Way]:
        self._require_few(at, prod(map(len, factors)))
        return [tuple(chain(*each)) for each in product(*factors)]

    def _require_few(self, at: int, count: int) -> None:
        if count > MOST_PARTS:
            message = f"this line stands for more than {MOST_PARTS:,} conjunctions"
            raise self.source.error(at, message, "split it into several lines")
