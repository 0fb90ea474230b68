"""The file of a fine-tuned encoder: its weights, with its blueprint in the header."""

import json
from copy import deepcopy

from safetensors.torch import load, save

from cmr_model.core.embedding import DEVICE, Medium, Tuned
from cmr_model.encoders.backbones import load_backbone, rebuilt
from cmr_model.encoders.pretrained import Pretrained
from cmr_model.encoders.wrappers import Backbone
from cmr_model.torch_state import pick_device, snapshot
from cmr_verify import InputError
from cmr_verify.toolkit import weights_header

FORMAT, VERSION = "cmr-encoder", 1


def dumps(backbone: Backbone) -> bytes:
    """The file of this `backbone`."""
    header = {"version": VERSION, **backbone.blueprint()}
    return save(snapshot(backbone.network), {FORMAT: json.dumps(header)})


def encoder_of(medium: Medium, name: str, tuned: Tuned | None, size: int) -> Pretrained:
    """The encoder of a column, from its `medium`, `name`, any `tuned` weights, and its `size`."""
    if tuned:
        return _opened(tuned, medium, name)
    return Pretrained(medium, name, load_backbone(medium, name, size))


def _opened(tuned: Tuned, medium: Medium, name: str) -> Pretrained:
    device = pick_device(DEVICE.get())
    if tuned.loaded is None:
        header = weights_header(tuned.content, FORMAT, VERSION)
        backbone = rebuilt(header, deepcopy(tuned.own))  # The user may go on training theirs.
        try:
            backbone.network.load_state_dict(load(tuned.content))
        except RuntimeError as error:
            raise InputError(f"the run's weights do not fit its encoder: {error}") from None
        tuned.loaded = Pretrained(medium, name, backbone)
    encoder: Pretrained = tuned.loaded
    encoder.backbone.to(device).eval()
    return encoder
