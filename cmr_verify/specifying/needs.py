"""What property files name that a table's own values do not give: a model must get those first."""

from dataclasses import dataclass, field

from cmr_verify.errors import InputError, did_you_mean
from cmr_verify.language.arithmetic import column
from cmr_verify.language.vocabulary import Names
from cmr_verify.logic.formula import Formula, atom
from cmr_verify.rulebook.definitions import Definition
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import missing_name, value_name


@dataclass
class Lacking:
    """What a rulebook lacks.

    Attributes:
        named: The derived numbers that have a `number` statement.
        unnamed: The other expressions, each under its own text.
        blanks: The columns that need a concept for a blank.
        values: By column, the categories that need one.
    """

    named: dict[str, Definition] = field(default_factory=dict)
    unnamed: dict[str, Definition] = field(default_factory=dict)
    blanks: set[str] = field(default_factory=set)
    values: dict[str, list[str]] = field(default_factory=dict)


class Provisional(Names):
    """Notes in `lacking` what `Names` would refuse or add. Its formulas are not to be checked."""

    def __init__(self, rulebook: Rulebook, lacking: Lacking) -> None:
        super().__init__(rulebook)
        self._lacking = lacking
        self._insisted: set[tuple[str, str]] = set()

    def finish(self) -> None:
        """Call this once a file has been read."""
        for name, definition in self.defined.items():
            is_a_column = definition == column(definition.columns[0])
            if name not in self.rulebook.definitions and not is_a_column:
                self._lacking.named.setdefault(name, definition)
        self._lacking.unnamed |= {str(each): each for each in self.expressions}

    def blank(self, name: str) -> Formula:
        columns = self.expression(name).columns if self.is_number(name) else (name,)
        if not all(map(self.is_column, columns)):
            return super().blank(name)
        self._lacking.blanks.update(each for each in columns if not self.blank_flag(each))
        return atom(missing_name(name))

    def declare_value(self, name: str, value: str) -> None:
        self._insisted.add((name, value))
        self.member(name, value)

    def has_value(self, name: str, value: str) -> Formula:
        if (name, value) in self._insisted or value in self._lacking.values.get(name, ()):
            return self.member(name, value)
        return super().has_value(name, value)

    def member(self, name: str, value: str) -> Formula:
        prefix, concepts = value_name(name, ""), self.rulebook.concepts
        met = [each.removeprefix(prefix) for each in concepts if each.startswith(prefix)]
        if value in met or not set(met) - {"missing"}:
            return super().has_value(name, value)
        if value == "missing":
            return self.blank(name)
        if (name, value) not in self._insisted and (near := did_you_mean(value, met)):
            title, own = format_name(name), format_name(value)
            raise InputError(
                f"training never met the value {own} of {title}, but met one that is much like it",
                f"{near} If it is another value, write this line above: values {title} = [{own}]",
            )
        if value not in (listed := self._lacking.values.setdefault(name, [])):
            listed.append(value)
        return atom(prefix + value)
