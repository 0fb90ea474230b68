"""`cmr_model.assure` and `cmr_model.calibrate`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np

from cmr_model.api.describing import by_groups, part_of_training, subject
from cmr_model.api.fresh import fresh_rows
from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import rule_model
from cmr_model.api.recording import training_of
from cmr_model.api.rows import hashes_of, originals
from cmr_model.assurance.calibration import Calibration, used
from cmr_model.assurance.findings import Context, Flags
from cmr_model.assurance.rates import Rate, measure, require_chance, truth_of
from cmr_model.assurance.reliability import reliabilities
from cmr_model.assurance.results import Assurance
from cmr_model.assurance.robustness import NO_ENCODER, Robustness
from cmr_model.core import evaluation, flags
from cmr_model.core.arrays import Bools
from cmr_model.core.errors import Note, note, require_onnx_extra
from cmr_model.core.labels import model_labelled_note
from cmr_model.core.predictions import Predictions
from cmr_model.data.columns import Embedded
from cmr_model.model import measuring, runs
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import STALE, RuleModel
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import (
    Checked,
    Measured,
    PathLike,
    Paths,
    Requirement,
    Specification,
    sha256,
    some_of,
    write_atomically,
)

_SMALLEST_LIMIT = 1e-12  # The rows that it takes must stay countable.


def assure(
    run: RuleModel | PathLike,
    data: Data,
    *properties: Paths,
    confidence: float = 0.95,
    max_failure_rate: float | None = None,
    epsilon: float | None = None,
    queries: PathLike | None = None,
    by: str | Sequence[str] | None = None,
    cluster: Any = None,
    held_out: bool = False,
    timeout: float | None = None,
    encoder: Any = None,
    device: str = "cpu",
    **layout: Any,
) -> Assurance:
    """Read properties on true concepts and the model's decisions, as `cmr-model assure` does.

    Args:
        run: A model with rules, or its folder.
        data: Labelled rows, or the folder of its recipe's data. Rows that served in training are
            left out.
        *properties: Property files, beside those that the model was trained to enforce.
        confidence: That of each upper bound on a failure rate.
        max_failure_rate: The result is not `ok` if a bound is above this.
        epsilon: Also prove or break each property for every input within this of a row.
        queries: With `epsilon`, a folder to write the questions to, as ONNX and VNN-LIB.
        by: Columns to give the rate of each decision by. By default they are the columns of
            categories that a property wants some decision to be `independent` of.
        cluster: A column, or a value for each row. One row is taken for each value. By default
            it is the column that training split by; "none" takes every row.
        held_out: Take only the training file's test rows.
        timeout: Seconds for the proof of each statement.
        encoder, device: As for `load`.
        **layout: How a file was saved, as for `train`.
    """
    confidence, limit = require_chance("the confidence", confidence), max_failure_rate
    if limit is not None and (limit := require_chance("a failure rate", limit)) < _SMALLEST_LIMIT:
        raise InputError(f"no data can show a failure rate below {_SMALLEST_LIMIT:g}")
    if queries is not None and epsilon is None:
        raise InputError(
            f"{flags.queries} goes with {flags.epsilon}, which says how far an input may change"
        )
    model, layout = rule_model(run, encoder, device), layout_of(layout)
    data = model.listed(data, layout)
    specification, rulebook = _to_assure(model, properties), model.rulebook
    proof, premises = checked = specification.check(rulebook, timeout)
    if not (required := premises.requirements) and limit is not None:
        hint = "one row cannot break a cover, or a property of two inputs"
        raise InputError("there is no property of one input, so there is no rate to gate", hint)
    if (part := part_of_training(model, data)) == "validation":
        raise InputError(
            f"these rows served to select the model, as {flags.validation}", "use other rows"
        )
    is_calibrated = model.is_calibrated()
    fresh = fresh_rows(model, data, layout, held_out, cluster, is_calibrated)
    rows = fresh.rows
    with catch_warnings(action="ignore", category=Note):  # A stale calibration is named below.
        attempt = model.attempt(rows)
    said, decided = replace(attempt.said, safe=None), attempt.decided
    truth = truth_of(rulebook, said, rows)
    if any(each.factors for each in required) and np.isnan(np.asarray(rows.concepts)).all():
        hint = "labels from descriptions are no truth: label some rows" * bool(model.model_labelled)
        raise InputError("there are no concept labels to read the properties on", hint or None)
    results = tuple(measure(each, truth, said, confidence, limit, decided) for each in required)
    if model.state.unguarded.rulebook != model.state.rulebook:
        bare = model.parts.unguarded().decide(rows)
        worlds = truth_of(model.state.unguarded.rulebook, bare, rows)
        others = (measure(each, worlds, bare, confidence, None, decided) for each in required)
        results = tuple(
            replace(own, unguarded_rows=other.rows, unguarded_failures=other.failures)
            for own, other in zip(results, others, strict=True)
        )
    results = tuple(
        _with_labels(rate, each, rulebook, said, rows)
        for rate, each in zip(results, required, strict=True)
    )
    flagged, scores, labels = None, None, np.asarray(rows.tasks)
    groups = by_groups(model, specification, data, layout, attempt, labels, by)
    if model.calibration and is_calibrated and required:
        safe = model.calibration.safe(required, said, rulebook) & decided
        flagged = _flags(model.calibration, required, results, safe, rulebook)
        said = replace(said, safe=safe)
    if not np.isnan(labels).all():
        given = not model.parts.perceiver.predicts
        scores = evaluation.evaluate(said, rows, rulebook, given, decided)
        scores = replace(scores, model_labelled=model.model_labelled)
    near = None
    if epsilon is not None:
        near = _within(model, epsilon, rows, required, timeout, queries)
    found = specification.hazards(rulebook, timeout) if required else replace(proof, results=())
    warnings = [STALE] if model.calibration and not is_calibrated else []
    warnings += scores.warnings() if scores else ()
    if model.model_labelled and not scores:
        known = compress(rulebook.concepts, ~np.isnan(np.asarray(rows.concepts)).all(0))
        warnings.append(model_labelled_note(model.model_labelled, list(known)))
    if idle := [each.name for each in results if not each.rows + each.open]:
        warnings.append(f"no row is known to meet a premise of {some_of(idle)}")
    if unproved := [each.name for each in proof.results if each.verdict != "holds"]:
        warnings.append(f"not proved, even with every concept right: {some_of(unproved)}")
    if found.left_out and limit is not None:
        warnings.append(
            f"the gate leaves out covers and properties of two inputs: {some_of(found.left_out)}"
        )
    note(*warnings)
    shown = np.isin(said.rows, [each.row for rate in results for each in rate.examples])
    trained_on = model.source.get("sha256")
    return Assurance(
        results=results,
        confidence=confidence,
        max_failure_rate=limit,
        nominal=fresh.nominal,
        cluster=fresh.cluster,
        flags=flagged,
        robustness=near,
        thresholds=model.thresholds,
        warnings=(*fresh.warnings, *warnings),
        hashes={
            "weights": rulebook.metadata["weights_sha256"],
            "rulebook": rulebook.origin.sha256,
            **({"calibration": sha256(model.calibration.dumps())} if model.calibration else {}),
            **{str(file.path): file.sha256 for file in proof.files},
            **({"training data": trained_on} if trained_on else {}),
            **hashes_of(data, rows),
        },
        subject=subject(run, model, data, part, fresh),
        training=training_of(model),
        reliability=tuple(reliabilities(rulebook, said, labels, decided, confidence)),
        groups=groups,
        proof=proof,
        hazards=found,
        evaluation=scores,
        predictions=said,
        exhibits=originals(model, data, layout, rows.take(np.flatnonzero(shown)))
        if shown.any() and model.parts.perceiver.predicts
        else {},
        measured=_measured(rulebook, attempt.given(), labels[decided]),
        contexts=tuple(_contexts(model, specification, checked)),
        truth=truth,
        labels=labels,
    )


def _with_labels(
    rate: Rate, requirement: Requirement, rulebook: Rulebook, said: Predictions, rows: Any
) -> Rate:
    """With how often the labels themselves break the requirement, which is what it must cost."""
    labels = np.asarray(rows.tasks)
    known = ~np.isnan(labels).any(1)
    if not (requirement.suits_labels and known.any()):
        return rate
    labelled = replace(said, tasks=labels == 1)
    found = measure(requirement, truth_of(rulebook, labelled, rows), labelled, 0.5, None, known)
    return replace(rate, labelled_rows=found.rows, labelled_failures=found.failures)


def _measured(rulebook: Rulebook, said: Predictions, labels: Any) -> Measured | None:
    arrays = said.concepts, said.tasks, said.selected, labels
    return measuring.measure(rulebook, *arrays, "rows decided here") if len(said) else None


def _contexts(
    model: RuleModel, specification: Specification, checked: Checked
) -> Iterator[Context]:
    enforced = model.specification.captures if model.specification else ()
    factors = {each.statement: each.factors for each in checked.premises.requirements}
    for capture, file in zip(specification.captures, checked.premises.files, strict=True):
        assumed = tuple(each.name for each in file.assumptions)
        for statement in file.checks:
            yield Context(assumed, capture in enforced, factors.get(statement, ()))


def _to_assure(model: RuleModel, properties: Sequence[Paths]) -> Specification:
    """What the model enforces, and then the files that were named."""
    found = model.specification
    for each in properties:
        found = Specification.read(each).after(found)
    if found is None:
        hint = f"name a property file, or train with {flags.enforce}"
        raise InputError("the run has no specification, so there is nothing to assure", hint)
    return found


def calibrate(
    run: RuleModel | PathLike,
    data: Data,
    *,
    level: float = 0.01,
    share: float | None = None,
    cluster: Any = None,
    held_out: bool = False,
    encoder: Any = None,
    device: str = "cpu",
    **layout: Any,
) -> Calibration:
    """Find the plausible values of each concept or group, as `cmr-model calibrate` does.

    A model keeps the calibration, and saves it with its run. Given a folder, it is written there.

    Args:
        level: The chance of missing a group's true value.
        share: Use this random share of the rows, and leave the rest to `assure`.
        run, data, cluster, held_out, encoder, device, **layout: As for `assure`.
    """
    require_chance("the level", level)
    share = None if share is None else require_chance("the share", share)
    model = rule_model(run, encoder, device)
    if not model.parts.perceiver.predicts:
        raise InputError("this model is given its concepts, so it is never unsure of them")
    layout = layout_of(layout)
    rows = fresh_rows(model, model.listed(data, layout), layout, held_out, cluster).rows
    if share is not None:
        drawn = np.random.default_rng(1).permutation(len(rows))[: max(round(share * len(rows)), 1)]
        rows = rows.take(np.sort(drawn))
    found = Calibration.of(
        model.state.rulebook, model.parts.decide(rows), rows, level, model.sha256()
    )
    if not isinstance(run, RuleModel):
        with runs.locked(Path(run)):
            write_atomically(Path(run, runs.CALIBRATION), found.dumps())
    model.calibration = found
    if rare := found.always_plausible():
        note(f"always plausible, for want of rows at this level: {some_of(rare)}")
    if found.incomplete:
        note(
            f"{found.incomplete:,} rows lack some concept label: the guarantee takes those that "
            "have it to be as hard as those that do not"
        )
    return found


def _within(
    model: RuleModel,
    epsilon: float,
    rows: Any,
    required: Sequence[Requirement],
    timeout: float | None,
    queries: PathLike | None,
) -> Robustness:
    """Prove or break the requirements near each row, and write the `queries` if asked."""
    if not model.parts.perceiver.predicts:
        raise InputError(*NO_ENCODER)
    schema = model.reader.schema
    if schema and any(isinstance(column, Embedded) for column in schema.having("input")):
        fact = "cannot bound a pretrained encoder of texts or images"
        raise InputError(fact, "to perturb its embeddings, train on those, as an .npz file")
    from cmr_model.reasoner import Reasoner
    from cmr_model.robustness.proving import Prover

    if not isinstance(model, Reasoner):
        raise InputError(
            "cannot bound a classifier that runs elsewhere", f"leave {flags.epsilon} out"
        )
    prover = Prover(model.module, model.state.rulebook, rows, required, epsilon, timeout)
    if queries is None:
        return prover.run()
    require_onnx_extra()
    from cmr_model.robustness import queries as writing

    writing.require_empty(Path(queries))
    found = prover.run()
    writing.export(prover, found, Path(queries))
    return found


def _flags(
    calibration: Calibration,
    required: Sequence[Requirement],
    results: Sequence[Rate],
    safe: Bools,
    rulebook: Rulebook,
) -> Flags:
    groups = tuple(factor.name for factor in used(required, rulebook))
    failing = np.any([each.failing for each in results], 0)
    may_fail = np.any([each.may_fail for each in results], 0)
    return Flags(
        level=calibration.level,
        calibration_rows=calibration.rows,
        groups=groups,
        guarantee=calibration.risk(len(groups)),
        rows=len(safe),
        flagged=int((~safe).sum()),
        failures=int(failing.sum()),
        caught=int((failing & ~safe).sum()),
        open_unflagged=int((may_fail & ~failing & safe).sum()),
        caught_by_property=tuple(int((each.failing & ~safe).sum()) for each in results),
    )
