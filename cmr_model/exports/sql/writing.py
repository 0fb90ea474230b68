"""The whole file: a label in comments, and one SELECT with the columns that `predict` gives."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cmr_model.core import flags
from cmr_model.data.columns import Column, Numeric, Score
from cmr_model.data.derived import Derived
from cmr_model.data.encoding import is_needed
from cmr_model.exports.sql.chances import add_chances
from cmr_model.exports.sql.concepts import Concepts
from cmr_model.exports.sql.dialects import Dialect
from cmr_model.exports.sql.notations import form_of
from cmr_model.exports.sql.query import Query, Step, When, any_of, as_bit, case
from cmr_model.exports.sql.rules import Decisions
from cmr_model.exports.sql.scores import Scores
from cmr_model.exports.writing import proof_label
from cmr_model.model.classifiers import Classifier
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.selectors import Priorities
from cmr_verify import InputError, __version__
from cmr_verify.toolkit import sha256

FORMAT, VERSION = "cmr-sql", 1
MARK = f'-- {{"format": "{FORMAT}"'  # starts the file
ERROR = "error"
_ADVICE = "-- A row with no decision has its cause in `error`, and NULL in the other results."


@dataclass(frozen=True)
class Target:
    """Where a query is to run. `table` may be `schema.name`, and `id` is a column to carry."""

    dialect: Dialect
    table: str
    id: str | None = None

    @property
    def table_parts(self) -> list[str]:
        """The names between the dots. A name that has a dot of its own is in double quotes."""
        try:
            (parts,) = csv.reader([self.table], delimiter=".", strict=True)
        except csv.Error:
            parts = []
        if not (parts and all(parts) and self.table.isprintable()):
            raise InputError(
                f"{flags.table(self.table)} names no table", "write NAME or SCHEMA.NAME"
            )
        return parts


def columns_read(model: RuleModel) -> list[Column]:
    """The columns that the table must have. Refuses a model that no query can hold."""
    schema, parts, hint = model.reader.schema, model.parts, "export it as ONNX"
    if parts.perceiver.predicts:
        raise InputError("SQL cannot hold the encoder that predicts this model's concepts", hint)
    if schema is None:
        raise InputError("a query reads columns, and this model was not trained on a table", hint)
    if not isinstance(parts.selector, Priorities | Classifier):
        fact = "SQL holds rule lists, trees and scores, and a network picks this model's rules"
        raise InputError(
            fact, f"{hint}, or train with {flags.selector('rules')} or {flags.selector('trees')}"
        )
    needed = model.needs().concepts
    given = (each for each in schema.labels("concept") if not isinstance(each, Derived))
    return [*(each for each in given if is_needed(each, needed)), *schema.scores]


def content_of(column: Column) -> str:
    """What the cells of a column must hold, in words."""
    if isinstance(column, Numeric):
        return form_of(column)
    return "score" if isinstance(column, Score) else "category"


def whole(model: RuleModel, target: Target) -> str:
    """The file."""
    query = select(model, target)
    head = {"format": FORMAT, "version": VERSION, "tool": f"cmr-verify {__version__}"}
    place = {"dialect": target.dialect.name, "table": target.table, "id": target.id}
    lines = (head, place, *({key: value} for key, value in label_for(model).items()))
    label = "".join(f"-- {json.dumps(line)}\n" for line in lines)
    return label.replace("$", "\\u0024") + f"{_ADVICE}\n{query}"  # Spark would fill in ${…}.


def label_for(model: RuleModel) -> dict[str, Any]:
    """What the label says of the rules, and of their proof."""
    label, proof = {"run_rulebook_sha256": sha256(model.rulebook.dumps())}, model.current_proof()
    return {**label, "proof": json.loads(proof_label(proof))} if proof else label


def select(model: RuleModel, target: Target) -> str:
    """The query."""
    columns_read(model)
    schema, parts, proof = model.reader.schema, model.parts, model.current_proof()
    assert schema is not None
    query, scores = Query(target.dialect, target.table_parts), None
    if target.id is not None and not (target.id and target.id.isprintable()):
        raise InputError(f"{flags.id(target.id)} names no column")
    carried = query.define(Step.CELLS, "carried id", query.given(target.id) if target.id else "0")
    concepts = Concepts(query, schema, model.needs(), proof)
    if isinstance(parts.selector, Classifier):
        scores = Scores(query, concepts, parts.selector, schema.missing_values)
    decisions = Decisions(query, concepts, parts.state.rulebook, scores)
    results = _decided(query, model, decisions)
    chances = add_chances(query, concepts, parts, scores, decisions)
    for prefix, by_task in zip(("probability", "label_estimate"), chances, strict=True):
        for task in model.vocabulary.tasks:
            millionths = f"{query.dialect.whole}({by_task[task]} * 1000000)"
            results[f"{prefix}:{task}"] = f"{millionths} / 1000000"
    if parts.state.rulebook.has_classifier:
        own = Decisions(query, concepts, parts.state.unguarded.rulebook, scores, " unguarded")
        results["overruled"] = _differ(own.tasks, decisions.tasks)
    if proof:
        results["proved"] = "1"
    concepts.refuse_the_rest(decisions.tasks, decisions.selected)
    taken = {name.lower() for name in (*results, ERROR)}
    kept = {"id:" * (target.id.lower() in taken) + target.id: carried} if target.id else {}
    return query.text(kept, results, ERROR)


def _decided(query: Query, model: RuleModel, decisions: Decisions) -> dict[str, str]:
    """As `decision_columns` names them."""
    names, tasks = model.vocabulary.tasks, decisions.tasks
    if not model.vocabulary.exclusive:
        said = {f"task:{name}": as_bit(tasks[name]) for name in names}
        return said | {f"rule:{name}": decisions.ids[name] for name in names}
    classes = [When(tasks[name], query.dialect.string(name)) for name in names]
    ids = [When(tasks[name], decisions.ids[name]) for name in names]
    if len(model.rulebook.units) > 1:  # No class set keeps two from being true.
        several = When(f"{' + '.join(as_bit(tasks[name]) for name in names)} > 1", "NULL")
        classes, ids = [several, *classes], [several, *ids]
    return {"class": case(classes), "rule": case(ids)}


def _differ(some: Mapping[str, str], others: Mapping[str, str]) -> str:
    return as_bit(any_of(f"{as_bit(some[name])} <> {as_bit(others[name])}" for name in some))
