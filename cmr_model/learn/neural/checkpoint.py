"""The state of training after an epoch, in one file that is replaced whole or not at all."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import Optimizer

from cmr_model.core import flags
from cmr_model.core.progress import Epoch
from cmr_model.core.settings import Schedule
from cmr_model.core.vocabulary import Vocabulary
from cmr_model.learn.neural.examples import Examples
from cmr_model.model.old import version_1
from cmr_model.model.runs import CHECKPOINT, locked, read_header
from cmr_model.torch_state import snapshot
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, write_atomically

FORMAT, VERSION = "cmr-checkpoint", 3


@dataclass
class Progress:
    """The finished epochs, the weights of the best one, and under fp16 the loss scale."""

    history: list[Epoch] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)
    scaler: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """A file to resume from. The fingerprint stands for the data and settings of its run."""

    path: Path
    fingerprint: str

    def save(self, model: nn.Module, optimiser: Optimizer, progress: Progress) -> None:
        """Replace the file."""
        moments = optimiser.state_dict()["state"]
        parts = {"model": snapshot(model), "best": progress.best, **moments}
        tensors = {
            f"{part}/{name}": tensor.cpu().contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        header = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint}
        text = json.dumps({**header, "history": progress.history, "scaler": progress.scaler})
        write_atomically(self.path, save(tensors, {"header": text}))

    def restore(self, model: nn.Module, optimiser: Optimizer) -> Progress:
        """Load the file into the model and the optimiser, if there is one."""
        if not self.path.exists():
            return Progress()
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(self.path, "pt") as file:
                text = (file.metadata() or {}).get("header", "null")
            header = read_header(text, self.path, FORMAT, VERSION)
            if header["fingerprint"] != self.fingerprint:
                raise InputError(f"{self.path} was made with other data or settings", _afresh())
            # Not `load_file`: its tensors map the file, which Windows then cannot replace.
            for key, tensor in load(self.path.read_bytes()).items():
                part, name = key.split("/", 1)
                parts[part][name] = tensor
            model.load_state_dict(parts.pop("model"))
        except (SafetensorError, OSError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot resume from {self.path}: {error}", _afresh()) from None
        best = parts.pop("best", {})
        optimiser.load_state_dict(
            {**optimiser.state_dict(), "state": {int(index): parts[index] for index in parts}}
        )
        # A fused optimiser walks raw memory, so moments must be laid out like their parameters.
        for parameter, state in optimiser.state.items():
            for name in state.keys() - {"step"}:
                state[name] = parameter.detach().clone().copy_(state[name])
        return Progress([Epoch(*epoch) for epoch in header["history"]], best, header["scaler"])


@contextmanager
def checkpoint_in(
    folder: PathLike | None,
    settings: Schedule,
    names: Vocabulary,
    history: Sequence[Epoch],
    parts: Iterable[Examples | None],
    state: Iterable[Tensor] = (),
    name: str = CHECKPOINT,
) -> Iterator[Checkpoint | None]:
    """Hold the folder. The fingerprint is all that decides the result, short of lazy inputs."""
    if folder is None:
        yield None
        return
    facts = version_1.fingerprinted(replace(settings, device="auto", workers=0), names)
    digest = hashlib.sha256(json.dumps([*facts, history]).encode())
    for tensor in (*state, *(value for part in parts if part for value in vars(part).values())):
        if isinstance(tensor, Tensor):
            dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
            digest.update(dense.flatten().view(torch.uint8).numpy().data)
    with locked(Path(folder)):
        yield Checkpoint(Path(folder, name), digest.hexdigest())


def _afresh() -> str:
    return (
        f"repeat the interrupted run exactly, or delete the file ({flags.overwrite}) to start again"
    )
