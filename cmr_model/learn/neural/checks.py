"""Misuse caught at the door: do these examples suit this model?"""

import torch
from torch import Tensor

from cmr_model.learn.neural.cmr import CMR
from cmr_model.learn.neural.examples import Examples
from cmr_model.learn.neural.loop import in_order
from cmr_verify import InputError


def require_inputs(model: CMR, examples: Examples, shape: list[int] | None) -> None:
    """Refuse inputs of another `shape`, and given concepts that no decoder could have given."""
    model.require_float32()
    if not len(examples):
        raise InputError("there are no examples")
    if isinstance(examples.inputs, Tensor) and shape not in (None, list(examples.inputs.shape[1:])):
        found = list(examples.inputs.shape[1:])
        raise InputError(f"each input has shape {found}, but the model was trained on {shape}")
    if model.encoder is not None:
        return
    batches = in_order(examples, model.settings, torch.device("cpu"))
    inputs = [batch.inputs for batch in batches]
    width = len(model.vocabulary.concepts)
    if not isinstance(inputs[0], Tensor) or inputs[0].shape[1:] != (width,):
        raise InputError(f"without an encoder, each input must be the {width} concepts")
    concepts = torch.cat(inputs).float()
    for row, column in ((concepts != 0) & (concepts != 1)).nonzero()[:1].tolist():
        name, value = model.vocabulary.concepts[column], float(concepts[row, column])
        raise InputError(f'row {int(examples.rows[row])}: "{name}" is {value:g}, not 0 or 1')
    model.concepts.require_possible(concepts, "the concepts", examples.rows)


def require_labels(model: CMR, examples: Examples) -> None:
    """Refuse labels that do not match the vocabulary."""
    for kind in ("concepts", "tasks"):
        found, named = getattr(examples, kind).shape[1], len(getattr(model.vocabulary, kind))
        if found != named:
            raise InputError(f"the examples have {found} {kind}, but the vocabulary names {named}")
    model.concepts.require_possible(examples.concepts, "the concept labels", examples.rows)
