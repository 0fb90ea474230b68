"""Traces: CSV files that record a model's concepts, selected rules and outputs, a row an input."""

import csv
import io
from collections.abc import Iterable

from cmr_verify.files import PathLike, write_atomically
from cmr_verify.rulebook.model import Decision, Rulebook

VERSION_COLUMN = "cmr-trace-v1"


def write_trace(path: PathLike, rulebook: Rulebook, decisions: Iterable[Decision]) -> None:
    """Write decisions that cover every task. The first column numbers them from 1."""
    concepts, tasks = rulebook.concepts, list(rulebook.task_by_name)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    # The prefixes also keep a spreadsheet from taking a name such as =1+1 for a formula.
    writer.writerow([
        VERSION_COLUMN,
        *(f"concept:{concept}" for concept in concepts),
        *(f"{kind}:{task}" for task in tasks for kind in ("rule", "task")),
    ])  # fmt: skip
    for number, decision in enumerate(decisions, 1):
        row = [number, *(int(concept in decision.concepts) for concept in concepts)]
        for task in tasks:
            row += [decision.selected[task], int(decision.tasks[task])]
        writer.writerow(row)
    write_atomically(path, text.getvalue())
