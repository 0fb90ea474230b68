"""Loading a run, whatever kind of model it holds."""

from pathlib import Path

from torch import nn

from cmr_model.cmr.proofs import Paths
from cmr_model.cmr.reasoner import Reasoner
from cmr_model.runtime.runs import read_manifest
from cmr_model.senn.explainer import SelfExplainer
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


def load(
    folder: PathLike,
    encoder: nn.Module | None = None,
    device: str = "cpu",
    *,
    require: Paths | None = None,
    selector: str = "free",
    timeout: float | None = None,
) -> Reasoner | SelfExplainer:
    """`Reasoner.load` or `SelfExplainer.load`, as the manifest says.

    With `require`, only a model that passes those property files loads: see `Reasoner.require`.
    """
    if require is not None:
        reasoner = Reasoner.load(folder, encoder, device)
        reasoner.require(require, selector=selector, timeout=timeout)
        return reasoner
    if selector != "free" or timeout is not None:
        raise InputError("selector and timeout go with require, which names what to prove")
    if read_manifest(Path(folder)).get("model") != SelfExplainer.kind:
        return Reasoner.load(folder, encoder, device)
    if encoder is not None:
        raise InputError(f"{folder} holds a SENN, which takes no encoder of the user's own")
    return SelfExplainer.load(folder, device)
