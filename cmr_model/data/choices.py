"""What the user said about a table's columns, and the schema that follows from it.

Cuts and categories come from each column alone, never from the target, so a schema that was
guessed on a whole file tells a model nothing about the labels of its held-out rows.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from cmr_model.core import flags
from cmr_model.core.embedding import DEFAULTS
from cmr_model.core.errors import together
from cmr_model.data.columns import (
    Categorical,
    Column,
    Embedded,
    Image,
    Numeric,
    Role,
    Score,
    Text,
    as_cut,
)
from cmr_model.data.guessing import Guess
from cmr_model.data.imported import feature_column
from cmr_model.data.quantities import plain
from cmr_model.data.schema import Schema
from cmr_model.data.scores import with_scores
from cmr_model.data.spellings import exactly, missing_codes, readings
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, Feature, Flag, some_of

NO_CLUSTER = "none"
_CUT = re.compile(r"(.+?)(?:=|(?=>))((?:>=?)?[^=>]*(?:,\s*>=?[^=>]*)*)")


@dataclass(frozen=True)
class Choices:
    """The options about columns. A name may be a list, `a,b`, or a pattern, `attr_*`.

    Attributes:
        targets: The columns to predict.
        positive: The one class of the target to predict.
        ignore: Columns to leave out.
        categorical: Columns to read as categories.
        cuts: Thresholds, such as `age=25,>64`.
        special: Numbers that are values of their own, such as `score=-7,-8,-9`.
        time: The column by which the latest rows are held out.
        concepts: Columns of concept labels, which are predicted from the others.
        text: Columns of texts.
        image: Columns of paths of images.
        encoder: The pretrained encoder of the texts or images.
        open: Columns that take unseen categories even where a requirement names them.
        cluster: The column or array that says which rows come from one source. By default it is
            an id column that repeats, and "none" says that there is none.
        scores: Columns of a classifier's scores, each perhaps with its class, as in `p=yes`.
        _features: Those of imported trees, which fix how their columns are read.
        _described: The columns of concept labels that a file of descriptions fixes.
        _words: The names and values in the user's requirements and rules. A date or a rare
            category is kept only if it is among them.
        _keep_ids: Whether to learn from columns that look like ids, as an estimator must.
        _by_row: Whether to know of no copies or sources, as an older checkpoint did.
    """

    targets: tuple[str, ...] = ()
    positive: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    cuts: tuple[str, ...] = ()
    special: tuple[str, ...] = ()
    time: str | None = None
    concepts: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    encoder: str | None = None
    open: tuple[str, ...] = ()
    cluster: str | None = None
    scores: tuple[str, ...] = ()
    _features: tuple[Feature, ...] = ()
    _described: tuple[Column, ...] = ()
    _words: frozenset[str] = frozenset()
    _keep_ids: bool = False
    _by_row: bool = False

    @property
    def joins_rows(self) -> bool:
        """Whether copies and rows of one source stay on one side of a split."""
        return not self._by_row

    def __post_init__(self) -> None:
        if self.positive is not None:  # From Python it may be the label itself, 1 or True.
            object.__setattr__(self, "positive", str(self.positive))
        if self.encoder and Path(self.encoder).is_dir():  # The model must find it from anywhere.
            object.__setattr__(self, "encoder", str(Path(self.encoder).absolute()))


class Chosen:
    """The choices for one table: `named` has the header's names for each option's columns."""

    def __init__(self, table: Table, choices: Choices) -> None:
        self.positive, self.encoder = choices.positive, choices.encoder
        self.cuts: dict[str, tuple[Cut, ...]] = {}
        for name, cuts in (_parse_cut(table, text) for text in choices.cuts):
            self.cuts[name] = self.cuts.get(name, ()) + cuts
        self.special: dict[str, tuple[float, ...]] = {}
        for name, codes in (each for text in choices.special for each in _parse_codes(table, text)):
            self.special[name] = self.special.get(name, ()) + codes
        self.words = choices._words
        self.scores = dict(each for text in choices.scores for each in _parse_scores(table, text))
        self.features = {_header_of(table, each): each for each in choices._features}
        self.described = {column.name: column for column in choices._described}
        self.named = {
            flags.scores: list(self.scores),
            flags.target: expand_names(table, choices.targets),
            flags.ignore: expand_names(table, choices.ignore),
            flags.concepts: expand_names(table, choices.concepts),
            flags.text: expand_names(table, choices.text),
            flags.image: expand_names(table, choices.image),
            flags.categorical: expand_names(table, choices.categorical),
            flags.cut: list(self.cuts),
        }
        self.open, self.keep_ids = expand_names(table, choices.open), choices._keep_ids
        self.keep_sources = choices._keep_ids or choices._by_row
        self.cluster = "" if choices._by_row else choices.cluster  # None to guess
        if self.cluster == NO_CLUSTER and not table.find(NO_CLUSTER):
            self.cluster = ""
        if self.cluster:
            self.cluster = table.require(self.cluster)
            for option in self.options(self.cluster):
                if option != flags.ignore:
                    both = f"both {flags.cluster} and {option}"
                    raise InputError(f'column "{self.cluster}" is named by {both}')
            self.named[flags.ignore].append(self.cluster)
        for name in self.special:
            if self.role(name) != "concept" or name in (
                *self.named[flags.categorical],
                *self.features,
            ):
                raise InputError(
                    f'{flags.special} is for numbers to learn from, and "{name}" has none'
                )
        time = choices.time and table.require(choices.time)
        if time and not (self.options(time) or time in (*self.words, *self.features)):
            self.named[flags.ignore].append(time)
        if choices.encoder and not (choices.text or choices.image):
            raise InputError(
                f"{flags.encoder} needs a column to embed", f"pass {flags.text} or {flags.image}"
            )

    def options(self, name: str) -> list[Flag]:
        """The options in `named` that name this column."""
        return [option for option, names in self.named.items() if name in names]

    def role(self, name: str) -> Role:
        """The role that the options give a column."""
        options = self.options(name)
        mixable = len(options) == 2 and options[0] in (flags.target, flags.concepts)
        if len(options) > 1 and not (mixable and options[1] in (flags.categorical, flags.cut)):
            if options[:2] == [flags.ignore, flags.concepts]:  # An exception to a pattern.
                return "ignore"
            raise InputError(f'column "{name}" is named by both {options[0]} and {options[1]}')
        if flags.target in options or flags.ignore in options:
            return "target" if flags.target in options else "ignore"
        if flags.scores in options:
            return "score"
        if flags.concepts in options:
            return "concept"
        if not self.named[flags.concepts]:
            if self.named[flags.text] or self.named[flags.image]:
                hint = f"name the columns that hold concept labels with {flags.concepts}"
                raise InputError("texts and images need concepts to be predicted from them", hint)
            return "concept"
        if flags.cut in options:
            raise InputError(
                f'{flags.cut} makes concepts, and column "{name}" is not in {flags.concepts}'
            )
        return "input"


def expand_names(table: Table, given: Iterable[str]) -> list[str]:
    """The header's names for the columns that an option names."""
    names: list[str] = []
    for text in [given] if isinstance(given, str) else map(str, given):
        for part in [text] if table.find(text) else text.split(","):
            pattern = re.escape(part.strip()).replace(r"\*", ".*")
            matches = [name for name in table.columns if re.fullmatch(pattern, name)]
            names += matches if matches and not table.find(part) else [table.require(part)]
    return names


def _parse_scores(table: Table, text: str) -> Iterator[tuple[str, str | None]]:
    """Each column of `p`, `p_*` or `p1=yes,p2=no`, with any class that is named for it."""
    for part in [text] if table.find(text) else text.split(","):
        name, _, value = (part, "", "") if table.find(part) else part.partition("=")
        yield from ((each, value.strip() or None) for each in expand_names(table, name))


def _header_of(table: Table, feature: Feature) -> str:
    if (found := table.find(feature.name)) is None:
        hint = f"give the table the features that they were fitted on, or use their {flags.scores}"
        raise InputError(f'{table.name} has no column "{feature.name}", which the trees read', hint)
    return found


def _parse_cut(table: Table, text: str) -> tuple[str, tuple[Cut, ...]]:
    """`age=25,45`, `gain=0,>5000`, or one cut as its concept is named, `gain>5000`."""
    match = _CUT.fullmatch(text)
    cuts = [_one_cut(cell.strip()) for cell in match[2].split(",")] if match else []
    if not match or None in cuts or re.search(r",0\d", match[2]):
        hint = (
            f"write it as {flags.cut('age=25,45,65')} or {flags.cut('gain=>0')}, with no commas "
            "inside a number"
        )
        raise InputError(f"cannot read {flags.cut(text)}", hint)
    return table.require(match[1]), tuple(cut for cut in cuts if cut is not None)


def _parse_codes(table: Table, text: str) -> Iterator[tuple[str, tuple[float, ...]]]:
    """`score=-7,-8,-9`, where the name may be a list or a pattern."""
    names, _, listed = text.rpartition("=")
    codes = [readings(code.strip()).get(".") for code in listed.split(",")]
    numbers = tuple(code for code in codes if code is not None)
    if not names or len(numbers) < len(codes):
        raise InputError(
            f"cannot read {flags.special(text)}", f"write it as {flags.special('score=-7,-8,-9')}"
        )
    if both := set(numbers).intersection(missing_codes(table.missing)):
        raise InputError(f"{plain(min(both))} is named by both {flags.special} and {flags.missing}")
    return ((name, numbers) for name in expand_names(table, names))


def _one_cut(text: str) -> Cut | None:
    digits, strict = text.lstrip(">= "), text.startswith(">") and not text.startswith(">=")
    if (number := readings(digits).get(".")) is None:
        return as_cut((">" if strict else ">=") + digits)  # It may be a date.
    return Cut(exactly(digits, number) if number else Decimal(0), strict)


def guess_schema(table: Table, chosen: Chosen) -> tuple[Schema, list[str]]:
    """The schema, and a note on each guess that the user should know of."""
    if not chosen.named[flags.target]:
        hint = f"pass {flags.target} with one of {some_of(table.columns)}"
        raise InputError("no target column was named", hint)
    notes: list[str] = []
    columns, refusals = [], dict[str, InputError]()
    for name in table.columns:
        try:
            columns.append(_guessed(table, name, chosen, notes))
        except InputError as error:
            refusals[error.message] = error
    if refusals:
        raise together(list(refusals.values()))
    schema = _opened(Schema(tuple(columns), table.missing, chosen.cluster or ""), table, chosen)
    if chosen.scores:
        schema = with_scores(schema, table, chosen.scores)
    if chosen.cluster is None and (cluster := _guessed_cluster(table, schema)):
        schema = replace(schema, cluster=cluster)
        notes.append(
            f'column "{cluster}" is an id that repeats, so rows that share one are held out '
            f"together; {flags.cluster} names another column, and {flags.cluster(NO_CLUSTER)} "
            "turns this off"
        )
    if not schema.having("concept"):
        raise InputError(f"{table.name} has no column left to learn from", "; ".join(notes))
    if chosen.named[flags.concepts] and not schema.having("input"):
        hint = f"name a column of texts with {flags.text}, or of image files with {flags.image}"
        raise InputError(f"{table.name} has no input column to predict the concepts from", hint)
    return schema, notes


def revise_schema(schema: Schema, table: Table, chosen: Chosen) -> tuple[Schema, list[str]]:
    """A saved schema with `--cut`, `--ignore`, `--open` and `--cluster` applied.

    Other choices must agree with it.
    """
    saved = {table.find(column.name): column for column in schema.columns}
    named = {name for names in (*chosen.named.values(), chosen.special) for name in names}
    revised = {saved[n].name: _revised(n, saved[n], chosen) for n in named & saved.keys()}
    extra = [name for name in table.columns if name not in saved]
    extra = [name for name in extra if name not in chosen.named[flags.ignore]]
    if unknown := named.intersection(extra):
        raise InputError(f'the schema has no column "{min(unknown)}"', "add it to the schema file")
    notes = [f"left out, since the schema does not list them: {some_of(extra)}"] if extra else []
    columns = tuple(revised.get(column.name, column) for column in schema.columns)
    cluster = schema.cluster if chosen.cluster is None else chosen.cluster
    if chosen.cluster and cluster in saved:
        cluster = saved[cluster].name
    elif chosen.cluster:
        columns += (Column(cluster, "ignore"),)
    if cluster and not table.find(cluster):
        hint = f"the schema holds rows out by it; pass {flags.cluster(NO_CLUSTER)} to do without"
        raise InputError(f'{table.name} has no column "{cluster}"', hint)
    schema = Schema(columns, table.layout.absence(schema.missing_values), cluster)
    return _opened(schema, table, chosen), notes


def _guessed_cluster(table: Table, schema: Schema) -> str | None:
    """Of the repeating ids that are left out, the coarsest: patients rather than their visits."""
    left_out = (column.name for column in schema.having("ignore"))
    flat = (name for name in left_out if not table.columns[name].nested)
    ids = [name for name in flat if Guess(table, name).is_repeating_id()]
    return min(ids, key=lambda name: table.values(name).distinct, default=None)


def _opened(schema: Schema, table: Table, chosen: Chosen) -> Schema:
    columns = {table.find(column.name) or column.name: column for column in schema.columns}
    for name in chosen.open:
        column = columns.get(name)
        if not isinstance(column, Categorical) or column.role in ("target", "ignore"):
            hint = f"if it holds categories to learn from, pass {flags.categorical(name)} too"
            raise InputError(
                f'{flags.open} is for categories, and column "{name}" gives none', hint
            )
        columns[name] = replace(column, open=True, closed=False)
    return replace(schema, columns=tuple(columns.values()))


def _guessed(table: Table, name: str, chosen: Chosen, notes: list[str]) -> Column:
    role = chosen.role(name)
    if role == "concept" and name in chosen.described:
        return chosen.described[name]
    if name in chosen.features:
        if role != "concept":
            raise InputError(f'the trees read column "{name}", so it cannot have the role {role}')
        if name in chosen.named[flags.categorical] and chosen.features[name].categories is None:
            raise InputError(f'{flags.categorical}: the trees read column "{name}" as a number')
        return feature_column(table, name, chosen.features[name], chosen.cuts.get(name, ()))
    if role in ("ignore", "score"):
        return Score(name, role) if role == "score" else Column(name, role)
    for kind, option in ((Text, flags.text), (Image, flags.image)):
        if name in chosen.named[option]:
            return kind(name, role, chosen.encoder or DEFAULTS[kind.kind])
    cuts, special = chosen.cuts.get(name, ()), chosen.special.get(name, ())
    guess = Guess(table, name, cuts, name in chosen.named[flags.categorical], special, chosen.words)
    reason = None if role == "target" else guess.useless(chosen.keep_ids)
    wanted = chosen.keep_sources or chosen.options(name) or name in (*chosen.open, *chosen.special)
    if not reason and not wanted and guess.is_repeating_id():
        reason = f"it looks like an id; {flags.categorical} or {flags.cut} keeps it"
    if reason:
        notes.append(f'column "{name}" is left out: {reason}')
        return Column(name, "ignore")
    column = guess.target(chosen.positive) if role == "target" else guess.column(role)
    notes += guess.notes
    if role == "target":
        return column
    if role == "concept" and chosen.named[flags.concepts]:  # Labels: an absent one is masked.
        return replace(column, closed=True) if isinstance(column, Categorical) else column
    return replace(column, missing=not guess.cells.present.all())


def _revised(name: str, saved: Column, chosen: Chosen) -> Column:
    if name in chosen.named[flags.ignore]:
        return Column(saved.name, "ignore")
    same_class = chosen.positive is None or (
        isinstance(saved, Categorical) and saved.value_of(chosen.positive) == saved.positive
    )
    embeds = isinstance(saved, Embedded) and chosen.encoder in (None, saved.encoder)
    agrees = {
        flags.target: saved.role == "target" and same_class,
        flags.concepts: saved.role == "concept",
        flags.scores: saved.role == "score",
        flags.text: embeds and isinstance(saved, Text),
        flags.image: embeds and isinstance(saved, Image),
        flags.categorical: isinstance(saved, Categorical),
        flags.cut: isinstance(saved, Numeric) and saved.role in ("concept", "target"),
    }
    for option, agreed in agrees.items():
        if name in chosen.named[option] and not agreed:
            raise saved.refusal(f"{option} disagrees with the schema", "edit the schema file")
    if isinstance(saved, Numeric):
        special = chosen.special.get(name, saved.special)
        return replace(saved, cuts=chosen.cuts.get(name, saved.cuts), special=special)
    if name in chosen.special:
        raise saved.refusal(f"{flags.special} disagrees with the schema", "edit the schema file")
    return saved
