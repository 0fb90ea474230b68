"""`cmr_model.export` and `cmr_model.check_export`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import require_proof, rule_model
from cmr_model.api.rows import Options, chosen_rows
from cmr_model.core import flags
from cmr_model.core.errors import note, require_onnx_extra, require_sql_extra
from cmr_model.core.labels import model_labelled_note
from cmr_model.core.outputs import require_replaceable
from cmr_model.data.layout import Layout
from cmr_model.data.sources import holds_arrays, is_source
from cmr_model.data.table import rows_in_words
from cmr_model.exports.shipment import SCORES_OUTSIDE, Shipment
from cmr_model.exports.tokenizers import tokenizer_faults, write_tokenizers
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, Paths, sha256, some_of, write_atomically

_OTHER_FORMATS = (
    ".csv .db .gz .h5 .html .joblib .json .keras .md .mlmodel .npz .ort .parquet .pb .pickle .pkl "
    ".pmml .prop .pt .pt2 .pth .py .safetensors .tflite .txt .xlsx .xml .yaml .yml .zip"
)


def export(
    run: RuleModel | PathLike,
    output: PathLike,
    *,
    mark_undecided: bool = False,
    dialect: str | None = None,
    table: str | None = None,
    id: str | None = None,
    require: Paths | None = None,
    selector: str = "free",
    timeout: float | None = None,
    data: Data = None,
    held_out: bool = False,
    encoder: Any = None,
    **layout: Any,
) -> Shipment:
    """Write one ONNX or SQL file, as `cmr-model export` does, unless it fails its own check.

    Args:
        run: A model with rules, or its folder.
        output: The file to write. It is a query if it ends in `.sql`, and otherwise ONNX.
        mark_undecided: Give the outputs `decided` and `reason`, so that a row which gets no
            decision does not stop its batch. `tasks` is then called `tasks_if_decided`.
            A query always marks such rows.
        dialect: The database of a query: "duckdb", "postgres", "sqlite" or "spark".
        table: The table or view that a query reads, as `NAME` or `SCHEMA.NAME`.
        id: A column that a query carries to its result.
        require, selector, timeout, encoder: As for `load`.
        data: Rows on which to compare the file with the model. Your own encoder needs some.
        held_out: Take only the training file's test rows.
        **layout: How a file was saved, as for `train`.
    """
    path, layout = Path(output), layout_of(layout)
    target = _target(path, dialect, table, id)
    model = _proved(run, encoder, require, selector, timeout)
    rows = _rows(model, data, layout, held_out)
    if target:
        from cmr_model.exports.sql.checking import parsed
        from cmr_model.exports.sql.writing import whole

        content = (text := whole(model, target)).encode()
        shipment = _compared_query(path, parsed(text, path), model, rows, sha256(content))
    else:
        from cmr_model.exports import writing

        found = writing.whole(model, rows and rows.readable, mark_undecided)
        content = found.SerializeToString()
        shipment = _compared(path, found, model, rows, sha256(content))
    if shipment.ok:
        write_tokenizers(model, path)
        write_atomically(path, content)
    return shipment


def _target(path: Path, dialect: str | None, table: str | None, carried: str | None) -> Any:
    """Where the query is to run, or None for ONNX, once it is known that `path` can be written."""
    if not _is_query(path):
        if (dialect, table, carried) != (None, None, None):
            fact = (
                f"{flags.dialect}, {flags.table} and {flags.id} are for SQL, and {path.name} does "
                "not end in .sql"
            )
            raise InputError(fact, f"name it {path.with_suffix('.sql').name}")
        if path.suffix.lower() in _OTHER_FORMATS.split():
            fact = f"export writes ONNX or SQL, and {path.name} is named like a {path.suffix} file"
            raise InputError(fact, f"name it {path.stem}.onnx or {path.stem}.sql")
        require_onnx_extra()
        require_replaceable(path, "cmr-verify", flags.output, "export", within=4)
        return None
    require_sql_extra()
    from cmr_model.exports.sql.dialects import DIALECTS, dialect_named
    from cmr_model.exports.sql.writing import MARK, Target

    if dialect is None or table is None:
        hint = f"pass {flags.dialect('|'.join(DIALECTS))} and {flags.table('NAME')}"
        raise InputError("a query is written for one database, and one table", hint)
    require_replaceable(path, MARK, flags.output, "exported query", within=3)
    return Target(dialect_named(dialect), table, carried)


def _is_query(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".sql"


def check_export(
    run: RuleModel | PathLike,
    file: PathLike,
    *,
    require: Paths | None = None,
    selector: str = "free",
    timeout: float | None = None,
    data: Data = None,
    held_out: bool = False,
    encoder: Any = None,
    **layout: Any,
) -> Shipment:
    """Compare a `file` with a run, as `cmr-model export --check` does. See `export`."""
    found: Any
    if _is_query(file):
        require_sql_extra()
        from cmr_model.exports.sql import checking as queries

        found, compare = queries.read(file), _compared_query
    else:
        require_onnx_extra()
        from cmr_model.exports import checking

        found, compare = checking.read(file), _compared
    model = _proved(run, encoder, require, selector, timeout)
    rows = _rows(model, data, layout_of(layout), held_out)
    shipment = compare(Path(file), found, model, rows, sha256(Path(file).read_bytes()))
    return replace(shipment, faults=(*shipment.faults, *tokenizer_faults(model, Path(file))))


def _proved(
    run: Any, encoder: Any, require: Paths | None, selector: str, timeout: float | None
) -> RuleModel:
    """A model that is given keeps the requirement, as after its own `require`."""
    model = rule_model(run, encoder)
    model.require_trained()
    require_proof(model, require, selector, timeout)
    if model.model_labelled:
        note(model_labelled_note(model.model_labelled))
    return model


class _Rows(NamedTuple):
    """The arguments of `replay` that say what to compare on."""

    readable: Any
    unreadable: list[int]
    data: Data
    layout: Layout


def _rows(model: RuleModel, data: Data, options: Options, held_out: bool) -> _Rows | None:
    if data is None:
        if held_out or options:
            raise InputError(f"{flags.held_out} and the options for a table go with {flags.data}")
        return None
    layout, data = Layout(**options), model.listed(data, options)
    if held_out or model.reader.schema is None or holds_arrays(data) or not is_source(data):
        return _Rows(chosen_rows(model, data, options, held_out)[0], [], data, layout)
    samples, _, unreadable = model.reader.decidable(data, layout, model.needs(), model.device)
    return _Rows(samples, list(unreadable), data, layout)


def _compared(
    path: Path, found: Any, model: RuleModel, rows: _Rows | None, digest: str
) -> Shipment:
    from cmr_model.exports import checking, replaying, writing
    from cmr_model.exports.graph import in_words

    faults, done = list(checking.faults(found, model)), None
    if rows is not None and not faults:
        done = replaying.replay(found, model, *rows)
        faults += _faults_of(done)
    label, proof = checking.label_of(found), model.current_proof()
    return Shipment(
        path=path,
        sha256=digest,
        inputs={each.name: in_words(each) for each in found.graph.input},
        outside=() if faults else tuple(checking.listed(label.get("outside"))),
        faults=tuple(faults),
        proofs=tuple(proof.reports) if proof else (),
        unconfirmed=label.get("proof") not in (None, proof and writing.proof_label(proof)),
        has_encoder=model.parts.perceiver.predicts,
        has_selector=not model.state.is_list,
        marks_undecided=checking.marks_rows(found),
        rows=done.rows if done else None,
        near_ties=done.near_ties if done else (),
        unknown=done.unknown if done else {},
    )


def _compared_query(
    path: Path, found: Any, model: RuleModel, rows: _Rows | None, digest: str
) -> Shipment:
    from cmr_model.exports.sql import checking, replaying, writing

    faults, done = list(checking.faults(found, model)), None
    if not faults:  # So no text is ever run but the run's own.
        runner = replaying.Runner(model, found.target)
        faults += runner.on_probes()
        if rows is not None and not faults:
            done = runner.replay(*rows)
            faults += _faults_of(done)
    proof = model.current_proof()
    return Shipment(
        path=path,
        sha256=digest,
        inputs={each.name: writing.content_of(each) for each in writing.columns_read(model)},
        outside=(SCORES_OUTSIDE,) * bool(model.reader.classifier),
        faults=tuple(faults),
        proofs=tuple(proof.reports) if proof else (),
        unconfirmed=found.label.get("proof") not in (None, writing.label_for(model).get("proof")),
        has_encoder=False,
        has_selector=not model.state.is_list,
        marks_undecided=True,
        rows=done.rows if done else None,
        near_ties=(),
        unknown=done.unknown if done else {},
        dialect=found.target.dialect.name,
        tried_in=replaying.engine_for(found.target.dialect).title,
    )


def _faults_of(done: Any) -> Iterator[str]:
    """Of a `Replay`."""
    if done.refused:
        which, cause = rows_in_words(list(done.refused)), next(iter(done.refused.values()))
        yield f"it gives no decision on {which}, which the model decides: {cause}"
    if done.forbidden:
        which = rows_in_words(list(done.forbidden))
        yield f"it decides {which}, on which the model gives no decision"
    if done.different:
        yield f"it differs from the model in {rows_in_words(list(done.different))}"
    if done.unknown and not done.rows:
        yield f"it decides no row, for values such as {some_of(done.unknown.values(), 3)}"
