"""`cmr_model.assure` and `cmr_model.calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cmr_model.api.keywords import layout_of
from cmr_model.api.kinds import rule_model
from cmr_model.assurance.calibration import Calibration, used
from cmr_model.assurance.rates import Rate, measure, require_chance
from cmr_model.assurance.requirements import Mask, Requirement, Worlds, requirements_of
from cmr_model.assurance.results import Assurance, Flags
from cmr_model.core import evaluation
from cmr_model.core.errors import note
from cmr_model.model import runs, sources
from cmr_model.model.base import Data
from cmr_model.model.fresh import fresh_rows, originals
from cmr_model.model.proofs import Paths, listed
from cmr_model.model.rule_model import STALE, RuleModel
from cmr_verify import InputError, Rulebook, check, hazards
from cmr_verify.toolkit import PathLike, load_properties, sha256, some_of, write_atomically

_SMALLEST_LIMIT = 1e-12  # The rows that it takes must stay countable.


def assure(
    run: RuleModel | PathLike,
    data: Data,
    *properties: Paths,
    confidence: float = 0.95,
    max_failure_rate: float | None = None,
    epsilon: float | None = None,
    queries: PathLike | None = None,
    cluster: Any = None,
    held_out: bool = False,
    timeout: float | None = None,
    encoder: Any = None,
    device: str = "cpu",
    **layout: Any,
) -> Assurance:
    """Read properties on true concepts and the model's decisions, as `cmr-model assure` does.

    `run` is a model or its folder. Further keywords say how a file was saved.
    """
    confidence, limit = require_chance("the confidence", confidence), max_failure_rate
    if limit is not None and (limit := require_chance("a failure rate", limit)) < _SMALLEST_LIMIT:
        raise InputError(f"no data can show a failure rate below {_SMALLEST_LIMIT:g}")
    if queries is not None and epsilon is None:
        raise InputError("--queries goes with --epsilon, which says how far an input may change")
    model, layout = rule_model(run, encoder, device), layout_of(layout)
    paths, rulebook = listed([path for each in properties for path in listed(each)]), model.rulebook
    files = [load_properties(path, rulebook) for path in paths]
    if not (required := requirements_of(files, rulebook)):
        hint = "one row cannot break a cover, or a property of two inputs"
        raise InputError("there is no property of one input", hint)
    is_calibrated = model._is_calibrated()
    fresh = fresh_rows(model, data, layout, held_out, cluster, is_calibrated)
    rows = fresh.rows
    model._require_read(rows.raw)
    said = model._decide(rows)
    truth = Worlds.labelled(rulebook, said, rows)
    if any(each.factors for each in required) and np.isnan(np.asarray(rows.concepts)).all():
        raise InputError("there are no concept labels to read the properties on")
    results = tuple(measure(each, truth, said, confidence, limit) for each in required)
    proof, flags, scores = check(rulebook, *paths, timeout=timeout), None, None
    if model.calibration and is_calibrated:
        safe = model.calibration.safe(required, said, rulebook)
        flags = _flags(model.calibration, required, results, safe, rulebook)
        said = replace(said, safe=safe)
    if not np.isnan(np.asarray(rows.tasks)).all():
        scores = evaluation.evaluate(said, rows, rulebook, model._concepts_given)
    near = None
    if epsilon is not None:
        near = model._within(epsilon, rows, files, timeout, Path(queries) if queries else None)
    found = hazards(rulebook, *paths, timeout=timeout)
    warnings = [STALE] * bool(model.calibration and not is_calibrated)
    warnings += scores.warnings() if scores else ()
    if idle := [each.name for each in results if not each.rows + each.open]:
        warnings.append(f"no row is known to meet a premise of {some_of(idle)}")
    if unproved := [each.name for each in proof.results if each.verdict != "holds"]:
        warnings.append(f"not proved, even with every concept right: {some_of(unproved)}")
    if found.left_out:
        warnings.append(
            f"covers and properties of two inputs have no rate: {some_of(found.left_out)}"
        )
    note(*warnings)
    shown = np.isin(said.rows, [each.row for rate in results for each in rate.examples])
    return Assurance(
        results=results,
        confidence=confidence,
        max_failure_rate=limit,
        nominal=fresh.nominal,
        cluster=cluster if isinstance(cluster, str | None) else "cluster",
        flags=flags,
        robustness=near,
        thresholds=model.thresholds,
        warnings=(*fresh.warnings, *warnings),
        hashes={
            "weights": rulebook.metadata["weights_sha256"],
            "rulebook": rulebook.origin.sha256,
            **({"calibration": sha256(model.calibration.dumps())} if model.calibration else {}),
            **{str(origin.path): origin.sha256 for file in files for origin in file.origins},
            **sources.hashes(data, rows),
        },
        proof=proof,
        hazards=found,
        evaluation=scores,
        predictions=said,
        exhibits=originals(model, data, layout, rows.take(np.flatnonzero(shown)))
        if shown.any()
        else {},
    )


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
    """
    require_chance("the level", level)
    share = None if share is None else require_chance("the share", share)
    model = rule_model(run, encoder, device)
    if model._concepts_given:
        raise InputError("this model is given its concepts, so it is never unsure of them")
    rows = fresh_rows(model, data, layout_of(layout), held_out, cluster).rows
    if share is not None:
        drawn = np.random.default_rng(1).permutation(len(rows))[: max(round(share * len(rows)), 1)]
        rows = rows.take(np.sort(drawn))
    found = Calibration.of(model._rules, model._decide(rows), rows, level, model._state_sha256())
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


def _flags(
    calibration: Calibration,
    required: Sequence[Requirement],
    results: Sequence[Rate],
    safe: Mask,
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
