"""A schema for a table, from the user's choices and from what the columns hold.

Cuts and categories come from each column alone, never from the target, so a schema that was
guessed on a whole file tells a model nothing about the labels of its held-out rows.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cmr_model.core.embedding import DEFAULTS
from cmr_model.tables.columns import (
    Boolean,
    Categorical,
    Column,
    Embedded,
    Image,
    Numeric,
    Role,
    Text,
    Valued,
)
from cmr_model.tables.schema import Schema
from cmr_model.tables.table import Table
from cmr_model.tables.values import identity, plain, readings, spelling, truth
from cmr_verify import InputError
from cmr_verify.toolkit import some_of

MAX_CATEGORIES = 100
MAX_CLASSES = 20  # for a target of numbers, beyond which it is taken for a quantity
FEW_VALUES = 12  # up to which a numeric column is cut at every value
BINS = 8

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|row|unnamed: 0|column 1))$|[a-z]I[dD]$")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|[^\W\d]{3,9})[-/. ]\d{4})([T ].*)?")
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+( ?[%$€£¥]| [^\W\d]{1,6})")


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. A name may be a list, `a,b`, or a pattern, `attr_*`."""

    targets: tuple[str, ...] = ()
    positive: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    cuts: tuple[str, ...] = ()
    concepts: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    encoder: str | None = None

    def __post_init__(self) -> None:
        if self.encoder and Path(self.encoder).is_dir():  # The model must find it from anywhere.
            object.__setattr__(self, "encoder", str(Path(self.encoder).absolute()))


def guess_schema(table: Table, choices: Choices) -> tuple[Schema, list[str]]:
    """The schema, and a note on each guess that the user should know of."""
    guesser = _Guesser(table, choices)
    if not guesser.named["--target"]:
        hint = f"pass --target with one of {some_of(table.frame.columns)}"
        raise InputError("no target column was named", hint)
    schema = Schema(tuple(map(guesser.column, table.frame.columns)), table.missing)
    if not schema.having("concept"):
        raise InputError(f"{table.path} has no column left to learn from", "; ".join(guesser.notes))
    if guesser.named["--concepts"] and not schema.having("input"):
        hint = "name a column of texts with --text, or of image files with --image"
        raise InputError(f"{table.path} has no input column to predict the concepts from", hint)
    return schema, guesser.notes


def revise_schema(schema: Schema, table: Table, choices: Choices) -> tuple[Schema, list[str]]:
    """A saved schema with `--cut` and `--ignore` applied. Other choices must agree with it."""
    guesser = _Guesser(table, choices)
    saved = {table.find(column.name): column for column in schema.columns}
    named = {name for names in guesser.named.values() for name in names}
    revised = {saved[name].name: guesser.revise(name, saved[name]) for name in named & saved.keys()}
    extra = [name for name in table.frame.columns if name not in saved]
    extra = [name for name in extra if name not in guesser.named["--ignore"]]
    for name in named.intersection(extra):
        raise InputError(f'the schema has no column "{name}"', "add it to the schema file")
    notes = [f"left out, since the schema does not list them: {some_of(extra)}"] if extra else []
    columns = tuple(revised.get(column.name, column) for column in schema.columns)
    missing = tuple(dict.fromkeys(schema.missing_values + tuple(table.layout.missing)))
    return Schema(columns, missing), notes


class _Guesser:
    def __init__(self, table: Table, choices: Choices) -> None:
        self.table, self.choices = table, choices
        self.notes: list[str] = []
        self.cuts: dict[str, tuple[float, ...]] = {}
        for name, cuts in (_parse_cut(table, text) for text in choices.cuts):
            self.cuts[name] = self.cuts.get(name, ()) + cuts
        self.named = {
            "--target": expand_names(table, choices.targets),
            "--ignore": expand_names(table, choices.ignore),
            "--concepts": expand_names(table, choices.concepts),
            "--text": expand_names(table, choices.text),
            "--image": expand_names(table, choices.image),
            "--categorical": expand_names(table, choices.categorical),
            "--cut": list(self.cuts),
        }
        if choices.encoder and not (choices.text or choices.image):
            raise InputError("--encoder needs a column to embed", "pass --text or --image")

    def column(self, name: str) -> Column:
        """What one column is."""
        role = self._role(name)
        if role == "ignore":
            return Column(name, role)
        for kind in (Text, Image):
            if name in self.named[f"--{kind.kind}"]:
                return kind(name, role, self.choices.encoder or DEFAULTS[kind.kind])
        if role == "target":
            return self._target(name)
        cells = self.table.cells(name)
        chosen = name in self.cuts or name in self.named["--categorical"]
        if reason := self._useless(name, cells, chosen):
            self.notes.append(f'column "{name}" is left out: {reason}')
            return Column(name, "ignore")
        column = self._valued(name, role, cells)
        if role == "concept" and self.named["--concepts"]:  # Labels: an absent one is masked.
            return replace(column, closed=True) if isinstance(column, Categorical) else column
        return replace(column, missing=len(cells) < len(self.table))

    def revise(self, name: str, saved: Column) -> Column:
        """What one column of a saved schema becomes."""
        if name in self.named["--ignore"]:
            return Column(saved.name, "ignore")
        positive = identity(getattr(saved, "positive", ""))
        embeds = isinstance(saved, Embedded) and self.choices.encoder in (None, saved.encoder)
        agrees = {
            "--target": saved.role == "target"
            and (self.choices.positive is None or identity(self.choices.positive) == positive),
            "--concepts": saved.role == "concept",
            "--text": embeds and isinstance(saved, Text),
            "--image": embeds and isinstance(saved, Image),
            "--categorical": isinstance(saved, Categorical),
            "--cut": isinstance(saved, Numeric) and saved.role in ("concept", "target"),
        }
        for option in (option for option in agrees if name in self.named[option]):
            if not agrees[option]:
                raise saved.refusal(f"{option} disagrees with the schema", "edit the schema file")
        if isinstance(saved, Numeric) and name in self.cuts:
            return replace(saved, cuts=self.cuts[name])
        return saved

    def _role(self, name: str) -> Role:
        options = [option for option, names in self.named.items() if name in names]
        mixable = len(options) == 2 and options[0] in ("--target", "--concepts")
        if len(options) > 1 and not (mixable and options[1] in ("--categorical", "--cut")):
            if options[:2] == ["--ignore", "--concepts"]:  # An exception to a pattern.
                return "ignore"
            raise InputError(f'column "{name}" is named by both {options[0]} and {options[1]}')
        if "--target" in options or "--ignore" in options:
            return "target" if "--target" in options else "ignore"
        if "--concepts" in options:
            return "concept"
        if not self.named["--concepts"]:
            if self.named["--text"] or self.named["--image"]:
                hint = "name the columns that hold concept labels with --concepts"
                raise InputError("texts and images need concepts to be predicted from them", hint)
            return "concept"
        if "--cut" in options:
            raise InputError(f'--cut makes concepts, and column "{name}" is not in --concepts')
        return "input"

    def _useless(self, name: str, cells: "pd.Series[str]", chosen: bool) -> str | None:
        distinct = cells.nunique()
        if not distinct:
            return "it has no values"
        if chosen:
            return None
        constant = distinct <= FEW_VALUES and len(set(map(identity, cells.unique()))) == 1
        if constant and len(cells) == len(self.table):
            spelt = f", spelt {some_of(cells.unique())}; --categorical keeps those apart"
            return f"it has one value throughout{spelt * (distinct > 1)}"
        if cells.str.fullmatch(_DATE).all():
            return "it holds dates; derive a number from them, such as an age in days"
        if len(cells) < 20 or distinct < 0.9 * len(cells):
            return None
        if not _mostly_numbers(cells):
            if _has_units(cells):
                return None
            return "nearly every row has its own value, like an id, a name or free text"
        numbers = self.table.numbers(name)
        counts_rows = distinct == len(cells) == numbers.max() - numbers.min() + 1
        if (numbers % 1 == 0).all() and (counts_rows or _ID_NAME.search(name)):
            return "it looks like an id; --cut keeps it"
        return None

    def _valued(self, name: str, role: Role, cells: "pd.Series[str]") -> Valued:
        if name in self.cuts:
            return Numeric(name, role, cuts=self.cuts[name])
        if name in self.named["--categorical"]:
            return Categorical(name, role, values=self._categories(name, cells))
        if _is_boolean(cells):
            return Boolean(name, role)
        if _mostly_numbers(cells) and not cells.str.fullmatch(r"0\d+").any():  # 007 is a code.
            numbers = self.table.numbers(name)
            if role == "input":
                return Numeric(name, role, fill=float(numbers.median()))
            return Numeric(name, role, cuts=_choose_cuts(numbers.to_numpy()))
        if cells.nunique() > FEW_VALUES and _has_units(cells):
            cell = cells[cells.str.fullmatch(_WITH_UNIT)].iloc[0]
            raise self.table.fault(
                self.table.first_row(name, cell),
                name,
                f'"{cell}" is a number with a unit, like most of this column',
                f'save the column as plain numbers, or pass --categorical or --ignore "{name}"',
            )
        return Categorical(name, role, values=self._categories(name, cells))

    def _target(self, name: str) -> Valued:
        positive = self.choices.positive
        if name in self.cuts:
            if positive is not None:
                raise InputError(f'the target "{name}" has both --cut and --positive')
            return Numeric(name, "target", cuts=self.cuts[name])
        cells = self.table.cells(name)
        quantity = cells.nunique() > MAX_CLASSES and _mostly_numbers(cells)
        if quantity and positive is None and name not in self.named["--categorical"]:
            raise InputError(
                f'the target "{name}" holds {cells.nunique():,} different numbers',
                f'to learn a threshold, pass --cut "{name}=NUMBER"; '
                f'if each is a class, pass --categorical "{name}"',
            )
        values = self._categories(name, cells)
        if len(values) < 2:
            raise InputError(f'the target "{name}" needs two values, and has {list(values)}')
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

    def _categories(self, name: str, cells: "pd.Series[str]") -> tuple[str, ...]:
        """Each category in its most common spelling, numbers first and in their own order.

        In a column that `--categorical` names, each spelling is a category.
        """
        spellings: dict[str, Counter[str]] = {}
        for cell, count in sorted(Counter(cells.tolist()).items()):
            spellings.setdefault(identity(cell), Counter())[spelling(cell)] += count
        if len(spellings) > MAX_CATEGORIES and name not in self.named["--categorical"]:
            raise InputError(
                f'{self.table.path}, column "{name}": its {len(spellings):,} categories are more '
                f"than the limit of {MAX_CATEGORIES}",
                f'pass --ignore "{name}", or --categorical "{name}" to keep them all',
            )
        values = [counts.most_common(1)[0][0] for counts in spellings.values()]
        if name in self.named["--categorical"]:
            values = [value for counts in spellings.values() for value in counts]
            if alike := [" and ".join(counts) for counts in spellings.values() if len(counts) > 1]:
                self.notes.append(f'--categorical "{name}" keeps apart {some_of(alike, 3)}')
        return tuple(sorted(values, key=lambda v: (readings(v).get(".", np.inf), identity(v))))


def expand_names(table: Table, given: Iterable[str]) -> list[str]:
    """The header's names for the columns that an option names."""
    names: list[str] = []
    for text in [given] if isinstance(given, str) else given:
        for part in [text] if table.find(text) else text.split(","):
            pattern = re.escape(part.strip()).replace(r"\*", ".*")
            matches = [name for name in table.frame.columns if re.fullmatch(pattern, name)]
            names += matches if matches and not table.find(part) else [table.require(part)]
    return names


def _parse_cut(table: Table, text: str) -> tuple[str, tuple[float, ...]]:
    name, _, listed = text.rpartition("=")
    cuts = [readings(cell.strip()).get(".") for cell in listed.split(",")]
    if not name or None in cuts or re.search(r",0\d", listed):
        hint = "write it as --cut age=25,45,65, with no commas inside a number"
        raise InputError(f'cannot read --cut "{text}"', hint)
    return table.require(name), tuple(_tidy(cut) for cut in cuts if cut is not None)


def _choose_cuts(numbers: np.ndarray) -> tuple[float, ...]:
    """Every value but the least, if there are few; or else quantiles, as round as they can be."""
    values = np.unique(numbers)
    if len(values) <= FEW_VALUES:
        return tuple(map(_tidy, values[1:] if len(values) > 1 else values))
    quantiles = np.quantile(numbers, np.arange(1, BINS) / BINS, method="higher")
    # A least value that fills whole bins, such as a count of 0, is set apart from the next.
    cuts = (_rounded(cut, numbers) for cut in np.maximum(quantiles, values[1]))
    return tuple(map(_tidy, cuts))


def _rounded(cut: float, numbers: np.ndarray) -> float:
    """The shortest number that puts at most 1% of the rows on the other side."""
    above = (numbers >= cut).sum()
    for digits in range(1, 17):
        short = float(f"{cut:.{digits}g}")
        if short > numbers.min() and abs((numbers >= short).sum() - above) <= 0.01 * len(numbers):
            return short
    return cut


def _tidy(number: float) -> float:
    """25 rather than 25.0, in the schema file."""
    return int(plain(number)) if number % 1 == 0 and abs(number) < 2**53 else float(number)


def _is_boolean(cells: "pd.Series[str]") -> bool:
    """Letters count only as the pairs y/n and t/f: otherwise they are codes."""
    distinct = cells.unique()
    if any(truth(cell) is None for cell in distinct):
        return False
    letters = {cell.casefold() for cell in distinct if len(cell) == 1 and cell.isalpha()}
    return letters in (set(), {"y", "n"}, {"t", "f"})


def _mostly_numbers(cells: "pd.Series[str]") -> bool:
    return 2 * sum(n for cell, n in Counter(cells.tolist()).items() if readings(cell)) > len(cells)


def _has_units(cells: "pd.Series[str]") -> bool:
    return bool(cells.str.fullmatch(_WITH_UNIT).mean() > 0.5)
