"""All that the commands do, as functions. Torch is loaded only for a kind that needs it."""

from cmr_model.api.assuring import assure, calibrate
from cmr_model.api.comparing import compare
from cmr_model.api.exporting import check_export, export
from cmr_model.api.kinds import load
from cmr_model.api.revising import apply, edit
from cmr_model.api.training import train

__all__ = [
    "apply",
    "assure",
    "calibrate",
    "check_export",
    "compare",
    "edit",
    "export",
    "load",
    "train",
]
