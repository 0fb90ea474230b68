"""A schema for a table, from the user's choices and from what the columns hold.

Cuts and categories come from each column alone, never from the target, so a schema that was
guessed on a whole file tells a model nothing about the labels of its held-out rows.
"""

from dataclasses import replace

from cmr_model.core.embedding import DEFAULTS
from cmr_model.data.choices import Chosen
from cmr_model.data.columns import Categorical, Column, Embedded, Image, Numeric, Text
from cmr_model.data.kinds import Guess
from cmr_model.data.schema import Schema
from cmr_model.data.table import Table
from cmr_verify import InputError
from cmr_verify.toolkit import some_of


def guess_schema(table: Table, chosen: Chosen) -> tuple[Schema, list[str]]:
    """The schema, and a note on each guess that the user should know of."""
    if not chosen.named["--target"]:
        hint = f"pass --target with one of {some_of(table.columns)}"
        raise InputError("no target column was named", hint)
    notes: list[str] = []
    columns = tuple(_guessed(table, name, chosen, notes) for name in table.columns)
    schema = Schema(columns, table.missing)
    if not schema.having("concept"):
        raise InputError(f"{table.name} has no column left to learn from", "; ".join(notes))
    if chosen.named["--concepts"] and not schema.having("input"):
        hint = "name a column of texts with --text, or of image files with --image"
        raise InputError(f"{table.name} has no input column to predict the concepts from", hint)
    return schema, notes


def revise_schema(schema: Schema, table: Table, chosen: Chosen) -> tuple[Schema, list[str]]:
    """A saved schema with `--cut` and `--ignore` applied. Other choices must agree with it."""
    saved = {table.find(column.name): column for column in schema.columns}
    named = {name for names in chosen.named.values() for name in names}
    revised = {saved[n].name: _revised(n, saved[n], chosen) for n in named & saved.keys()}
    extra = [name for name in table.columns if name not in saved]
    extra = [name for name in extra if name not in chosen.named["--ignore"]]
    for name in named.intersection(extra):
        raise InputError(f'the schema has no column "{name}"', "add it to the schema file")
    notes = [f"left out, since the schema does not list them: {some_of(extra)}"] if extra else []
    columns = tuple(revised.get(column.name, column) for column in schema.columns)
    return Schema(columns, table.layout.absence(schema.missing_values)), notes


def _guessed(table: Table, name: str, chosen: Chosen, notes: list[str]) -> Column:
    role = chosen.role(name)
    if role == "ignore":
        return Column(name, role)
    for kind in (Text, Image):
        if name in chosen.named[f"--{kind.kind}"]:
            return kind(name, role, chosen.encoder or DEFAULTS[kind.kind])
    guess = Guess(table, name, chosen.cuts.get(name, ()), name in chosen.named["--categorical"])
    if role != "target" and (reason := guess.useless()):
        notes.append(f'column "{name}" is left out: {reason}')
        return Column(name, "ignore")
    column = guess.target(chosen.positive) if role == "target" else guess.column(role)
    notes += guess.notes
    if role == "target":
        return column
    if role == "concept" and chosen.named["--concepts"]:  # Labels: an absent one is masked.
        return replace(column, closed=True) if isinstance(column, Categorical) else column
    return replace(column, missing=not guess.cells.present.all())


def _revised(name: str, saved: Column, chosen: Chosen) -> Column:
    if name in chosen.named["--ignore"]:
        return Column(saved.name, "ignore")
    same_class = chosen.positive is None or (
        isinstance(saved, Categorical) and saved.value_of(chosen.positive) == saved.positive
    )
    embeds = isinstance(saved, Embedded) and chosen.encoder in (None, saved.encoder)
    agrees = {
        "--target": saved.role == "target" and same_class,
        "--concepts": saved.role == "concept",
        "--text": embeds and isinstance(saved, Text),
        "--image": embeds and isinstance(saved, Image),
        "--categorical": isinstance(saved, Categorical),
        "--cut": isinstance(saved, Numeric) and saved.role in ("concept", "target"),
    }
    for option in (option for option in agrees if name in chosen.named[option]):
        if not agrees[option]:
            raise saved.refusal(f"{option} disagrees with the schema", "edit the schema file")
    if isinstance(saved, Numeric) and name in chosen.cuts:
        return replace(saved, cuts=chosen.cuts[name])
    return saved
