"""A column that float32 blurs is named, whichever way it comes in."""

import numpy as np
import pandas as pd
import pytest
import torch

from cmr_model import SelfExplainer
from cmr_model.data import features, files
from cmr_model.data.choices import Choices

SECONDS = np.arange(120) % 60
LATE = (SECONDS >= 30).astype(int)
OFFSETS = pytest.mark.parametrize(("offset", "blurred"), [(0, 0), (100_000, 0), (1_700_000_000, 1)])


def rows(offset):
    return np.column_stack([np.full(120, 0.1), np.sin(np.arange(120)), SECONDS + offset])


def count(notes, column):
    return sum(f"input column {column} varies only" in note for note in notes)


@OFFSETS
def test_in_a_table(tmp_path, offset, blurred):
    path = tmp_path / "times.csv"
    pd.DataFrame({"t": SECONDS + offset, "c": LATE, "y": LATE}).to_csv(path, index=False)
    targets = ("y",)
    assert count(features.load_problem(path, Choices(targets=targets)).notes, "t") == blurred
    as_input = Choices(targets=targets, concepts=("c",))
    assert count(files.load_problem(path, as_input).notes, "t") == blurred
    assert count(files.load_problem(path, Choices(targets=targets)).notes, "t") == 0  # It is cut.


@OFFSETS
@pytest.mark.parametrize("reader", [files, features])
def test_in_an_npz_file(tmp_path, reader, offset, blurred):
    np.savez(tmp_path / "times.npz", inputs=rows(offset), concepts=LATE, tasks=LATE)
    notes = reader.load_problem(tmp_path / "times.npz").notes
    assert len(notes) == count(notes, 2) == blurred


@OFFSETS
@pytest.mark.parametrize("form", [np.asarray, torch.tensor, lambda x: torch.tensor(x).long()])
def test_from_python(recwarn, form, offset, blurred):
    SelfExplainer([3], ["late"]).labelled(form(rows(offset)), LATE)
    assert count([str(warning.message) for warning in recwarn], 2) == len(recwarn) == blurred
