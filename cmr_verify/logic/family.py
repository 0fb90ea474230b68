"""Many formulas of one shape, as the instances of a statement are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cmr_verify.logic.formula import Formula, node, substitute


def hole(number: int) -> Formula:
    """A place in a template."""
    return node("hole", (), number)


_WHOLE = hole(0)


@dataclass(frozen=True, eq=False)
class Family:
    """Member `i` is the template with `columns[h][i]` in hole `h`. Each hole occurs once."""

    template: Formula
    columns: Sequence[Sequence[Formula]]

    @staticmethod
    def of(formulas: Sequence[Formula]) -> Family:
        """Formulas that share no shape."""
        return Family(_WHOLE, (formulas,))

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, index: int) -> Formula:
        return self.fill([column[index] for column in self.columns])

    def __iter__(self) -> Iterator[Formula]:
        return map(self.fill, zip(*self.columns, strict=True))

    def negated(self) -> Family:
        """The negation of each member."""
        return Family(~self.template, self.columns)

    def fill(self, row: Sequence[Formula]) -> Formula:
        """The template with these formulas in its holes."""
        if self.template is _WHOLE:
            return row[0]
        return substitute(self.template, dict(zip(self.holes, row, strict=True)))

    @cached_property
    def holes(self) -> list[Formula]:
        return [hole(number) for number in range(len(self.columns))]
