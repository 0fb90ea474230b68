"""Decisions as a table, in types that can hold a missing value."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cmr_model.core.predictions import Predictions


def decision_columns(said: Predictions) -> dict[str, Any]:
    """A pandas array for each column, by its name."""
    names, found = said.vocabulary.tasks, dict[str, Any]()
    if said.vocabulary.exclusive:
        picks, none = said.tasks.argmax(1), said.tasks.sum(1) != 1
        found["class"] = pd.array(list(names), pd.StringDtype()).take(picks)
        found["rule"] = pd.array(said.selected[np.arange(len(said)), picks])
        if none.any():
            found["class"][none] = found["rule"][none] = pd.NA
    else:
        found |= _by_task("task", names, said.tasks) | _by_task("rule", names, said.selected)
    found |= _by_task("probability", names, said.probabilities.astype(float).round(6))
    if said.probability is not None:
        found |= _by_task("label_estimate", names, said.scores.astype(float).round(6))
    if said.overruled is not None:
        found["overruled"] = pd.array(np.asarray(said.overruled.any(1)))
    if said.has_proof:
        found["proved"] = pd.array(said.proved)
    if said.safe is not None:
        found["safe"] = pd.array(said.safe)
    return found


def decision_frame(said: Predictions, undecided: Mapping[int, str]) -> pd.DataFrame:
    """A row for each number. One that is `undecided` has its reason as `error`, and else `NA`."""
    frame = pd.DataFrame(decision_columns(said), index=pd.Index(said.rows, name="row"))
    if undecided:
        frame = frame.reindex(pd.Index(sorted([*said.rows.tolist(), *undecided]), name="row"))
    frame["error"] = pd.array([undecided.get(row) for row in frame.index], pd.StringDtype())
    return frame.reset_index()


def _by_task(prefix: str, tasks: Sequence[str], values: Any) -> dict[str, Any]:
    return {f"{prefix}:{task}": pd.array(values[:, at]) for at, task in enumerate(tasks)}
