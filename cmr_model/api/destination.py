"""The folder of a new run: claimed before the work, and written after it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from cmr_model.core.errors import note
from cmr_model.core.samples import Labelled
from cmr_model.model import runs
from cmr_model.model.base import Model
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike


def is_main_process() -> bool:
    """False for all but one of the processes that `torchrun` starts."""
    return os.environ.get("RANK", "0") == "0"


@dataclass(frozen=True)
class Destination:
    """With no `out`, nothing is written. `command` is recorded in the run as what made it."""

    out: PathLike | None = None
    overwrite: bool = False
    resume: bool = False
    command: str | None = None

    @contextmanager
    def claimed(self) -> Iterator[Self]:
        """Around all the work."""
        if self.out is None:
            if self.overwrite or self.resume:
                raise InputError("overwrite and resume go with out, which names the run folder")
            yield self
            return
        with runs.claimed(Path(self.out), self.overwrite, self.resume) as overwrite:
            yield replace(self, overwrite=overwrite)

    def checkpoint_dir(self) -> PathLike | None:
        """For the training that starts now. Unless it resumes, earlier checkpoints go."""
        if self.out is not None and not self.resume and is_main_process():
            for path in runs.checkpoints(Path(self.out)):
                path.unlink()
        return self.out

    def finish(self, model: Model, test: Labelled | None) -> None:
        """Save the run, and score it on the held-out examples."""
        if not is_main_process():
            return
        if self.command:
            model.provenance["commands"] = [*model.provenance.get("commands", []), self.command]
        if self.out is not None:
            model.save(self.out, overwrite=self.overwrite)
        if test:
            model.held_out = model.evaluate(test)
            note(*model.held_out.warnings())
        note(*model._cautions())
