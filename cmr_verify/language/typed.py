"""A rule as it was typed, before it is known which concepts its comparisons stand for."""

from decimal import Decimal
from typing import NamedTuple

from cmr_verify.errors import PropertyError
from cmr_verify.language.source import Source
from cmr_verify.rulebook.model import Rule
from cmr_verify.rulebook.numbers import Cut, read_constant, read_threshold, words_in


class Among(NamedTuple):
    """`job == self` or `arrears in [1, 2]`: of a category or a number. Unless it `holds`, not so.

    `words` are those of the values that are no constants.
    """

    at: int
    name: str
    values: tuple[str, ...]
    words: tuple[str, ...]
    holds: bool = True

    @property
    def steps(self) -> tuple[tuple[str, Decimal], ...]:
        """For a number, the comparisons of which one is to be true."""
        return tuple(
            ("==", read_constant(value)) for value in self.values if value not in self.words
        )


class Within(NamedTuple):
    """`21 <= age < 65`: signs and constants, read with the number on the left, that all hold.

    With `or_blank`, it is also true where the number is absent.
    """

    at: int
    name: str
    steps: tuple[tuple[str, Decimal], ...]
    holds: bool = True
    or_blank: bool = False


class Blank(NamedTuple):
    """`missing(income)`."""

    at: int
    name: str
    holds: bool = True


Condition = Among | Within | Blank


def names_a_blank(condition: Condition) -> bool:
    """Whether a `condition` says in so many words that its value may be missing."""
    return isinstance(condition, Blank) or (isinstance(condition, Within) and condition.or_blank)


def cuts_of(condition: Condition) -> set[Cut]:
    """The thresholds that decide a condition, if it is about a number."""
    steps = () if isinstance(condition, Blank) else condition.steps
    reached = {Cut(constant) for sign, constant in steps if sign not in ("<=", ">")}
    return reached | {Cut(constant, True) for sign, constant in steps if sign not in ("<", ">=")}


class TypedRule(NamedTuple):
    """A rule or a veto whose body is the literals of `rule`, and all the `conditions`.

    Attributes:
        source: The text that it stands in.
        at: Its place there.
        task: Its head.
        rule: All of it but the conditions.
        conditions: Its comparisons, sets and tests for a blank.
        choice: `outcome`, if the head was written `outcome == approve`.
        is_veto: Whether its line begins with `veto` or `never`.
        part_ids: The ids that its line gives after the first, for the further parts.
        is_further: Whether it is a further alternative of the line of the rule before it.
    """

    source: Source
    at: int
    task: str
    rule: Rule
    conditions: tuple[Condition, ...] = ()
    choice: str | None = None
    is_veto: bool = False
    part_ids: tuple[int, ...] = ()
    is_further: bool = False

    @property
    def cuts(self) -> set[tuple[str, Cut]]:
        """The thresholds that it needs, each with a name, wherever that name is a number's."""
        quoted = filter(None, map(read_threshold, self.rule.positive + self.rule.negative))
        return {*quoted, *((each.name, cut) for each in self.conditions for cut in cuts_of(each))}

    @property
    def blanks(self) -> set[str]:
        """The names that it has in `missing(...)`."""
        return {each.name for each in self.conditions if names_a_blank(each)}

    @property
    def words(self) -> set[str]:
        """The names and the values in its body."""
        values = (v for each in self.conditions if isinstance(each, Among) for v in each.values)
        found = {*values, *(each.name for each in self.conditions)}
        return found.union(*map(words_in, self.rule.positive + self.rule.negative))

    def error(self, message: str, hint: str) -> PropertyError:
        """An error that points at the rule."""
        return self.source.error(self.at, message, hint)
