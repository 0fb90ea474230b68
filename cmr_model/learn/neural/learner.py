"""What the models that are networks share: tensors, checkpoints and stored weights."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cmr_model.core.samples import Samples
from cmr_model.core.settings import Schedule
from cmr_model.learn.neural.checkpoint import Checkpoint
from cmr_model.learn.neural.examples import Examples
from cmr_model.model import runs
from cmr_model.model.base import Model
from cmr_verify.toolkit import PathLike


class Learner(Model):
    """A model that is trained by gradients."""

    module: Any

    @staticmethod
    def _native(samples: Samples) -> Any:
        return Examples.of(samples)

    @staticmethod
    def _is_main_process() -> bool:
        return not (torch.distributed.is_initialized() and torch.distributed.get_rank())

    @property
    def _device(self) -> str:
        return str(self.module.device)

    @contextmanager
    def _checkpoint(
        self,
        folder: PathLike | None,
        settings: Schedule,
        parts: Iterable[Examples | None],
        state: Iterable[Tensor] = (),
    ) -> Iterator[Checkpoint | None]:
        """Hold the folder. The fingerprint is all that decides the result, short of lazy inputs."""
        if folder is None:
            yield None
            return
        settings = replace(settings, device="auto", workers=0)
        names = self.vocabulary  # a checkpoint of the first release knows no `missing`
        names = replace(names, groups=[replace(group, missing=None) for group in names.groups])
        chosen = {k: v for k, v in asdict(settings).items() if v or k not in ("cost", "robust")}
        facts = json.dumps([chosen, names.to_json(), self.history])
        digest = hashlib.sha256(facts.encode())
        for tensor in (*state, *(value for part in parts if part for value in vars(part).values())):
            if isinstance(tensor, Tensor):
                dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
                digest.update(dense.flatten().view(torch.uint8).numpy().data)
        with runs.locked(Path(folder)):
            yield Checkpoint(Path(folder, runs.CHECKPOINT), digest.hexdigest())
