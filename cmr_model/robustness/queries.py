"""The questions as ONNX and VNN-LIB 1.0, in the layout of VNN-COMP, for other verifiers.

The network gives a score to each outcome of each part, and the decoder takes the highest. A query
states a failure, so `unsat` is a proof. It rests on none of our bounds, and ignores rounding.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor

from cmr_model.assurance.robustness import STATUSES, Robustness
from cmr_model.robustness.claims import Claim
from cmr_model.robustness.judging import Judge, Picks
from cmr_model.robustness.onnx_graph import onnx_bytes
from cmr_model.robustness.proving import Prover
from cmr_verify import InputError
from cmr_verify.toolkit import write_atomically

MOST_ROWS = 100  # of each status, for each question
MOST_CASES = 4096
_SECONDS = 300  # that instances.csv allows for each query


def require_empty(folder: Path) -> None:
    """Queries of an earlier model would pass for this one's."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is there already", "export to a new or an empty folder")


def export(prover: Prover, found: Robustness, folder: Path) -> None:
    """Write `encoder.onnx`, a query for each of the first rows, and `instances.csv`."""
    require_empty(folder)
    judge, outcomes = prover.judge, prover.judge.outcomes
    network = onnx_bytes(prover.network, outcomes.table, -outcomes.table @ outcomes.shift)
    failing = cache(lambda claim: _failing(judge, claim))
    chosen = [
        (question, verdicts.status[row], row)
        for question, verdicts in enumerate((found.decision, *found.requirements))
        for status in STATUSES
        for row in np.flatnonzero(verdicts.status == status)[:MOST_ROWS].tolist()
        if prover.claims[question][row].whole and failing(prover.claims[question][row])[0]
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    write_atomically(folder / "encoder.onnx", network)
    listed = []
    for question, status, row in chosen:
        cases, selector = failing(prover.claims[question][row])
        number, (_, inputs) = found.rows[row], next(prover.batches(np.array([row])))
        notes = [
            f"{prover.names[question]!a} on row {number}, within {found.epsilon:g}: {status}",
            f"unsat proves it, with the {selector} selector",
        ]
        name = f"question-{question}-row-{number}.vnnlib"
        lines = [*(f"; {note}" for note in notes), *_query(judge, *prover.near.ends(inputs), cases)]
        write_atomically(folder / name, "\n".join(lines) + "\n")
        listed.append(f"encoder.onnx,{name},{_SECONDS}\n")
    write_atomically(folder / "instances.csv", "".join(listed))


def _failing(judge: Judge, claim: Claim) -> tuple[list[Picks], str]:
    """All perceptions under which the claim can fail, and the selector that was taken."""
    anything = np.ones(len(judge.part), np.bool_)
    if judge.exact and (tried := judge.combinations(anything, MOST_CASES)):
        decided = zip(tried, judge.decide(tried), strict=True)
        return [picks for picks, made in decided if judge.can_fail(claim, made)], "exact"
    cases = list(islice(judge.failures(claim, anything), MOST_CASES + 1))
    if len(cases) > MOST_CASES:
        raise InputError(
            f"cannot export a requirement that fails under more than {MOST_CASES:,} perceptions",
            "VNN-LIB must list them all",
        )
    return cases, "free"


def _query(judge: Judge, low: Tensor, high: Tensor, cases: list[Picks]) -> Iterator[str]:
    ends = list(zip(low.flatten().tolist(), high.flatten().tolist(), strict=True))
    yield from (f"(declare-const X_{at} Real)" for at in range(len(ends)))
    yield from (f"(declare-const Y_{at} Real)" for at in range(len(judge.part)))
    for at, (least, most) in enumerate(ends):
        yield f"(assert (>= X_{at} {np.format_float_positional(least, trim='0')}))"
        yield f"(assert (<= X_{at} {np.format_float_positional(most, trim='0')}))"
    wins = [
        [
            f"(>= Y_{outcome} Y_{rival})"
            for outcome in picks
            for rival, part in enumerate(judge.part)
            if part == judge.part[outcome] and rival != outcome
        ]
        for picks in cases
    ]
    if all(wins):  # Otherwise it fails whatever is perceived.
        yield "(assert (or"
        yield from (f"    (and {' '.join(each)})" for each in wins)
        yield "))"
