"""The kind of one column, from what it holds. A guess that one stray cell could tip gets a note."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import date
from typing import Any

import numpy as np

from cmr_model.core import flags
from cmr_model.data.cells import Cells
from cmr_model.data.columns import OTHERS, Boolean, Categorical, Numeric, Role, Valued, as_cuts
from cmr_model.data.dates import is_duration, share_of_dates
from cmr_model.data.formats.headers import UNNAMED
from cmr_model.data.numbers import Notation, read_numbers, usual_unit
from cmr_model.data.quantities import plain
from cmr_model.data.spellings import (
    CODE,
    DATE,
    DAYS,
    identity,
    label_value,
    look,
    readings,
    spelling,
    spelt_out,
    truth,
    unit_of,
)
from cmr_model.data.spreads import FEW_VALUES, likely_codes, may_be_moments, quantile_cuts
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, Day, some_of

COMMON_CATEGORIES = 100  # beyond which the rare ones are joined
MOST_CATEGORIES = 5000
MAX_CLASSES = 20  # for a target of numbers, beyond which it is taken for a quantity

_ROW_LABELS = re.compile(rf"{UNNAMED}|Unnamed: 0(\.\d+)?")
_CONTROL = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|row))$|[a-z]I[dD]$")
_SOURCE_NAME = re.compile(
    r"(?i:(^|[\W_])(u?u|gu)?id$"
    r"|^(patient|participant|customer|client|user|speaker|account)([\W_]?(id|no|nr|number))?$)"
    r"|[a-z]I[dD]$"
)
_SOURCE_VALUE = re.compile(r"[^@\s]+@[^@\s]+\.\w+|(?i:[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12})")
_OTHER_DATE = re.compile(  # with the name of a month in another language, or a time alone
    r"\d\d?\.?[-/ ][^\W\d]{3,9}\.?[-/ ](\d\d){1,2}([T ].*)?|\d{4}-W\d\d(-\d)?|\d{4}年.*"
    r"|\d\d?:\d\d((:\d\d)? ?[AaPp][Mm])?|(\d{4}([-/]\d\d?){2}|(\d\d?[-/.]){2}\d{4})([T /].*)?"
)
_UNREAD_NUMBER = re.compile(
    r"-?[$€£¥] ?-?[\d.,]+[kKMB]?|-?[\d.,]+( ?[%$€£¥‰]| [^\W\d]{1,6})"
    r"|-?\d{1,4}([,_']\d{2,4})+([.,]\d+)?"
)
_LIKE_NULL = re.compile(
    r"None|(?i:null|nil|n\.?/?a\.?|undefined|[(<[]\w*(null|blank|empty|none)[])>])|#[A-Z/0]+[!?]|[-.]|\\+N"
)
_DATE_NAME = re.compile(r"(?i)date|timestamp|dob|birth|born|(ed|_at|_on)$")
_OWN_VALUES = "most rows have a value of their own, like an id, a name or free text"
_BEFORE_ALL = Cut(Day.of(date(1900, 1, 1)))  # A number needs a cut, and nothing is learned on this.


class Guess:
    """What one column is.

    Args:
        table, name: The column.
        cuts: Those that the user has given it.
        categorical: Whether it is that, and each spelling is a category.
        special: The numbers that are values of their own.
        words: The names and values that the user's requirements and rules have in them.
    """

    def __init__(
        self,
        table: Table,
        name: str,
        cuts: tuple[Cut, ...] = (),
        categorical: bool = False,
        special: tuple[float, ...] = (),
        words: Collection[str] = (),
    ) -> None:
        self.table, self.name, self.cuts, self.special = table, name, cuts, special
        self._words = words
        self.cells = table.values(name)
        self.categorical = categorical or (self.cells.categorical and not (cuts or special))
        self.notes: list[str] = []
        self._distinct, self._size = self.cells.distinct, int(self.cells.present.sum())
        self._unit = "" if self.categorical else self._likely_unit()
        self._numeric = self.cells.texts.marks > 0
        if self._unit:
            self._numeric |= self.cells.texts.shaped(is_duration if self._unit == DAYS else unit_of)
        self._mostly_numbers = self.cells.share(self._numeric) > 0.5

    def _likely_unit(self) -> str:
        cells, unit = self.cells, usual_unit(self.cells)
        if unit == DATE:
            return DATE if share_of_dates(cells) > 0.5 else ""
        if not unit and self._distinct > FEW_VALUES:
            numbers = cells.texts.numbers(".")
            may_be_dates = cells.share((numbers > 19e6) & (numbers < 21e6)) == 1  # 20240131
            return DATE if may_be_dates and share_of_dates(cells) == 1 else ""
        return unit

    def is_repeating_id(self) -> bool:
        """Whether it names the source of each row, such as a patient, and some have several rows.

        It must be named like an id, or hold e-mail addresses or UUIDs. With few values, such a
        column is more likely a code for a kind of thing.
        """
        if not FEW_VALUES < self._distinct < self._size:
            return False
        if self._share(_SOURCE_VALUE) >= 0.9:
            return True
        return bool(_SOURCE_NAME.search(self.name)) and not self._has_fractions()

    def useless(self, keep_ids: bool) -> str | None:
        """Why nothing should be learned from the column, if so. With `keep_ids`, no id is why."""
        cells, distinct = self.cells, self._distinct
        if not distinct:
            return "it has no values"
        if self.cuts or self.special or self.categorical:
            return None
        unnamed = _ROW_LABELS.fullmatch(self.name) and not self.table.find("column 2")
        if unnamed and not keep_ids:
            return "it has no name, like the row labels of pandas and R; name it to keep it"
        constant = distinct <= FEW_VALUES and len(set(map(identity, cells.tally()))) == 1
        if constant and self._size == len(self.table):
            spelt = f", spelt {some_of(cells.tally())}; {flags.categorical} keeps those apart"
            return "it has one value throughout" + (spelt if distinct > 1 else "")
        if self._unit == DATE:
            return (
                None
                if self.name in self._words
                else (
                    "it holds dates, and a rule on a calendar date seldom suits later rows; a "
                    f"requirement may name it, and {flags.cut(self.name + '=2024-01-31')} lets "
                    "rules use it"
                )
            )
        if self._share(_OTHER_DATE) > 0.5 and distinct > 2:
            return f"it holds dates or times that cannot be read; {flags.categorical} keeps it"
        if keep_ids:
            return None
        if not self._mostly_numbers and self._share(_UNREAD_NUMBER) > 0.5:
            return None
        if not self._mostly_numbers and distinct > MOST_CATEGORIES:
            return f"it has over {MOST_CATEGORIES:,} different texts; {flags.categorical} keeps it"
        if self._size < 20 or distinct < 0.9 * self._size:
            is_sparse = distinct > COMMON_CATEGORIES and 2 * distinct > self._size
            return _OWN_VALUES if is_sparse and not self._mostly_numbers else None
        if not self._mostly_numbers:
            return _OWN_VALUES
        if self._unit:
            return None
        numbers = read_numbers(self.table, self.name).values[cells.present]
        counts_rows = distinct == self._size == np.ptp(numbers) + 1
        if (counts_rows or _ID_NAME.search(self.name)) and (numbers % 1 == 0).all():
            return f"it looks like an id; {flags.cut} keeps it"
        return None

    def column(self, role: Role) -> Valued:
        """The column in the `role` of a concept or an input."""
        if self.cuts or self.special or self._unit == DATE:
            return self._numeric_column(role)
        if not self.categorical:
            if self._distinct <= 2 * FEW_VALUES and _is_boolean(self.cells):
                return Boolean(self.name, role)
            if self._mostly_numbers and not self._share(CODE) and not self._is_a_scale():
                return self._numeric_column(role)
            self._explain_categories()
        return self._with_common_values(role)

    def _with_common_values(self, role: Role) -> Categorical:
        """Of very many categories, only the common ones and those that the user names."""
        values = self._categories(MOST_CATEGORIES)
        if self.categorical or len(values) <= COMMON_CATEGORIES:
            return Categorical(self.name, role, values=values)
        counts = Counter[str]()
        for cell, count in sorted(self.cells.tally().items()):
            counts[identity(cell)] += count
        kept = {*dict(counts.most_common(COMMON_CATEGORIES - 1)), *map(identity, self._words)}
        common = tuple(v for v in values if identity(v) in kept and v != OTHERS)
        rare = tuple(v for v in values if identity(v) not in kept and v != OTHERS)
        self._note(
            f"keeps its {len(common)} common categories, and reads {len(rare):,} rare ones as "
            f'"{OTHERS}"; {flags.categorical(self.name)} keeps them all'
        )
        return Categorical(self.name, role, values=(*common, OTHERS), rare=rare)

    def target(self, positive: str | None) -> Valued:
        """The column as a target: a task for each class, or for the `positive` one alone."""
        name = self.name
        if self.cuts:
            if positive is not None:
                raise InputError(f'the target "{name}" has both {flags.cut} and {flags.positive}')
            return self._numeric_column("target")
        quantity = self._distinct > MAX_CLASSES and self._mostly_numbers
        if quantity and positive is None and not self.categorical:
            raise InputError(
                f'the target "{name}" holds {self._distinct:,} different numbers',
                f"to learn a threshold, pass {flags.cut(name + '=NUMBER')}; "
                f"if each is a class, pass {flags.categorical(name)}",
            )
        values = self._categories() if self.categorical else self._classes()
        if len(values) < 2:
            hint = (
                f"{flags.missing} applies to the target too" if self.table.layout.missing else None
            )
            raise InputError(f'the target "{name}" needs two values, and has {list(values)}', hint)
        if positive is None:
            return Categorical(name, "target", values=values)
        # The task is named as the user typed it, however the file spells that class.
        positive = spelling(positive.strip())
        meant = Categorical(name, "target", values=values).value_of(positive)
        if meant is None:
            hint = f"its values are {some_of(values)}"
            raise InputError(f'the target "{name}" never has the value "{positive}"', hint)
        values = tuple(positive if value == meant else value for value in values)
        return Categorical(name, "target", values=values, positive=positive)

    def _numeric_column(self, role: Role) -> Numeric:
        unit = DATE if any(isinstance(cut.value, Day) for cut in self.cuts) else self._unit
        found = read_numbers(self.table, self.name, Notation(unit=unit))
        written: dict[str, Any] = {"decimal": found.mark, "unit": unit, "date_order": found.order}
        if role == "input":
            return Numeric(self.name, role, fill=float(np.nanmedian(found.values)), **written)
        numbers = found.values[~np.isin(found.values, self.special) & self.cells.present]
        if unit == DATE:
            return Numeric(self.name, role, cuts=self.cuts or (_BEFORE_ALL,), **written)
        if not self.cuts:
            self._doubt_numbers()
        if not unit and _DATE_NAME.search(self.name) and may_be_moments(numbers):
            self._note(
                "may hold dates as a spreadsheet's or a clock's numbers, and is learned from as a "
                "quantity; write them as 2024-01-31 to have them treated as dates"
            )
        if role == "concept" and (codes := likely_codes(numbers)):
            listed = ",".join(map(plain, sorted([*codes, *self.special])))
            self._note(
                f"has {some_of(map(plain, codes))} far from its other numbers; for codes such as "
                f'"not known", pass {flags.special(self.name + "=" + listed)}'
            )
        cuts = self.cuts or as_cuts(quantile_cuts(numbers) if len(numbers) else [0])
        return Numeric(self.name, role, cuts=cuts, special=self.special, **written)

    def _doubt_numbers(self) -> None:
        if _ID_NAME.search(self.name) and self._distinct > FEW_VALUES:
            self._note(
                f"is named like an id, and read as a quantity; see {flags.ignore(self.name)}"
            )
        elif self._distinct <= FEW_VALUES and (strays := self._strays_among_truths(0.99)):
            self._note(f"is read as numbers, not as yes or no, since it has {some_of(strays, 3)}")

    def _is_a_scale(self) -> bool:
        """A few values, each common, of which some are words: 2, 3, 4 and 5more."""
        if self._distinct > FEW_VALUES or self.cells.share(self._numeric) == 1:
            return False
        return min(self.cells.tally().values()) >= max(2, 0.01 * self._size)

    def _explain_categories(self) -> None:
        """Say why a column that is nearly of another kind is categories, or refuse it."""
        cells, units = self.cells, self.cells.texts.shaped(_UNREAD_NUMBER.fullmatch)
        if cells.share(units) > 0.5 and self._distinct > FEW_VALUES:
            raise self.table.fault(
                self.name,
                cells.spread(units, False),
                '"{}" is a number with a unit or a grouping that is not known, as most here are',
                f"save it as plain numbers, or pass {flags.categorical} or "
                f"{flags.ignore(self.name)}",
            )
        others = ~self._numeric | cells.texts.shaped(CODE.fullmatch)
        unlike = ""
        if self._mostly_numbers or len(cells.tally(~others)) > 2 or cells.share(units) > 0.5:
            unlike = f"numbers, since it has {some_of(cells.tally(others), 3)}"
        if self._distinct <= COMMON_CATEGORIES and (strays := self._strays_among_truths(0.95)):
            unlike = f"yes or no, since it has {some_of(strays, 3)}"
        if unlike:
            self._note(
                f"is read as categories, not as {unlike}; {flags.missing} makes a word stand for "
                "no "
                f"value, and {flags.categorical(self.name)} confirms the reading"
            )

    def _strays_among_truths(self, share: float) -> list[str]:
        """The other values, where at least this share are truth values, of both kinds."""
        tally = self.cells.tally()
        strays = [cell for cell in tally if truth(cell) is None]
        both = {truth(cell) for cell in tally} >= {True, False}
        few = sum(map(tally.__getitem__, strays)) <= (1 - share) * self._size
        return strays if both and few else []

    def _classes(self) -> tuple[str, ...]:
        """Spellings of one whole number are one class. `1.1` and `1.10` may be codes."""
        classes: dict[object, str] = {}
        for value in self._categories():
            number = None if CODE.fullmatch(value) or not readings(value) else label_value(value)
            whole = number is not None and number % 1 == 0 and abs(number) < 2**53
            classes.setdefault(number if whole else value, value)
        equal = Counter(label_value(value) for value in classes.values() if readings(value))
        if alike := [v for v in classes.values() if readings(v) and equal[label_value(v)] > 1]:
            self._note(f"has equal numbers as different classes: {some_of(alike, 4)}")
        return tuple(classes.values())

    def _categories(self, most: int = COMMON_CATEGORIES) -> tuple[str, ...]:
        """Each category in its most common spelling, numbers first and in their own order."""
        if (bad := self.cells.spread(self.cells.texts.shaped(_CONTROL.search), False)).any():
            cause = "a category cannot hold a control character, such as a terminal's colour code"
            raise self.table.fault(self.name, bad, cause, "remove it")
        spellings: dict[str, Counter[str]] = {}
        for cell, count in sorted((tally := self.cells.tally()).items()):
            if self.categorical or not spelt_out(cell, tally):
                spellings.setdefault(identity(cell), Counter())[spelling(cell)] += count
        if len(spellings) > most and not self.categorical:
            raise InputError(
                f'{self.table.name}, column "{self.name}": its {len(spellings):,} categories are '
                f"more than the limit of {most:,}",
                f"pass {flags.ignore(self.name)}, or {flags.categorical(self.name)} to keep them "
                "all",
            )
        values = [counts.most_common(1)[0][0] for counts in spellings.values()]
        if self.categorical:
            values = [value for counts in spellings.values() for value in counts]
            if alike := [" and ".join(counts) for counts in spellings.values() if len(counts) > 1]:
                self.notes.append(f"{flags.categorical(self.name)} keeps apart {some_of(alike, 3)}")
        else:
            self._doubt_categories(values)
        return tuple(sorted(values, key=lambda v: (readings(v).get(".", np.inf), identity(v))))

    def _doubt_categories(self, values: list[str]) -> None:
        """A requirement about one spelling would miss the rows that have the other."""
        truths = None not in map(truth, values) and not all(map(str.isalpha, values))
        doubtful = filter(_LIKE_NULL.fullmatch, values)
        if nulls := [value for value in doubtful if value not in self.table.layout.not_missing]:
            self._note(
                f"has {some_of(nulls, 3)} as a category; if that stands for no value, pass "
                f"{flags.missing(nulls[0])}, and otherwise {flags.not_missing(nulls[0])}"
            )
        looks: dict[object, list[str]] = {}
        for value in values:
            looks.setdefault(truth(value) if truths else look(value), []).append(repr(value))
        if alike := [" and ".join(same) for same in looks.values() if len(same) > 1]:
            self._note(f"keeps apart {some_of(alike, 3)}; if they mean the same, spell them alike")

    def _has_fractions(self) -> bool:
        return self.cells.share(self.cells.texts.numbers(".") % 1 > 0) > 0.5

    def _share(self, pattern: re.Pattern[str]) -> float:
        return self.cells.share(self.cells.texts.shaped(pattern.fullmatch))

    def _note(self, fact: str) -> None:
        self.notes.append(f'column "{self.name}" {fact}')


def _is_boolean(cells: Cells) -> bool:
    """Letters count only as the pairs y/n and t/f, or beside their words: else they are codes."""
    distinct = cells.tally()
    if any(truth(cell) is None for cell in distinct):
        return False
    letters = {cell.casefold() for cell in distinct if len(cell) == 1 and cell.isalpha()}
    words = {cell[0].casefold() for cell in distinct if len(cell) > 1}
    return letters <= words or any(
        s in ({"y", "n"}, {"t", "f"}) for s in (letters, letters | words)
    )
