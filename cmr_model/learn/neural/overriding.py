"""Concept interventions: the values that a user sets in place of the model's."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples, as_tensor
from cmr_verify import InputError


def overrides(model: CMR, values: Any, examples: Examples) -> Tensor:
    """`[rows, concepts]`, NaN where the prediction stands, from that array or `{name: value}`."""
    names = model.vocabulary
    shape = (len(examples), len(names.concepts))
    known = torch.full(shape, math.nan)
    if isinstance(values, Mapping | pd.Series):
        for name, value in values.items():
            if value not in (0, 1):
                raise InputError(f'"{name}" can be set to True or False, not {value!r}')
            known[:, names.concept(str(name))] = float(value)
    elif values is not None:
        known = as_tensor("concepts set", values).to("cpu", torch.float32, copy=True)
        if known.shape != shape:
            raise InputError(f"set_concepts has shape {list(known.shape)}, not {list(shape)}")
    for flag, thresholds in names.missing_flags().items():
        missing, reached = known[:, flag] == 1, (known[:, thresholds] == 1).any(1)
        if (missing & reached).any():
            raise InputError(f'"{names.concepts[flag]}" is set, and so is one of its thresholds')
        known[reached, flag] = 0
        known[missing.nonzero(), thresholds] = 0
    model.concepts.require_possible(known, "the concepts set", examples.rows)
    return known
