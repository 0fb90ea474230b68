"""The schema: what each column of a table means, as a file that users edit and keep."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, fields, replace
from typing import Any, Self, get_args, get_origin

from cmr_model.core import flags
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.data.columns import (
    Boolean,
    Categorical,
    Column,
    Image,
    Numeric,
    Role,
    Score,
    Text,
    Valued,
    as_cut,
    as_cuts,
)
from cmr_model.data.derived import Derived
from cmr_model.data.spellings import BASIC_MISSING, MISSING
from cmr_model.data.table import column_name
from cmr_verify import InputError
from cmr_verify.toolkit import Cut, Day, PathLike, did_you_mean, read_text

FORMAT = "cmr-schema"
VERSION = 3
_ADDED = {  # A schema is written in the oldest version that can say it.
    2: '"decimal" and a cut such as ">5000"',
    3: 'units, dates, "cluster", "float32", "open", "rare", "special", "spellings", imported '
    'trees, "size", "tuned", scores and derived numbers',
}
_KEYS_OF_3 = {
    *("float32", "of_trees", "open", "spellings", "task", "definition"),
    *("unit", "date_order", "special", "rare", "size", "tuned"),
}

KINDS = {
    kind.kind: kind for kind in (Column, Boolean, Categorical, Numeric, Derived, Text, Image, Score)
}
_TOP_LEVEL = {
    "format": str,
    "version": int,
    "missing_values": tuple[str, ...],
    "cluster": str,
    "columns": tuple[dict[str, Any], ...],
}


@dataclass(frozen=True)
class Schema:
    """The columns in the order of the concepts and tasks they give, and how absence is spelt.

    `cluster` names the ignored column, if any, that says which rows come from one source.
    """

    columns: tuple[Column, ...]
    missing_values: tuple[str, ...] = MISSING
    cluster: str = ""

    def __post_init__(self) -> None:
        _refuse_repeats([column.name for column in self.columns], "the column")
        if self.cluster and self.cluster not in [c.name for c in self.having("ignore")]:
            raise InputError(f'the cluster "{self.cluster}" must be a column of the role "ignore"')
        if any(isinstance(column, Derived) for column in self.columns):
            object.__setattr__(self, "columns", tuple(map(self._with_sources, self.columns)))

    def _with_sources(self, column: Column) -> Column:
        if not isinstance(column, Derived):
            return column
        if self.having("input"):
            raise column.refusal("a number can be derived only where the columns are the concepts")
        numbers = {c.name: c for c in self.having("concept") if type(c) is Numeric}
        if absent := [name for name in column.expression.columns if name not in numbers]:
            raise column.refusal(f'it is derived from "{absent[0]}", which is no numeric concept')
        return replace(column, sources=tuple(numbers[name] for name in column.expression.columns))

    @property
    def derived(self) -> list[Derived]:
        """The numbers that are computed from others. No table has a column for them."""
        return [column for column in self.having("concept") if isinstance(column, Derived)]

    @property
    def given(self) -> list[Column]:
        """The columns of a table that decisions are made from."""
        concepts = [column for column in self.having("concept") if not isinstance(column, Derived)]
        return self.having("input") or concepts

    def having(self, role: Role) -> list[Column]:
        """The columns of one role."""
        return [column for column in self.columns if column.role == role]

    def labels(self, role: Role) -> list[Valued]:
        """The `concept` or the `target` columns."""
        return [column for column in self.having(role) if isinstance(column, Valued)]

    @property
    def scores(self) -> list[Score]:
        """The columns that hold a classifier's scores."""
        return [column for column in self.having("score") if isinstance(column, Score)]

    def vocabulary(self) -> Vocabulary:
        """The concepts, groups and tasks of a model of this table."""
        concepts, targets = self.labels("concept"), self.labels("target")
        if not concepts or not targets:
            raise InputError(f"no column has the role {'target' if concepts else 'concept'}")
        _refuse_clashes(concepts + targets)
        for each in self.scores:
            if each.task not in self.tasks or each.logit != self.scores[0].logit:
                raise each.refusal('its "task" must be a task, and "logit" as in the other scores')
        return Vocabulary(
            concepts=[name for column in concepts for name in column.concepts],
            tasks=self.tasks,
            groups=[column.group for column in concepts if column.group],
            exclusive=self.exclusive,
            definitions={column.name: column.definition for column in self.derived} or None,
        )

    @property
    def tasks(self) -> list[str]:
        """The names of the tasks that the target columns give."""
        return [name for column in self.labels("target") for name in column.names]

    @property
    def exclusive(self) -> bool:
        """Whether the tasks are the classes of one column."""
        targets = self.labels("target")
        return len(targets) == 1 and isinstance(targets[0], Categorical) and len(self.tasks) > 1

    @property
    def class_sets(self) -> list[tuple[str, ...]]:
        """The tasks of each target that has classes."""
        targets = self.labels("target")
        return [c.names for c in targets if isinstance(c, Categorical) and len(c.names) > 1]

    def with_cuts(
        self, cuts: Mapping[str, Iterable[Cut | float | str]], *, keep: bool = False
    ) -> Self:
        """With these cuts for some numeric columns, beside their own if `keep`.

        A column that is left with none is ignored.
        """
        columns = {column.name: column for column in self.columns}
        for name, given in cuts.items():
            if not isinstance(column := columns.get(name), Numeric):
                raise InputError(f'the schema has no numeric column "{name}" to cut')
            given = list(given)
            new = as_cuts([*given, *column.cuts] if keep else given)
            if column.of_trees:
                column = replace(column, stated=as_cuts([*given, *column.stated]))
            columns[name] = replace(column, cuts=new) if new else Column(name, "ignore")
        return replace(self, columns=tuple(columns.values()))

    def to_json(self) -> dict[str, Any]:
        """The schema as JSON values."""
        document = {"format": FORMAT, "version": 1, "missing_values": list(self.missing_values)}
        if self.cluster:
            document["cluster"] = self.cluster
        document["columns"] = [_column_to_json(column) for column in self.columns]
        return document | {"version": _oldest_version(document)}

    def dumps(self) -> str:
        """The schema file, with a column to a line."""
        document = self.to_json()
        columns = document.pop("columns")
        top = "".join(f'  "{key}": {_dump(value)},\n' for key, value in document.items())
        lines = ",\n".join(f"    {_dump(column)}" for column in columns)
        return f'{{\n{top}  "columns": [\n{lines}\n  ]\n}}\n'

    @classmethod
    def from_json(cls, document: object) -> Self:
        """Strict, since a misspelt key that was ignored would change what concepts mean."""
        if not isinstance(document, Mapping) or document.get("format") != FORMAT:
            raise InputError("not a schema", f'a schema is an object with "format": "{FORMAT}"')
        version = document.get("version")
        if type(version) is int and version > VERSION:
            newer = f"schema version {version} is newer than this release reads ({VERSION})"
            raise InputError(newer, "upgrade cmr-verify")
        if version not in range(1, VERSION + 1):
            raise InputError(f'"version" must be from 1 to {VERSION}')
        top = _typed(document, _TOP_LEVEL, "the top level")
        columns = tuple(_column(entry, at) for at, entry in enumerate(top.get("columns", ())))
        if (needed := _oldest_version(top)) > top["version"]:
            raise InputError(f'{_ADDED[needed]} need "version": {needed}')
        cluster = column_name(top.get("cluster", ""))
        return cls(columns, top.get("missing_values", BASIC_MISSING), cluster)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a schema file."""
        text = read_text(path)
        try:
            return cls.from_json(json.loads(text, object_pairs_hook=_object))
        except (ValueError, RecursionError, OverflowError) as error:
            hint = "write straight double quotes, and no comments or trailing commas"
            raise InputError(f"{path}: not valid JSON: {error}", hint) from None
        except InputError as error:
            raise InputError(f"{path}: {error.message}", error.hint) from None


def _column_to_json(column: Column) -> dict[str, Any]:
    """Defaults are left out, but for `missing`, which users most often want to turn on."""
    entry: dict[str, Any] = {"name": column.name, "role": column.role}
    may_be_missing = column.role != "target" and not isinstance(column, Derived)
    if column.kind:
        entry["kind"] = column.kind
    for field in _stored_fields(column)[2:]:
        value = getattr(column, field.name)
        if value != field.default or (field.name == "missing" and may_be_missing):
            entry[field.name] = list(value) if isinstance(value, tuple) else value
    for key in {"cuts", "stated"}.intersection(entry):
        entry[key] = [_cut_to_json(cut) for cut in entry[key]]
    return entry


def _stored_fields(column: Column | type[Column]) -> list[Field[Any]]:
    return [field for field in fields(column) if field.compare]


def _cut_to_json(cut: Cut) -> float | str:
    """25 rather than 25.0, and text for what a JSON number cannot say."""
    number = float(cut.value)
    if as_cut(number) != cut or isinstance(cut.value, Day):
        return cut.name("")
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else number


def _oldest_version(document: Mapping[str, Any]) -> int:
    columns = document.get("columns", ())
    keys = {key for column in columns for key in column}
    if "cluster" in document or keys & _KEYS_OF_3:
        return 3
    cuts = (cut for column in columns for cut in column.get("cuts", ()))
    return 2 if "decimal" in keys or any(isinstance(cut, str) for cut in cuts) else 1


def _refuse_clashes(columns: Iterable[Valued]) -> None:
    owners: dict[str, Valued] = {}
    for column in columns:
        for name in column.concepts:
            if name in owners:
                raise InputError(
                    f'the columns "{owners[name].name}" and "{column.name}" '
                    f'both give the name "{name}"',
                    f"rename a column or a value, or pass {flags.ignore} with one of the columns",
                )
            owners[name] = column


def _column(entry: Mapping[str, Any], at: int) -> Column:
    place = f'column "{entry["name"]}"' if "name" in entry else f"columns[{at}]"
    for key in ("name", "role"):
        if key not in entry:
            raise InputError(f'{place}: the key "{key}" is missing')
    if entry.get("kind") not in list(KINDS):
        raise InputError(f'{place}: "kind" must be one of {", ".join(filter(None, KINDS))}')
    kind = KINDS[entry.get("kind")]
    types = {field.name: field.type for field in _stored_fields(kind)}
    values = _typed(entry, types | {"kind": str, "role": str}, place)
    values.pop("kind", None)
    values["name"] = column_name(values["name"])
    return kind(**values)


def _typed(entry: Mapping[str, Any], types: Mapping[str, Any], place: str) -> dict[str, Any]:
    """The entry with its lists as tuples, once its keys and their types are checked."""
    for key, value in entry.items():
        if key not in types:
            hint = did_you_mean(key, types) or f"the keys here are {', '.join(types)}"
            raise InputError(f'{place}: unknown key "{key}"', hint)
        if not _is_a(value, types[key]):
            raise InputError(f'{place}: "{key}" must be {_in_words(types[key])}')
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def _is_a(value: object, wanted: Any) -> bool:
    if wanted is Cut:
        return as_cut(value) is not None if isinstance(value, str) else _is_a(value, float)
    if get_origin(wanted) is tuple:
        return isinstance(value, list) and all(_is_a(item, get_args(wanted)[0]) for item in value)
    return type(value) is (get_origin(wanted) or wanted) or (wanted is float and type(value) is int)


def _in_words(wanted: Any) -> str:
    if get_origin(wanted) is tuple:
        return f"a list, each item {_in_words(get_args(wanted)[0])}"
    words = {str: "a string in quotes", bool: "true or false", dict: "an object"}
    if wanted is Cut:
        return 'a number, or a strict cut such as ">5000"'
    return words.get(get_origin(wanted) or wanted, "a number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats([key for key, _ in pairs], "the key")
    return dict(pairs)


def _refuse_repeats(names: list[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f'{what} "{repeated[0]}" is repeated')


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
