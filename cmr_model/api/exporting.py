"""`cmr_model.export` and `cmr_model.check_export`."""

from pathlib import Path
from typing import Any, NamedTuple

from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import require_proof, rule_model
from cmr_model.api.rows import Options, chosen_rows
from cmr_model.core.errors import note, require_onnx_extra
from cmr_model.core.labels import model_labelled_note
from cmr_model.core.outputs import require_replaceable
from cmr_model.data.sources import holds_arrays, is_source
from cmr_model.data.table import Layout, rows_in_words
from cmr_model.exports.shipment import Shipment
from cmr_model.exports.tokenizers import tokenizer_faults, write_tokenizers
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, Paths, sha256, some_of, write_atomically

_OTHER_FORMATS = (
    ".csv .db .gz .h5 .html .joblib .json .keras .md .mlmodel .npz .ort .parquet .pb .pickle .pkl "
    ".pmml .prop .pt .pt2 .pth .py .safetensors .sql .tflite .txt .xlsx .xml .yaml .yml .zip"
)


def export(
    run: RuleModel | PathLike,
    output: PathLike,
    *,
    mark_undecided: bool = False,
    require: Paths | None = None,
    selector: str = "free",
    timeout: float | None = None,
    data: Data = None,
    held_out: bool = False,
    encoder: Any = None,
    **layout: Any,
) -> Shipment:
    """Write one ONNX file, as `cmr-model export` does, unless it fails its own check.

    Args:
        run: A model with rules, or its folder.
        output: The file to write.
        mark_undecided: Give the outputs `decided` and `reason`, so that a row which gets no
            decision does not stop its batch. `tasks` is then called `tasks_if_decided`.
        require, selector, timeout, encoder: As for `load`.
        data: Rows on which to compare the file with the model. Your own encoder needs some.
        held_out: Take only the training file's test rows.
        **layout: How a file was saved, as for `train`.
    """
    require_onnx_extra()
    from cmr_model.exports import writing

    path, layout = Path(output), layout_of(layout)
    if path.suffix.lower() in _OTHER_FORMATS.split():
        fact = f"export writes ONNX, and {path.name} is named like a {path.suffix} file"
        raise InputError(fact, f"name it {path.with_suffix('.onnx').name}")
    require_replaceable(path, "cmr-verify", "--output", "export", within=4)
    model = _proved(run, encoder, require, selector, timeout)
    rows = _rows(model, data, layout, held_out)
    found = writing.whole(model, rows and rows.readable, mark_undecided)
    shipment = _compared(path, found, model, rows)
    if shipment.ok:
        write_tokenizers(model, path)
        write_atomically(path, found.SerializeToString())
    return shipment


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
    require_onnx_extra()
    from cmr_model.exports import checking

    model, found = _proved(run, encoder, require, selector, timeout), checking.read(file)
    digest = sha256(Path(file).read_bytes())
    return _compared(
        Path(file), found, model, _rows(model, data, layout_of(layout), held_out), digest
    )


def _proved(
    run: Any, encoder: Any, require: Paths | None, selector: str, timeout: float | None
) -> RuleModel:
    """A model that is given keeps the requirement, as after its own `require`."""
    model = rule_model(run, encoder)
    model.require_trained()
    require_proof(model, require, selector, timeout)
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
            raise InputError("--held-out and the options for a table go with --data")
        return None
    layout, data = Layout(**options), model.listed(data, options)
    if held_out or model.reader.schema is None or holds_arrays(data) or not is_source(data):
        return _Rows(chosen_rows(model, data, options, held_out)[0], [], data, layout)
    samples, _, unreadable = model.reader.decidable(data, layout, model.needs(), model.device)
    return _Rows(samples, list(unreadable), data, layout)


def _compared(
    path: Path, found: Any, model: RuleModel, rows: _Rows | None, digest: str = ""
) -> Shipment:
    from cmr_model.exports import checking, replaying, writing
    from cmr_model.exports.graph import in_words

    faults, done = list(checking.faults(found, model)), None
    faults += tokenizer_faults(model, path) if digest else ()  # of a file that is there
    if rows is not None and not faults:
        done = replaying.replay(found, model, *rows)
        if done.refused:
            which, cause = rows_in_words(list(done.refused)), next(iter(done.refused.values()))
            faults.append(f"it gives no decision on {which}, which the model decides: {cause}")
        if done.forbidden:
            which = rows_in_words(list(done.forbidden))
            faults.append(f"it decides {which}, on which the model gives no decision")
        if done.different:
            faults.append(f"it differs from the model in {rows_in_words(list(done.different))}")
        if done.unknown and not done.rows:
            faults.append(
                f"it decides no row, for values such as {some_of(done.unknown.values(), 3)}"
            )
    if model.model_labelled:
        note(model_labelled_note(model.model_labelled))
    label, proof = checking.label_of(found), model.current_proof()
    return Shipment(
        path=path,
        sha256=digest or sha256(found.SerializeToString()),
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
