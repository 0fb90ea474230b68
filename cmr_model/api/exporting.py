"""`cmr_model.export` and `cmr_model.check_export`."""

from pathlib import Path
from typing import Any

from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import require_proof, rule_model
from cmr_model.api.rows import Options, chosen_rows
from cmr_model.core.errors import require_onnx_extra
from cmr_model.data.table import Layout, rows_in_words
from cmr_model.exports.shipment import Shipment
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.runs import require_replaceable
from cmr_model.model.specification import Paths
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, sha256, some_of, write_atomically


def export(
    run: RuleModel | PathLike,
    output: PathLike,
    *,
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
        require, selector, timeout, encoder: As for `load`.
        data: Rows on which to compare the file with the model. Your own encoder needs some.
        held_out: Take only the training file's test rows.
        **layout: How a file was saved, as for `train`.
    """
    require_onnx_extra()
    from cmr_model.exports import writing

    path, layout = Path(output), layout_of(layout)
    require_replaceable(path, "cmr-verify", "--output", "export", within=4)
    model = _proved(run, encoder, require, selector, timeout)
    rows = None if data is None else chosen_rows(model, data, layout, held_out)[0]
    found = writing.whole(model, rows)
    shipment = _compared(path, found, model, data, layout, held_out)
    if shipment.ok:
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
    return _compared(Path(file), found, model, data, layout_of(layout), held_out, digest)


def _proved(
    run: Any, encoder: Any, require: Paths | None, selector: str, timeout: float | None
) -> RuleModel:
    """A model that is given keeps the requirement, as after its own `require`."""
    model = rule_model(run, encoder)
    model.require_trained()
    require_proof(model, require, selector, timeout)
    return model


def _compared(
    path: Path,
    found: Any,
    model: RuleModel,
    data: Data,
    layout: Options,
    held_out: bool,
    digest: str = "",
) -> Shipment:
    from cmr_model.exports import checking, writing
    from cmr_model.exports.graph import in_words

    if data is None and (held_out or layout):
        raise InputError("--held-out and the options for a table go with --data")
    faults, rows = list(checking.faults(found, model)), None
    if data is not None and not faults:
        rows = checking.replay(
            found, model, chosen_rows(model, data, layout, held_out)[0], data, Layout(**layout)
        )
        if rows.refusal:
            faults.append(f"it refuses rows that the model decides: {rows.refusal}")
        if rows.different:
            faults.append(f"it differs from the model in {rows_in_words(list(rows.different))}")
        if faults and rows.unlisted:
            faults.append(f"it does not know {some_of(rows.unlisted, 3)}: spell them alike")
    label, proof = checking.label_of(found), model.proof
    outside, claim = label.get("outside", "[]"), label.get("proof")
    return Shipment(
        path=path,
        sha256=digest or sha256(found.SerializeToString()),
        inputs={each.name: in_words(each) for each in found.graph.input},
        outside=() if faults else tuple(checking.listed(outside)),
        faults=tuple(faults),
        proof=proof,
        unconfirmed=claim not in (None, proof and writing.proof_label(proof)),
        has_encoder=model.parts.perceiver.predicts,
        has_selector=not model.state.is_list,
        rows=rows and rows.rows,
        near_ties=rows.near_ties if rows else (),
    )
